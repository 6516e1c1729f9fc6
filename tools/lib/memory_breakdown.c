#include "tools/lib/memory_breakdown.h"
#include "exporter/output/formats/json_text.h"
#include "tools/lib/print.h"

#include <math.h>
#include <stdbool.h>
#include <time.h>

#define MIB (1024.0 * 1024)
/* Thresholds for the time between two readings. */
#define SAME_MOMENT_MS 5
#define SHOWN_AGE_MS 100
#define COMPARABLE_MS 1000

enum level_name {
	LIVE_HEAP,
	ALLOCATED,
	ACTIVE,
	HELD,
	ANONYMOUS,
	RSS,
	WORKING_SET,
	USAGE,
	LIMIT_USAGE,
	LIMIT,
	LEVEL_COUNT,
};

/* The levels of memory use, from the innermost out. Above each one we print its difference from the
 * last known level, explained by `more` or `less` according to its sign. If that last level comes
 * before `follows`, the difference spans unknown levels too, and `rest` explains it. */
static const struct level {
	const char *title;
	const char *more;
	const char *less;
	enum level_name follows;
	const char *rest;
} levels[LEVEL_COUNT] = {
	[LIVE_HEAP] = {.title = "Live heap, by the profile"},
	[ALLOCATED] = {"Allocated, by the allocator", "rounding, headers, and what was not sampled",
		       "sampling error, and other allocators' blocks", LIVE_HEAP, NULL},
	[ACTIVE] = {"Pages with live blocks", "gaps between live blocks", "change between readings",
		    ALLOCATED, "rounding and gaps"},
	[HELD] = {"Held by the allocator", "free blocks that it keeps, and its bookkeeping",
		  "change between readings", ALLOCATED, "rounding, free blocks and bookkeeping"},
	[ANONYMOUS] = {"Anonymous and resident", "stacks, data and other mappings",
		       "never touched, handed back or swapped out", HELD,
		       "the allocator's overhead, stacks and data, less what is untouched"},
	[RSS] = {"Resident set (RSS)", "code, mapped files and shared memory",
		 "change between readings", ANONYMOUS, "all else that is resident"},
	[WORKING_SET] = {"The cgroup's working set",
			 "other processes, active page cache, the kernel",
			 "pages charged elsewhere, or idle", RSS, "all else in the cgroup"},
	[USAGE] = {"The cgroup's usage", "idle page cache, which can be reclaimed",
		   "change between readings", WORKING_SET, "all else in the cgroup"},
	[LIMIT_USAGE] = {"Usage under the same limit", "other cgroups", "change between readings",
			 USAGE, "all else under the limit"},
	[LIMIT] = {"Limit", "room left", "past the limit", USAGE, "all else, and room left"},
};

/* NAN when it is unknown. */
static double figure(const json_t *object, const char *name)
{
	const json_t *value = json_object_get(object, name);

	return json_is_number(value) ? json_number_value(value) : NAN;
}

static void find_values(const json_t *report, double values[LEVEL_COUNT])
{
	const json_t *allocator =
		json_object_get(json_object_get(report, "allocator"), "comparable");
	const json_t *smaps = json_object_get(report, "smaps");
	const json_t *cgroup = json_object_get(report, "cgroup");

	values[LIVE_HEAP] = figure(json_object_get(report, "pprof"), "inuse_space_bytes");
	values[ALLOCATED] = figure(allocator, "allocated_bytes");
	values[ACTIVE] = figure(allocator, "active_bytes");
	values[HELD] = figure(allocator, "resident_bytes");
	if (isnan(values[HELD]))
		values[HELD] = figure(allocator, "committed_bytes");
	if (isnan(values[HELD]))
		values[HELD] = figure(allocator, "mapped_bytes");
	values[ANONYMOUS] = figure(smaps, "anonymous_bytes");
	values[RSS] = figure(smaps, "rss_bytes");
	values[WORKING_SET] = figure(cgroup, "working_set_bytes");
	values[USAGE] = figure(cgroup, "usage_bytes");
	values[LIMIT_USAGE] = figure(cgroup, "limit_usage_bytes");
	/* Hide this level if it is the same cgroup, whose two readings may differ a little. */
	if (fabs(values[LIMIT_USAGE] - values[USAGE]) < MIB)
		values[LIMIT_USAGE] = NAN;
	values[LIMIT] = figure(cgroup, "limit_bytes");
}

/* The part of the report that was read at the same time as this level. */
static const json_t *group_of(const json_t *report, enum level_name level)
{
	if (level <= HELD)
		return json_object_get(report, level == LIVE_HEAP ? "pprof" : "allocator");
	return json_object_get(report, level <= RSS ? "smaps" : "cgroup");
}

/* NAN when it is unknown. */
static double time_ms_of(const json_t *report, enum level_name level)
{
	return figure(group_of(report, level), "captured_at_unix_ms");
}

/* The moment that a report is about. */
static double present_ms(const json_t *report)
{
	return fmax(json_number_at(report, "captured_at_unix_ms"),
		    json_number_at(report, "last_seen_unix_ms"));
}

static bool was_killed(const json_t *report)
{
	return json_is_true(json_object_get(report, "killed"));
}

static void print_time(const char *before, double time_ms)
{
	time_t time = (time_t)(time_ms / 1000);
	char stamp[32];
	struct tm utc;

	if (time && gmtime_r(&time, &utc) && strftime(stamp, sizeof stamp, "%FT%TZ", &utc))
		printf("%s%s", before, stamp);
}

static void print_age(const json_t *report, enum level_name level)
{
	double age_ms = present_ms(report) - time_ms_of(report, level);

	if (age_ms >= (was_killed(report) ? SAME_MOMENT_MS : SHOWN_AGE_MS))
		printf(" (%.*f s earlier)", age_ms < 1000 ? 2 : 1, age_ms / 1000);
}

/* Whether the difference between two figures says more about the memory than about the time that
 * passed between them. Before a kill, memory often grows as fast as it can. */
static bool are_comparable(const json_t *report, enum level_name first, enum level_name second,
			   double step)
{
	double gap_ms = fabs(time_ms_of(report, first) - time_ms_of(report, second));

	if (first == LIVE_HEAP && (was_killed(report) || step < 0))
		return !(gap_ms >= (was_killed(report) ? SAME_MOMENT_MS : SHOWN_AGE_MS));
	return !(gap_ms >= COMPARABLE_MS);
}

static void print_step(const json_t *report, enum level_name from, enum level_name to, double step)
{
	const struct level *level = &levels[to];

	if (!are_comparable(report, from, to, step))
		printf("%11s        unknown: these two were not read at the same time\n", "?");
	else if (to == LIMIT && was_killed(report))
		printf("%11s        unknown: the usage was not read as it was killed\n", "?");
	else {
		printf("%+11.1f        %s", step / MIB,
		       from < level->follows ? level->rest
		       : step < 0            ? level->less
					     : level->more);
		if (to == LIMIT)
			print_age(report, to);
		putchar('\n');
	}
}

static void print_levels(const json_t *report, const double values[LEVEL_COUNT])
{
	enum level_name last = LEVEL_COUNT;

	for (enum level_name level = 0; level < LEVEL_COUNT; level++) {
		if (isnan(values[level]))
			continue;
		if (last != LEVEL_COUNT)
			print_step(report, last, level, values[level] - values[last]);
		printf("%11.1f MiB  %s", values[level] / MIB, levels[level].title);
		if (level != LIMIT)
			print_age(report, level);
		putchar('\n');
		last = level;
	}
}

/* `parts` holds pairs of a JSON key and its label, and then NULL. */
static void print_parts(const char *title, const json_t *report, enum level_name level,
			const char *const *parts)
{
	const json_t *object = group_of(report, level);
	bool has_any = false;

	for (; *parts; parts += 2) {
		if (isnan(figure(object, parts[0])))
			continue;
		printf("%s%s %.1f MiB", has_any ? ", " : title, parts[1],
		       figure(object, parts[0]) / MIB);
		has_any = true;
	}
	if (!has_any)
		return;
	print_age(report, level);
	putchar('\n');
}

void breakdown_print(const json_t *report)
{
	const char *allocator = json_text_at(json_object_get(report, "allocator"), "kind");
	const json_t *cgroup = json_object_get(report, "cgroup");
	const json_t *notes = json_object_get(report, "notes");
	double values[LEVEL_COUNT];

	print_text("", json_text_at(report, "app"), "");
	printf(" (pid %.0f)", json_number_at(report, "pid"));
	if (*allocator)
		print_text(", allocator ", allocator, "");
	print_time(was_killed(report) ? ", killed, last seen at " : ", at ", present_ms(report));
	putchar('\n');
	find_values(report, values);
	print_levels(report, values);
	if (json_is_true(json_object_get(cgroup, "unlimited")))
		printf("%11s      Limit\n", "none");
	print_parts("Process: ", report, RSS,
		    (const char *[]){"peak_rss_bytes", "peak RSS", "pss_bytes", "PSS", "swap_bytes",
				     "swap", "lazy_free_bytes", "lazily freed", NULL});
	print_parts("Cgroup:  ", report, USAGE,
		    (const char *[]){"anon_bytes", "anonymous", "file_bytes", "page cache",
				     "shmem_bytes", "of it shared memory", "kernel_bytes", "kernel",
				     "sock_bytes", "sockets", NULL});
	for (size_t i = 0; i < json_array_size(notes); i++) {
		const char *note = json_string_value(json_array_get(notes, i));

		print_text("", note ? note : "", "");
		putchar('\n');
	}
}

static void print_row(const json_t *report, double time_ms, const double values[LEVEL_COUNT])
{
	static const enum level_name shown[] = {LIVE_HEAP, ALLOCATED, HELD, RSS, USAGE, LIMIT};

	print_time("", time_ms);
	printf(" %8.0f", json_number_at(report, "pid"));
	for (size_t column = 0; column < sizeof shown / sizeof *shown; column++)
		if (isnan(values[shown[column]]))
			printf(" %9s", "-");
		else
			printf(" %9.1f", values[shown[column]] / MIB);
	print_text("  ", json_text_at(report, "app"), "");
	putchar('\n');
}

static void print_heap_row(const json_t *report, double heap)
{
	double values[LEVEL_COUNT];

	for (enum level_name level = 0; level < LEVEL_COUNT; level++)
		values[level] = level == LIVE_HEAP ? heap : NAN;
	print_row(report, time_ms_of(report, LIVE_HEAP), values);
}

/* Records in `shown` the time of the host's latest reading. Returns whether that time was already
 * recorded. */
static bool note_shown(json_t *shown, const json_t *report, double time_ms)
{
	const char *id = json_text_at(report, "id");
	bool is_repeat = figure(shown, id) == time_ms;

	if (!isnan(time_ms))
		json_object_set_new(shown, id, json_real(time_ms));
	return is_repeat;
}

/* The last heap reading of an ended process is newer than the other figures, and jemalloc's last
 * dump may be older. The heap and the other figures then get separate rows, leaving out any that
 * was printed before. */
static void print_reading(const json_t *report, json_t *shown_figures, json_t *shown_heaps)
{
	double figures_ms = fmax(time_ms_of(report, RSS), time_ms_of(report, ALLOCATED));
	double heap_ms = time_ms_of(report, LIVE_HEAP);
	bool is_repeat = note_shown(shown_figures, report, figures_ms);
	bool is_same_heap = note_shown(shown_heaps, report, heap_ms);
	double values[LEVEL_COUNT];

	find_values(report, values);

	double heap = values[LIVE_HEAP];
	bool has_outgrown =
		heap > values[ALLOCATED] || (isnan(values[ALLOCATED]) && heap > values[RSS]);
	bool is_older = figures_ms - heap_ms >= SHOWN_AGE_MS;
	if (!(heap_ms - figures_ms >= (has_outgrown ? SHOWN_AGE_MS : COMPARABLE_MS)) &&
	    !(is_repeat && heap_ms > figures_ms) && !is_older) {
		print_row(report, json_number_at(report, "captured_at_unix_ms"), values);
		return;
	}
	values[LIVE_HEAP] = NAN;
	if (is_older && !is_same_heap)
		print_heap_row(report, heap);
	if (!is_repeat)
		print_row(report, figures_ms, values);
	if (!is_older)
		print_heap_row(report, heap);
}

void breakdown_print_history(const json_t *reports)
{
	json_auto_t *shown_figures = json_object();
	json_auto_t *shown_heaps = json_object();

	puts("TIME (sizes in MiB)       PID      LIVE ALLOCATED      HELD       RSS    CGROUP     "
	     "LIMIT  APP");
	for (size_t i = 0; i < json_array_size(reports); i++)
		print_reading(json_array_get(reports, i), shown_figures, shown_heaps);
}
