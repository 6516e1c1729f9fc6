#include "exporter/output/hints.h"
#include "exporter/base/log.h"
#include "exporter/model/window.h"
#include "shm/base/clock.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* Smaller gaps get no hint: any brief program has them, and nobody would act on one. */
#define LEAST_TIME_NS (100 * NS_PER_MS)
#define LEAST_BYTES (UINT64_C(8) << 20)
#define MAX_LOGGED 1024

enum gap_kind {
	GAP_NONE, /* for a service's total */
	GAP_UNSAMPLED,
	GAP_UNKNOWN,
	GAP_UNNAMED,
	GAP_FROZEN_PYTHON,
};

struct gap {
	uint32_t service; /* a string's id */
	uint32_t kind;    /* enum gap_kind */
	/* A string's id: a module's path, or a thread's start routine. 0 for the sum of the kind.
	 */
	uint32_t place;
};

struct gap_sums {
	const struct profile *profile;
	const struct measure *measure;
	MAP(uint64_t); /* weights, by struct gap */
};

static void add_weight(struct gap_sums *sums, struct gap gap, uint64_t weight)
{
	uint64_t *sum = map_at(sums, &gap, sizeof gap);

	*sum = profile_sum(*sum, weight);
}

static uint32_t name_at(const struct profile *profile, uint32_t location)
{
	return profile_function(profile, profile_location(profile, location)->lines[0].function)
		->name;
}

static uint32_t path_at(const struct profile *profile, uint32_t location)
{
	uint32_t mapping = profile_location(profile, location)->mapping;

	return mapping == PROFILE_NO_MAPPING ? 0 : profile_mapping(profile, mapping)->path;
}

static bool is_unnamed(const char *name, const char *path)
{
	size_t size = strlen(basename(path));

	return size && strncmp(name, basename(path), size) == 0 &&
	       strncmp(name + size, "+0x", strlen("+0x")) == 0;
}

/* PyInstaller unpacks its own Python into one of these, and starts it without our binding. */
static bool is_frozen_python(const char *path)
{
	return fnmatch("libpython*", basename(path), 0) == 0 &&
	       (strstr(path, "/_MEI") || strstr(path, "/_internal/"));
}

static struct gap find_gap(const struct profile *profile, const struct profile_sample_key *key)
{
	size_t count;
	const uint32_t *stack = profile_stack(profile, key->stack, &count);
	const char *leaf = profile_string(profile, name_at(profile, stack[0]));
	uint32_t path = path_at(profile, stack[0]);

	if (strcmp(leaf, marker_name(MARKER_UNSAMPLED)) == 0)
		return (struct gap){0, GAP_UNSAMPLED, name_at(profile, stack[count > 1])};
	if (strcmp(leaf, marker_name(MARKER_UNKNOWN)) == 0)
		return (struct gap){0, GAP_UNKNOWN, 0};
	if (is_frozen_python(profile_string(profile, path)))
		return (struct gap){0, GAP_FROZEN_PYTHON, 0};
	if (is_unnamed(leaf, profile_string(profile, path)))
		return (struct gap){0, GAP_UNNAMED, path};
	return (struct gap){0};
}

static void sum_gaps(struct gap_sums *sums)
{
	const struct profile *profile = sums->profile;

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		uint64_t weight = profile_measure(profile, id, sums->measure);

		if (!weight)
			continue;

		const struct profile_sample_key *key = profile_sample(profile, id);
		struct gap gap = find_gap(profile, key);
		gap.service = profile_label_value(profile, id, LABEL_SERVICE_NAME);
		add_weight(sums, (struct gap){gap.service, GAP_NONE, 0}, weight);
		if (gap.kind != GAP_NONE)
			add_weight(sums, (struct gap){gap.service, gap.kind, 0}, weight);
		if (gap.place)
			add_weight(sums, gap, weight);
	}
}

static const char *heaviest_place(const struct gap_sums *sums, const struct gap *sum)
{
	uint64_t most = 0;
	uint32_t place = 0;

	for (uint32_t id = 0; id < sums->keys.count; id++) {
		const struct gap *gap = interner_key(&sums->keys, id, NULL);

		if (gap->service == sum->service && gap->kind == sum->kind && gap->place &&
		    sums->items[id] > most) {
			most = sums->items[id];
			place = gap->place;
		}
	}
	return profile_string(sums->profile, place);
}

static const char *explain_unknown(const struct profile *profile)
{
	static const char node[] = "Node's compiled JavaScript has no names without its perf map; "
				   "run node with --perf-basic-prof";
	static const struct {
		const char *module;
		const char *text;
	} runtimes[] = {
		{"node", node},
		{"nodejs", node},
		{"libnode.so*", node},
		{"libjvm.so",
		 "the JVM's compiled code has no names without its perf map; run java with "
		 "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or `jcmd PID "
		 "Compiler.perfmap`"},
		{"libcoreclr.so", ".NET's compiled code has no names without its perf map; set "
				  "DOTNET_PerfMapEnabled=1"},
	};

	for (uint32_t id = 0; id < profile->mappings.count; id++) {
		const char *path = profile_string(profile, profile_mapping(profile, id)->path);

		for (size_t i = 0; i < sizeof runtimes / sizeof *runtimes; i++)
			if (fnmatch(runtimes[i].module, basename(path), 0) == 0)
				return runtimes[i].text;
	}
	return "that code lies in no file, as a JIT compiler's does; have it write "
	       "/tmp/perf-PID.map";
}

static void explain_unsampled(const struct gap_sums *sums, const char *routine, char *text,
			      size_t capacity)
{
	if (sums->profile->has_thread_sanitizer)
		snprintf(text, capacity,
			 "ThreadSanitizer holds our signals back; profile a build without "
			 "-fsanitize=thread");
	else if (sums->measure->type == PROFILE_WALL)
		snprintf(
			text, capacity,
			"threads began and ended between two looks, or the helper thread could not "
			"look at them; raise --rate, and see `ringprof doctor`");
	else if (strcmp(routine, marker_name(MARKER_UNSAMPLED)) == 0)
		snprintf(
			text, capacity,
			"that is the loading of many brief processes, or threads that did not pass "
			"through pthread_create, which --helper-thread on finds");
	else
		snprintf(text, capacity,
			 "most is under %.200s. Processes or threads end within a few periods, so "
			 "raise --rate; or one blocks signals past libc's usual calls, which "
			 "--helper-thread on finds",
			 routine);
}

static void log_hint(struct hints *hints, const struct gap_sums *sums, const struct gap *gap,
		     double percent)
{
	static const char *const states[] = {[GAP_UNSAMPLED] = "is [unsampled]",
					     [GAP_UNKNOWN] = "is [unknown]",
					     [GAP_UNNAMED] = "has no names",
					     [GAP_FROZEN_PYTHON] = "has no Python frames"};
	const char *service = profile_string(sums->profile, gap->service);
	const char *place = heaviest_place(sums, gap);
	char text[1024];

	/* Once for each service and kind, whatever the figures of later windows. */
	uint32_t logged = hints->logged.count;
	snprintf(text, sizeof text, "%u %s", gap->kind, service);
	if (logged == MAX_LOGGED || interner_add_text(&hints->logged, text) < logged)
		return;

	if (gap->kind == GAP_UNSAMPLED)
		explain_unsampled(sums, place, text, sizeof text);
	else if (gap->kind == GAP_UNKNOWN)
		snprintf(text, sizeof text, "%s", explain_unknown(sums->profile));
	else if (gap->kind == GAP_FROZEN_PYTHON)
		snprintf(text, sizeof text,
			 "PyInstaller's Python ignores PYTHONPATH; `import ringprof` in the script "
			 "that it packs");
	else
		snprintf(text, sizeof text,
			 "no symbols were found for %.300s; install its debug package, set "
			 "DEBUGINFOD_URLS, or give --debug-path",
			 place);
	log_message(LOG_WARNING, "%.0f%% of the %s of %s %s: %s", percent,
		    profile_type_table[sums->measure->type].noun, service, states[gap->kind], text);
}

static void log_for_type(struct hints *hints, const struct profile *profile, enum profile_type type)
{
	struct gap_sums sums = {.profile = profile, .measure = measure_weight(type)};
	uint64_t least = profile_type_table[type].weighs_bytes ? LEAST_BYTES : LEAST_TIME_NS;

	sum_gaps(&sums);
	for (uint32_t id = 0; id < sums.keys.count; id++) {
		const struct gap *gap = interner_key(&sums.keys, id, NULL);
		uint64_t weight = sums.items[id];
		const uint64_t *total =
			map_find(&sums, (&(struct gap){gap->service, GAP_NONE, 0}), sizeof *gap);

		if (gap->kind != GAP_NONE && !gap->place && weight >= least && weight > *total / 10)
			log_hint(hints, &sums, gap, 100.0 * (double)weight / (double)*total);
	}
	map_fini(&sums);
}

void hints_log(struct hints *hints, const struct profile *profile)
{
	for (enum profile_type type = 0; type < PROFILE_TYPE_COUNT; type++)
		if (!profile_type_table[type].is_gauge && profile_types(profile) & TYPE_BIT(type))
			log_for_type(hints, profile, type);
}

void hints_fini(struct hints *hints)
{
	interner_fini(&hints->logged);
}
