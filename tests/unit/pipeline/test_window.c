/* From events to named samples, with no ring. */
#include "exporter/service/window_clock.h"
#include "exporter/symbolize/naming.h"
#include "shm/ring/names_layout.h"
#include "tests/unit/pipeline/fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct segment_identity identity;
static struct settings settings;
static struct symbol_service *symbols;
static struct symbolizer *symbolizer;
static struct module_table modules[2];
static struct host hosts[2];
static struct window *window;
static struct naming_target target;
static struct profile *profile;

/* Two processes with one library, whose file is out of reach, at different places. */
static void set_up(void)
{
	struct module_entry entry = {.start = 0x10000, .end = 0x20000, .bias = 0x10000};
	struct module *module = module_new(MODULE_KIND_FILE, &entry, "/gone/libx.so");

	identity = identity_of("app", 1);
	settings_init(&settings);
	symbols = symbol_service_new(&settings);
	symbolizer = symbolizer_new(symbols);
	symbolizer_set_deadline(symbolizer, 0); /* this program can't be its worker */
	for (size_t i = 0; i < 2; i++) {
		hosts[i] = (struct host){1 + i, &identity, .modules = &modules[i]};
		module_table_set(&modules[i], 1 + i, module_retain(module), 0x10000 << i);
	}
	module_release(module);
	window = window_new();
	profile = target.profile = profile_new();
}

static void tear_down(void)
{
	naming_target_fini(&target);
	window_free(window);
	module_table_fini(&modules[0]);
	module_table_fini(&modules[1]);
	symbolizer_free(symbolizer);
	symbol_service_free(symbols);
	settings_fini(&settings);
}

TestSuite(window, .init = set_up, .fini = tear_down, .timeout = 120);

static void add(const struct host *host, const uint64_t *frames, uint16_t count, uint8_t flags)
{
	struct event_stack stack = {.flags = flags, .depth = count, .frames = frames};

	window_add(window, &(struct event){EVENT_SAMPLE, PROFILE_CPU, host, .size = {1, 10},
					   .weight = 10, .stack = &stack});
}

/* "leaf root count weight" */
static const char *sample_text(uint32_t id)
{
	static char text[1024];
	size_t used = 0;
	size_t count;
	const uint32_t *stack = profile_stack(profile, profile_sample(profile, id)->stack, &count);

	for (size_t i = 0; i < count; i++) {
		uint32_t function = profile_location(profile, stack[i])->lines[0].function;

		used += (size_t)snprintf(
			text + used, sizeof text - used, "%s ",
			profile_string(profile, profile_function(profile, function)->name));
	}
	snprintf(text + used, sizeof text - used, "%lu %lu", profile->values[id].count,
		 profile->values[id].weight);
	return text;
}

static void name_window(size_t max_bytes)
{
	target.max_bytes = max_bytes;
	naming_add_window(symbolizer, window, (struct naming_target *[]){&target}, 1);
}

Test(window, processes_merge_wherever_they_loaded_a_library)
{
	add(&hosts[0], (uint64_t[]){frame_make(1, 0x10abc)}, 1, 0);
	add(&hosts[1], (uint64_t[]){frame_make(2, 0x20abc)}, 1, RECORD_GUESSED);
	name_window(0);
	cr_assert_eq(profile->samples.count, 1);
	cr_assert_str_eq(sample_text(0), "libx.so+0xabc 2 20");
}

Test(window, flags_and_strange_frames_become_markers)
{
	uint64_t frames[] = {frame_make(1, 0x10001), frame_make(3, 5), frame_make(0xffff, 5)};

	add(hosts, frames, 1, RECORD_TRUNCATED);
	add(hosts, frames, 1, RECORD_INCOMPLETE);
	add(hosts, frames, 1, RECORD_UNSAMPLED);
	add(hosts, frames, 3, 0);
	add(hosts, frames, 0, 0);
	module_table_set(modules, 0, module_new(MODULE_KIND_JIT, &(struct module_entry){0}, ""), 0);
	add(hosts, (uint64_t[]){0x1234}, 1, 0);
	name_window(0);
	cr_assert_str_eq(sample_text(0), "libx.so+0x1 [truncated] 1 10");
	cr_assert_str_eq(sample_text(1), "libx.so+0x1 [incomplete] 1 10");
	cr_assert_str_eq(sample_text(2), "[unsampled] libx.so+0x1 0 10");
	cr_assert_str_eq(sample_text(3), "libx.so+0x1 [unknown] [unknown] 1 10");
	cr_assert_str_eq(sample_text(4), "[unknown] 2 20");
}

Test(window, every_module_number_gives_the_same_frames_in_every_window)
{
	struct window *first = window;
	const uint32_t numbers[] = {0, SEGMENT_MAX_MODULES - 1, FRAME_MODULE_NAMED, UINT16_MAX};

	for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
		module_table_set(modules, numbers[i],
				 module_new(MODULE_KIND_JIT, &(struct module_entry){0}, ""),
				 0x100 * (i + 1));
	for (int round = 0; round < 2; round++) {
		window = round ? window_new() : first;
		for (uint32_t number = 0; number <= UINT16_MAX; number++)
			add(hosts, (uint64_t[]){frame_make(number, 0x10abc)}, 1, 0);
		/* The library, the three numbers that a module can have, and [unknown]. */
		cr_assert_eq(window->stacks.count, 5);
	}
	for (uint32_t id = 0; id < window->stacks.count; id++)
		cr_assert_arr_eq(interner_key(&first->stacks, id, NULL),
				 interner_key(&window->stacks, id, NULL), sizeof(uint64_t));
	window_free(first);
}

Test(window, endless_stacks_overflow_and_keep_the_total)
{
	static uint64_t frames[SEGMENT_MAX_DEPTH];
	const uint64_t count = 2 * WINDOW_MAX_BYTES / sizeof frames;

	for (uint64_t i = 0; i < count; i++) {
		frames[0] = frame_make(1, 0x10000 + i);
		add(hosts, frames, SEGMENT_MAX_DEPTH, RECORD_UNSAMPLED | RECORD_TRUNCATED);
	}
	cr_assert_eq(window->weights[PROFILE_CPU], 10 * count);
	cr_assert_lt(window_bytes(window), WINDOW_MAX_BYTES + (1 << 20));

	uint64_t overflow = marker_weight(window, MARKER_OVERFLOW);
	cr_assert_gt(overflow, 0);
	frames[0] = frame_make(1, 0x10000);
	add(hosts, frames, SEGMENT_MAX_DEPTH, RECORD_UNSAMPLED | RECORD_TRUNCATED);
	cr_assert_eq(marker_weight(window, MARKER_OVERFLOW), overflow,
		     "a known stack still counts");
}

Test(window, a_full_profile_takes_only_the_stacks_that_it_has)
{
	add(hosts, (uint64_t[]){frame_make(1, 0x10001)}, 1, 0);
	add(hosts, (uint64_t[]){frame_make(1, 0x10002)}, 1, 0);
	name_window(1);
	name_window(1);
	cr_assert_eq(profile->samples.count, 2);
	cr_assert_str_eq(sample_text(0), "libx.so+0x1 2 20");
	cr_assert_str_eq(sample_text(1), "[overflow] 2 20");
}

Test(window, times_never_overlap_and_follow_a_clock_that_jumps)
{
	const int64_t hour_ns = 3600 * (int64_t)NS_PER_SECOND;
	const int64_t jumps_ns[] = {0, 12345, hour_ns, 0, -25 * (int64_t)NS_PER_SECOND, 0, 0, 0};
	uint64_t real_ns = 1700000000 * NS_PER_SECOND + 777;
	uint64_t monotonic_ns = 5;
	uint64_t last_end_ns = real_ns + 3 * MS - 777; /* of an earlier exporter */
	uint64_t start_ns = 0;
	struct window_clock clock;

	window_clock_init(&clock, real_ns, monotonic_ns, last_end_ns);
	for (size_t i = 0; i < sizeof jumps_ns / sizeof *jumps_ns; i++) {
		uint64_t end_ns;

		monotonic_ns += 10 * NS_PER_SECOND;
		real_ns += 10 * NS_PER_SECOND + (uint64_t)jumps_ns[i];
		window_clock_close(&clock, real_ns, monotonic_ns, &start_ns, &end_ns);
		cr_assert(start_ns >= last_end_ns && end_ns > start_ns && end_ns % MS == 0);
		cr_assert_leq(end_ns - start_ns, 10 * NS_PER_SECOND + MS);
		last_end_ns = end_ns;
	}
	cr_assert_lt(real_ns - last_end_ns, MS);
	cr_assert_eq(last_end_ns - start_ns, 10 * NS_PER_SECOND);
}

Test(window, the_hosts_label_is_kept_however_many_tags_there_are_and_no_tag_replaces_it)
{
	AUTO(buffer) tags = {0};
	char key[16];

	for (int i = 0; i < LABELS_MAX_KEYS; i++) {
		snprintf(key, sizeof key, "k%d", i);
		label_append_text(&tags, key, "v");
	}
	label_append_text(&tags, LABEL_HOST, "forged");
	memcpy(identity.id, "\x01\x23\x45\x67", 4);
	window->labels_hosts = true;
	window_add(window, &(struct event){EVENT_SAMPLE, PROFILE_CPU, hosts, .size = {1, 10},
					   .weight = 10, .tag_bytes = tags.size, .tags = tags.bytes,
					   .stack = &(struct event_stack){0}});
	naming_add_window(symbolizer, window, (struct naming_target *[]){&target}, 1);
	cr_assert_str_eq(profile_string(profile, profile_label_value(profile, 0, LABEL_HOST)),
			 "1 01234567");
}
