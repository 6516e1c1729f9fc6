/*
 * push-shapes SHAPE APP FILE: builds a profile that a short real run would not give, writes it to
 * FILE, and pushes it to the server that the environment names. The shapes are wide, deep, labels,
 * memory (over the server's byte limit) and modules (over that limit only after the server has
 * converted it from OTLP).
 */
#include "exporter/output/files/output.h"
#include "exporter/output/formats/push.h"
#include "exporter/ship/shipper.h"
#include "shm/base/clock.h"

#include <semaphore.h>
#include <stdio.h>
#include <string.h>

#define PERIOD_NS (10 * NS_PER_MS)
#define DEEP_FRAMES 1200
#define MAX_LABELS 48
#define MODULE_COUNT 6

static struct profile *profile;
static const char *app;
static enum profile_type type = PROFILE_CPU;
static uint64_t module_start = 0x400000;
static sem_t flushed;

static uint32_t make_frame(const char *prefix, uint32_t number, int width)
{
	char name[1024];
	struct profile_mapping mapping = {
		.start = module_start,
		.end = module_start + 0x400000,
		.path = profile_add_string(profile, "/usr/bin/shapes"),
		.build_id = profile_add_string(profile, "0123abcd"),
		.is_executable = true,
	};

	snprintf(name, sizeof name, "%s_%0*u", prefix, width, number);
	struct profile_function function = {
		.name = profile_add_string(profile, name),
		.file = profile_add_string(profile, "shapes.c"),
	};
	struct profile_line line = {profile_add_function(profile, &function), number + 1};
	return profile_add_location(profile, profile_add_mapping(profile, &mapping),
				    mapping.start + number, &line, 1);
}

/* `words` are alternating keys and values, ending with NULL. */
static void add_sample(const uint32_t *stack, size_t depth, const char *const *words)
{
	struct profile_label labels[MAX_LABELS] = {
		{profile_add_string(profile, LABEL_SERVICE_NAME), profile_add_string(profile, app)},
	};
	size_t count = 1;

	for (; *words; words += 2, count++) {
		labels[count].key = profile_add_string(profile, words[0]);
		labels[count].value = profile_add_string(profile, words[1]);
	}
	profile_add_sample(profile, type, profile_add_stack(profile, stack, depth),
			   profile_add_label_set(profile, labels, count),
			   (struct profile_values){1, PERIOD_NS});
}

/* The first 17,000 stacks exceed the limit on samples; the long names after them, that on bytes. */
static void make_wide(uint32_t first, uint32_t end)
{
	for (uint32_t i = first; i < end; i++) {
		uint32_t stack[] = {make_frame("leaf", i, i < 17000 ? 1 : 900),
				    make_frame("root", 0, 1)};

		add_sample(stack, 2, (const char *[]){NULL});
	}
}

static void make_memory(void)
{
	profile->heap_interval_bytes = 1;
	for (type = PROFILE_ALLOC; type <= PROFILE_INUSE; type++)
		make_wide(16999, 18200);
}

/* Few functions, in many stacks that each pass through every module. */
static void make_modules(void)
{
	for (uint32_t i = 0; i < 15625; i++) {
		uint32_t stack[MODULE_COUNT];

		for (uint32_t level = 0, rest = i; level < MODULE_COUNT; level++, rest /= 5) {
			module_start = (level + 1) * UINT64_C(0x400000);
			stack[level] = make_frame("step", rest % 5, 1);
		}
		add_sample(stack, MODULE_COUNT, (const char *[]){NULL});
	}
}

static void make_deep(void)
{
	uint32_t stack[DEEP_FRAMES];

	for (uint32_t i = 0; i < DEEP_FRAMES; i++)
		stack[i] = make_frame("level", i, 1);
	add_sample(stack, DEEP_FRAMES, (const char *[]){NULL});
}

static void make_labels(void)
{
	static char long_value[3000];
	static char keys[MAX_LABELS - 1][16];
	const char *many[2 * MAX_LABELS] = {0};
	uint32_t frame = make_frame("not\xff UTF-8", 0, 1);

	memset(long_value, 'v', sizeof long_value - 1);
	add_sample(&frame, 1,
		   (const char *[]){"http.route", "/a \"b\"\n", "http_route", "c", NULL});
	add_sample(&frame, 1, (const char *[]){"__name__", "memory", "profile_id", "42", NULL});
	add_sample(&frame, 1, (const char *[]){"long", long_value, "bad\xff", "\xfe", NULL});
	add_sample(&frame, 1, (const char *[]){"span_id", "00112233445566ff", NULL});
	for (size_t i = 0; i < MAX_LABELS - 1; i++) {
		snprintf(keys[i], sizeof keys[i], "key%02zu", i);
		many[2 * i] = keys[i];
		many[2 * i + 1] = "v";
	}
	add_sample(&frame, 1, many);
}

static void submit(void *shipper, struct request *request)
{
	shipper_submit(shipper, request);
}

static void on_flushed(void *failed, const char *failure)
{
	*(bool *)failed = failure != NULL;
	sem_post(&flushed);
}

static bool push(const struct settings *settings)
{
	struct shipper *shipper;
	bool failed = false;

	if (shipper_new(settings, NULL, NULL, &shipper) < 0)
		return false;
	push_encode(profile, settings, profile->start_ns, submit, shipper);
	sem_init(&flushed, 0, 0);
	shipper_flush(shipper, clock_ns(CLOCK_MONOTONIC) + 50 * NS_PER_SECOND, on_flushed, &failed);
	sem_wait(&flushed);
	shipper_free(shipper);
	return !failed;
}

int main(int argc, char **argv)
{
	struct settings settings;
	struct error error;

	settings_init(&settings);
	if (argc != 4 || settings_load_environment(&settings, SCOPE_EXPORTER, &error) < 0) {
		fprintf(stderr, "%s\n",
			argc == 4 ? error.text : "usage: push-shapes SHAPE APP FILE");
		return 2;
	}
	app = argv[2];
	profile = profile_new();
	profile->start_ns = clock_ns(CLOCK_REALTIME);
	profile->duration_ns = NS_PER_SECOND;
	profile->period = PERIOD_NS;
	if (strcmp(argv[1], "wide") == 0)
		make_wide(0, 20000);
	else if (strcmp(argv[1], "memory") == 0)
		make_memory();
	else if (strcmp(argv[1], "modules") == 0)
		make_modules();
	else if (strcmp(argv[1], "deep") == 0)
		make_deep();
	else
		make_labels();

	bool succeeded = output_write(argv[3], profile, NULL, NULL) == 0 && push(&settings);
	profile_free(profile);
	settings_fini(&settings);
	return !succeeded;
}
