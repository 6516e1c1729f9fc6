#include "tools/command/diff/change_table.h"
#include "exporter/base/memory.h"
#include "exporter/model/function_names.h"
#include "exporter/model/text.h"

#include <stdlib.h>
#include <string.h>

enum side {
	BEFORE,
	AFTER,
};

struct row {
	const char *name;
	double amount[2];        /* by side, as shown: in the measure's unit, or percent */
	uint32_t counted_sample; /* its id + 1, so that recursion counts once */
};

struct table {
	struct change_options options;
	struct function_names names;
	struct row *rows; /* by function, until they are sorted */
	uint64_t whole[2];
};

struct figure {
	char text[40];
};

static void add_sample(struct table *table, const struct profile *profile, enum side side,
		       uint32_t sample, double value)
{
	size_t depth;
	const uint32_t *stack =
		profile_stack(profile, profile_sample(profile, sample)->stack, &depth);

	for (size_t frame = 0; frame < depth; frame++) {
		for (uint32_t i = 0; i < profile_location(profile, stack[frame])->line_count; i++) {
			struct row *row = &table->rows[function_names_id(&table->names, side,
									 stack[frame], i)];

			if (row->counted_sample != sample + 1)
				row->amount[side] += value;
			row->counted_sample = sample + 1;
			if (!table->options.by_total)
				return;
		}
	}
}

static void add_side(struct table *table, const struct profile *profile, enum side side)
{
	for (uint32_t id = 0; id < profile->samples.count; id++) {
		uint64_t value = profile_measure(profile, id, table->options.measure);

		table->whole[side] = profile_sum(table->whole[side], value);
		add_sample(table, profile, side, id, (double)value);
	}
	for (uint32_t id = 0; id < table->names.count; id++) {
		struct row *row = &table->rows[id];

		row->name = table->names.functions[id].text;
		row->counted_sample = 0;
		if (table->options.normalized && table->whole[side])
			row->amount[side] = 100 * (row->amount[side] / (double)table->whole[side]);
	}
}

static double change(const struct row *row)
{
	return row->amount[AFTER] - row->amount[BEFORE];
}

static int most_grown_first(const void *left, const void *right)
{
	if (change(left) != change(right))
		return change(left) > change(right) ? -1 : 1;
	return strcmp(((const struct row *)left)->name, ((const struct row *)right)->name);
}

static struct figure format_amount(const struct measure *measure, double amount, bool is_percent,
				   const char *plus)
{
	const char *sign = amount > 0 ? plus : "";
	struct figure out;

	if (is_percent)
		snprintf(out.text, sizeof out.text, "%s%.2f%%", sign, amount);
	else
		snprintf(out.text, sizeof out.text, "%s%s", sign,
			 measure_format(measure, amount).text);
	return out;
}

static struct figure format_growth(double before, double after)
{
	struct figure out;

	if (before > 0 && after > 0)
		snprintf(out.text, sizeof out.text, "%+.1f%%", 100 * (after - before) / before);
	else
		snprintf(out.text, sizeof out.text, "%s",
			 after > 0    ? "new"
			 : before > 0 ? "gone"
				      : "none");
	return out;
}

/* `direction` is 1 for what grew, and -1 for what shrank. */
static void print_section(FILE *stream, const struct table *table, int direction)
{
	const struct measure *measure = table->options.measure;
	const char *noun = measure->is_count                        ? "count"
			   : TYPE_BIT(measure->type) & TYPES_MEMORY ? "size"
								    : "time";
	bool is_percent = table->options.normalized;
	size_t max_rows = table->options.max_rows;
	size_t count = 0;

	fprintf(stream, "\n%s, by %s %s:\n", direction > 0 ? "Grew" : "Shrank",
		table->options.by_total ? "total" : "self", is_percent ? "share" : noun);
	for (; count < table->names.count; count++) {
		const struct row *row =
			&table->rows[direction > 0 ? count : table->names.count - 1 - count];

		if (change(row) * direction <= 0)
			break;
		if (count == 0)
			fprintf(stream, "%10s %10s %10s %9s  function\n", "change", "before",
				"after", "relative");
		if (count >= max_rows)
			continue;
		char *name = text_printable(row->name);
		fprintf(stream, "%10s %10s %10s %9s  %s\n",
			format_amount(measure, change(row), is_percent, "+").text,
			format_amount(measure, row->amount[BEFORE], is_percent, "").text,
			format_amount(measure, row->amount[AFTER], is_percent, "").text,
			format_growth(row->amount[BEFORE], row->amount[AFTER]).text, name);
		free(name);
	}
	if (count == 0)
		fputs("  nothing\n", stream);
	if (count > max_rows)
		fprintf(stream, "  and %zu more; --top shows them\n", count - max_rows);
}

void change_table_print(FILE *stream, const struct profile *before, const struct profile *after,
			struct change_options options)
{
	const struct measure *measure = options.measure;
	struct table table = {.options = options};

	function_names_init_pair(&table.names, before, after);
	table.rows = memory_zeroed(table.names.count, sizeof *table.rows);
	add_side(&table, before, BEFORE);
	add_side(&table, after, AFTER);
	qsort(table.rows, table.names.count, sizeof *table.rows, most_grown_first);

	double whole_before = (double)table.whole[BEFORE];
	double whole_after = (double)table.whole[AFTER];
	fprintf(stream, "%s: %s before, %s after (%s)\n", measure->title,
		format_amount(measure, whole_before, false, "").text,
		format_amount(measure, whole_after, false, "").text,
		format_growth(whole_before, whole_after).text);
	print_section(stream, &table, 1);
	print_section(stream, &table, -1);
	function_names_fini(&table.names);
	free(table.rows);
}
