#include "exporter/output/formats/summary_wall.h"
#include "exporter/model/code_origin.h"
#include "exporter/model/wall_breakdown.h"
#include "exporter/output/formats/summary_rows.h"

#include <sys/param.h>

#define KIND_COLUMNS 10
#define FUNCTION_COLUMNS 57 /* what the other columns leave of SUMMARY_LINE_COLUMNS */
#define LEAST_CALL_COLUMNS 12
/* The tables for running, runnable and unknown time are left out below this share. */
#define LEAST_PERCENT 1
#define FEW_ROWS 5 /* in those tables */

static const struct {
	const char *state;
	const char *heading;
} parts[WALL_PART_COUNT] = {
	[WALL_RUNNING] = {"running", "Running"},
	[WALL_RUNNABLE] = {"runnable: waiting for a CPU",
			   "Ready to run, but waiting for a CPU (not for I/O or a lock)"},
	[WALL_BLOCKED] = {"blocked", "Blocked"},
	[WALL_UNKNOWN] = {"in an unknown state", "In an unknown state"},
	[WALL_IDLE] = {"blocked, but idle: waiting for work, or for other threads", "Idle"},
};

struct tables {
	FILE *stream;
	const struct measure *measure;
	struct wait_sites sites;
	struct wall_breakdown breakdown;
	uint64_t whole_ns;
	uint64_t active_ns; /* all but the idle time */
};

static void print_states(const struct tables *tables)
{
	for (enum wall_part part = 0; part < WALL_PART_COUNT; part++) {
		if (part > WALL_BLOCKED && !tables->breakdown.parts_ns[part])
			continue;
		summary_print_figures(tables->stream, tables->measure,
				      tables->breakdown.parts_ns[part], tables->whole_ns);
		fprintf(tables->stream, "%s\n", parts[part].state);
	}
}

/* Prints as much of it as fits, and returns how many columns are left. */
static size_t print_function(const struct tables *tables, const char *before, uint32_t id,
			     size_t columns)
{
	const struct named_function *function = &tables->sites.names->functions[id];

	if (columns < strlen(before) + MIN(LEAST_CALL_COLUMNS, MAX(strlen(function->text), 3)))
		return 0;

	AUTO_FREE char *name = function_name_shortened(function->identity.name, function->place,
						       columns - strlen(before));
	size_t used = (size_t)fprintf(tables->stream, "%s%s", before, name);
	return columns - MIN(used, columns);
}

/* What the row's percentage is a share of. */
static uint64_t base_ns(const struct tables *tables, const struct wall_row *row)
{
	return row->key.part == WALL_IDLE ? tables->whole_ns : tables->active_ns;
}

static void print_row(const struct tables *tables, const struct wall_row *row)
{
	FILE *stream = tables->stream;

	summary_print_figures(stream, tables->measure, row->time_ns, base_ns(tables, row));
	fprintf(stream, "%7.0u  %-*s  ", row->threads, KIND_COLUMNS,
		row->key.part == WALL_RUNNABLE ? "a CPU" : wait_kind_name(row->key.kind));

	size_t columns = print_function(tables, "", row->key.function, FUNCTION_COLUMNS);
	if (row->key.call != row->key.function)
		print_function(tables, ", in ", row->key.call, columns);
	fputc('\n', stream);
}

static void print_table(const struct tables *tables, enum wall_part part, size_t max_rows)
{
	const struct wall_breakdown *breakdown = &tables->breakdown;
	bool has_idle_time = breakdown->parts_ns[WALL_IDLE];
	size_t count = 0;

	if (!breakdown->parts_ns[part])
		return;
	fprintf(tables->stream, "  %s:\n%7s %8s  %7s  %-*s  function\n", parts[part].heading,
		has_idle_time && part != WALL_IDLE ? "active%" : "wall%", "time", "threads",
		KIND_COLUMNS, part == WALL_RUNNING || part == WALL_UNKNOWN ? "" : "waits for");
	for (size_t i = 0; i < breakdown->rows.count && count < max_rows; i++) {
		const struct wall_row *row = &breakdown->rows.items[i];

		if (row->key.part != part)
			continue;
		/* A row that would read 0.0% is noise. */
		if (count++ && row->time_ns < base_ns(tables, row) / 2000)
			break;
		print_row(tables, row);
	}
}

/* Of the frames inside the call only the leaf is shown, and only if its name says something. Nor
 * are the frames shown that start the program or the thread. */
static void add_blocked_stack(struct tables *tables, uint32_t sample, struct summary_stacks *stacks)
{
	struct wait_site site = wait_sites_find(&tables->sites, sample);
	struct function_ids *stack = &tables->sites.stack;
	size_t first = site.call;
	size_t end = site.program_depth && site.is_whole ? site.outermost + 1 : stack->count;

	if (first > 0 && !code_matches(wait_sites_function(&tables->sites, 0)->text, "__* *+0x*"))
		stack->items[--first] = stack->items[0];
	summary_stacks_add(stacks, stack->items + first, end - first,
			   tables->breakdown.blocked_ns[sample]);
}

static void print_blocked(struct tables *tables, size_t max_rows)
{
	const struct function_names *names = tables->sites.names;
	AUTO(summary_stacks) stacks = {.names = names};

	print_table(tables, WALL_BLOCKED, max_rows);
	for (uint32_t sample = 0; sample < names->sides[0].profile->samples.count; sample++)
		if (tables->breakdown.blocked_ns[sample])
			add_blocked_stack(tables, sample, &stacks);
	summary_stacks_print(tables->stream, &stacks, tables->measure, tables->active_ns);
}

static void print_if_large(const struct tables *tables, enum wall_part part, size_t max_rows)
{
	if (tables->breakdown.parts_ns[part] >= tables->active_ns / 100 * LEAST_PERCENT)
		print_table(tables, part, max_rows);
}

static void print_tables(struct tables *tables, size_t max_rows)
{
	const uint64_t *parts_ns = tables->breakdown.parts_ns;
	bool lacks_cpus = parts_ns[WALL_RUNNABLE] > parts_ns[WALL_BLOCKED];
	size_t few_rows = MIN(max_rows, FEW_ROWS);

	print_states(tables);
	if (lacks_cpus)
		print_if_large(tables, WALL_RUNNABLE, few_rows);
	print_blocked(tables, max_rows);
	if (!lacks_cpus)
		print_if_large(tables, WALL_RUNNABLE, few_rows);
	print_if_large(tables, WALL_UNKNOWN, few_rows);
	/* The table of CPU time has told this already. */
	if (!(tables->sites.names->sides[0].profile->types & TYPE_BIT(PROFILE_CPU)))
		print_if_large(tables, WALL_RUNNING, few_rows);
	print_table(tables, WALL_IDLE, max_rows);
}

void summary_wall_print(FILE *stream, const struct function_names *names, size_t max_rows)
{
	struct tables tables = {
		stream, measure_weight(PROFILE_WALL), .sites.names = names,
		.whole_ns = profile_total(names->sides[0].profile, PROFILE_WALL).weight};

	if (!tables.whole_ns)
		return;
	wall_breakdown_init(&tables.breakdown, &tables.sites);
	for (enum wall_part part = 0; part < WALL_IDLE; part++)
		tables.active_ns = profile_sum(tables.active_ns, tables.breakdown.parts_ns[part]);
	print_tables(&tables, max_rows);
	wall_breakdown_fini(&tables.breakdown);
	wait_sites_fini(&tables.sites);
}
