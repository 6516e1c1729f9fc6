#include "tools/command/memory/breakdown.h"
#include "exporter/control/json_text.h"
#include "tools/command/command.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>

#define MIB (1024.0 * 1024)

enum rung_name {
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
	RUNG_COUNT,
};

/* Between two rungs stands their difference, under the words for its sign. Those hold when the
 * rung before is at least `follows`; across a wider gap, `rest` does. */
static const struct rung {
	const char *title;
	const char *more;
	const char *less;
	enum rung_name follows;
	const char *rest;
} rungs[RUNG_COUNT] = {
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

static void find_values(const json_t *report, double values[RUNG_COUNT])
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
	/* One cgroup that is read twice may differ a little. */
	if (fabs(values[LIMIT_USAGE] - values[USAGE]) < MIB)
		values[LIMIT_USAGE] = NAN;
	values[LIMIT] = figure(cgroup, "limit_bytes");
}

static void print_time(const char *before, const json_t *report)
{
	time_t time = (time_t)(json_number_at(report, "captured_at_unix_ms") / 1000);
	char stamp[32];
	struct tm utc;

	if (time && gmtime_r(&time, &utc) && strftime(stamp, sizeof stamp, "%FT%TZ", &utc))
		printf("%s%s", before, stamp);
}

static void print_ladder(const double values[RUNG_COUNT])
{
	int last = -1;

	for (int i = 0; i < RUNG_COUNT; i++) {
		const struct rung *rung = &rungs[i];

		if (isnan(values[i]))
			continue;
		if (last >= 0) {
			double step = values[i] - values[last];

			printf("%+11.1f        %s\n", step / MIB,
			       last < (int)rung->follows ? rung->rest
			       : step < 0                ? rung->less
							 : rung->more);
		}
		printf("%11.1f MiB  %s\n", values[i] / MIB, rung->title);
		last = i;
	}
}

/* `parts` has a member's name and the words for it, in turn, and then NULL. */
static void print_parts(const char *title, const json_t *object, const char *const *parts)
{
	bool has_any = false;

	for (; *parts; parts += 2) {
		if (isnan(figure(object, parts[0])))
			continue;
		printf("%s%s %.1f MiB", has_any ? ", " : title, parts[1],
		       figure(object, parts[0]) / MIB);
		has_any = true;
	}
	fputs(has_any ? "\n" : "", stdout);
}

void breakdown_print(const json_t *report)
{
	const char *allocator = json_text_at(json_object_get(report, "allocator"), "kind");
	const json_t *cgroup = json_object_get(report, "cgroup");
	const json_t *notes = json_object_get(report, "notes");
	double values[RUNG_COUNT];

	print_text("", json_text_at(report, "app"), "");
	printf(" (pid %.0f)", json_number_at(report, "pid"));
	if (*allocator)
		print_text(", allocator ", allocator, "");
	print_time(", at ", report);
	putchar('\n');
	find_values(report, values);
	print_ladder(values);
	if (json_is_true(json_object_get(cgroup, "unlimited")))
		printf("%11s      Limit\n", "none");
	print_parts("Process: ", json_object_get(report, "smaps"),
		    (const char *[]){"peak_rss_bytes", "peak RSS", "pss_bytes", "PSS", "swap_bytes",
				     "swap", "lazy_free_bytes", "lazily freed", NULL});
	print_parts("Cgroup:  ", cgroup,
		    (const char *[]){"anon_bytes", "anonymous", "file_bytes", "page cache",
				     "shmem_bytes", "of it shared memory", "kernel_bytes", "kernel",
				     "sock_bytes", "sockets", NULL});
	for (size_t i = 0; i < json_array_size(notes); i++) {
		const char *note = json_string_value(json_array_get(notes, i));

		print_text("", note ? note : "", "");
		putchar('\n');
	}
}

void breakdown_print_history(const json_t *reports)
{
	static const enum rung_name shown[] = {LIVE_HEAP, ALLOCATED, HELD, RSS, USAGE, LIMIT};

	puts("TIME (sizes in MiB)       PID      LIVE ALLOCATED      HELD       RSS    CGROUP     "
	     "LIMIT  APP");
	for (size_t i = 0; i < json_array_size(reports); i++) {
		const json_t *report = json_array_get(reports, i);
		double values[RUNG_COUNT];

		find_values(report, values);
		print_time("", report);
		printf(" %8.0f", json_number_at(report, "pid"));
		for (size_t column = 0; column < sizeof shown / sizeof *shown; column++)
			if (isnan(values[shown[column]]))
				printf(" %9s", "-");
			else
				printf(" %9.1f", values[shown[column]] / MIB);
		print_text("  ", json_text_at(report, "app"), "");
		putchar('\n');
	}
}
