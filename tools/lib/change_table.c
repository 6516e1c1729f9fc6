#include "tools/lib/change_table.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/model/function_names.h"
#include "exporter/source/pprof/pprof_types.h"
#include "tools/lib/print.h"

#include <stdlib.h>
#include <string.h>

enum side {
	BEFORE,
	AFTER,
};

struct row {
	const char *name;
	double amount[2];        /* by side, as shown: in the types' unit, or percent */
	uint32_t counted_sample; /* the last sample added, as id + 1, so that recursion counts once
				  */
};

struct table {
	struct change_options options;
	struct function_names names;
	struct row *rows; /* by function, until they are sorted */
	struct type_pair types;
};

struct figure {
	char text[40];
};

static void add_side(struct table *table, const struct profile *profile, enum side side)
{
	const struct sample_type *type = table->types.sides[side];
	struct function_ids stack = {0};

	for (uint32_t id = 0; id < profile->samples.count; id++) {
		if (type->values[id] == 0)
			continue;
		function_names_of_sample(&table->names, side, id, &stack);
		for (size_t i = 0; i < stack.count && (i == 0 || table->options.by_total); i++) {
			struct row *row = &table->rows[stack.items[i]];

			if (row->counted_sample != id + 1)
				row->amount[side] += type->values[id];
			row->counted_sample = id + 1;
		}
	}
	free(stack.items);
	for (uint32_t id = 0; id < table->names.count; id++) {
		struct row *row = &table->rows[id];

		row->name = table->names.functions[id].text;
		row->counted_sample = 0;
		if (table->options.normalized && type->magnitude > 0)
			row->amount[side] = 100 * (row->amount[side] / type->magnitude);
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

static struct figure format_amount(const char *unit, double amount, bool is_percent,
				   const char *plus)
{
	const char *sign = amount > 0 ? plus : "";
	struct figure out;

	if (is_percent)
		snprintf(out.text, sizeof out.text, "%s%.2f%%", sign, amount);
	else
		snprintf(out.text, sizeof out.text, "%s%s", sign, unit_format(unit, amount).text);
	return out;
}

static struct figure format_growth(double before, double after)
{
	struct figure out;

	if (before != 0 && after != 0)
		snprintf(out.text, sizeof out.text, "%+.1f%%",
			 100 * (after - before) / (before < 0 ? -before : before));
	else
		snprintf(out.text, sizeof out.text, "%s",
			 after != 0    ? "new"
			 : before != 0 ? "gone"
				       : "none");
	return out;
}

/* `direction` is 1 for what grew, and -1 for what shrank. */
static void print_section(const struct table *table, int direction)
{
	const char *unit = table->types.sides[BEFORE]->unit;
	bool is_percent = table->options.normalized;
	size_t max_rows = table->options.max_rows;
	size_t count = 0;

	printf("\n%s, by %s %s:\n", direction > 0 ? "Grew" : "Shrank",
	       table->options.by_total ? "total" : "self",
	       is_percent ? "share" : unit_quantity(unit));
	for (; count < table->names.count; count++) {
		const struct row *row =
			&table->rows[direction > 0 ? count : table->names.count - 1 - count];

		if (change(row) * direction <= 0)
			break;
		if (count == 0)
			printf("%10s %10s %10s %9s  function\n", "change", "before", "after",
			       "relative");
		if (count >= max_rows)
			continue;

		AUTO_FREE char *name = text_printable(row->name);
		printf("%10s %10s %10s %9s  %s\n",
		       format_amount(unit, change(row), is_percent, "+").text,
		       format_amount(unit, row->amount[BEFORE], is_percent, "").text,
		       format_amount(unit, row->amount[AFTER], is_percent, "").text,
		       format_growth(row->amount[BEFORE], row->amount[AFTER]).text, name);
	}
	if (count == 0)
		puts("  nothing");
	if (count > max_rows)
		printf("  and %zu more; --top shows them\n", count - max_rows);
}

static void print_totals(struct type_pair types)
{
	const struct sample_type *before = types.sides[BEFORE];
	const struct sample_type *after = types.sides[AFTER];

	print_text("", before->title, "");
	if (strcmp(before->title, after->title) != 0)
		print_text(" against ", after->title, "");
	if (strcmp(unit_quantity(before->unit), "amount") == 0)
		print_text(", in ", before->unit, "");
	printf(": %s before, %s after (%s)\n", unit_format(before->unit, before->total).text,
	       unit_format(after->unit, after->total).text,
	       format_growth(before->total, after->total).text);
	if (before->total < before->magnitude || after->total < after->magnitude)
		printf("Some values are negative. Without signs, as pprof adds them: %s before, "
		       "%s after\n",
		       unit_format(before->unit, before->magnitude).text,
		       unit_format(after->unit, after->magnitude).text);
}

void change_table_print(const struct diff_input inputs[2], struct type_pair types,
			struct change_options options)
{
	struct table table = {.options = options, .types = types};

	function_names_init_pair(&table.names, inputs[BEFORE].profile, inputs[AFTER].profile);
	table.rows = memory_zeroed(table.names.count, sizeof *table.rows);
	add_side(&table, inputs[BEFORE].profile, BEFORE);
	add_side(&table, inputs[AFTER].profile, AFTER);
	qsort(table.rows, table.names.count, sizeof *table.rows, most_grown_first);
	print_totals(types);
	print_section(&table, 1);
	print_section(&table, -1);
	function_names_fini(&table.names);
	free(table.rows);
}
