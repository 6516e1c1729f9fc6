#include "exporter/symbolize/worker/static_functions.h"
#include "exporter/base/memory.h"
#include "exporter/symbolize/worker/names.h"
#include "shm/settings/text.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct static_symbol {
	uint64_t start;
	const char *name;
	size_t stem_length; /* without the suffix of a clone, such as ".cold" */
	struct source_unit unit;
};

/* A mangled name shows whether its function is static or in an anonymous namespace. Any other local
 * C++ symbol is a copy of one template or inline function. */
static bool is_mangled_as_static(const char *symbol)
{
	const char *at = symbol + strlen("_Z");

	at += strspn(at, "ZN");
	while (text_is_digit(*at)) {
		char *name;
		size_t length = strtoul(at, &name, 10);

		at = name + strnlen(name, length);
	}
	return symbol[1] == 'Z' && (*at == 'L' || strstr(symbol, "_GLOBAL__N"));
}

void static_functions_add(struct static_functions *list, uint64_t start, const char *symbol,
			  struct source_unit unit)
{
	if (name_is_mangled(symbol) && !(unit.number && is_mangled_as_static(symbol)))
		return;
	list->items =
		memory_reserve(list->items, &list->capacity, list->count + 1, sizeof *list->items);
	list->items[list->count++] =
		(struct static_symbol){start, symbol, name_stem_length(symbol), unit};
}

static int compare_stems(const struct static_symbol *a, const struct static_symbol *b)
{
	if (a->stem_length != b->stem_length)
		return a->stem_length < b->stem_length ? -1 : 1;
	return memcmp(a->name, b->name, a->stem_length);
}

static bool is_clone(const struct static_symbol *symbol)
{
	return symbol->name[symbol->stem_length] != '\0';
}

/* Sorts by stem. Within a stem, symbols without a unit come first, and then the units by name.
 * Within a unit, clones come last. */
static int compare_symbols(const void *left, const void *right)
{
	const struct static_symbol *a = left, *b = right;
	int order = compare_stems(a, b);

	if (!order && a->unit.number && b->unit.number)
		order = strcmp(a->unit.name, b->unit.name);
	if (!order)
		order = (a->unit.number > b->unit.number) - (a->unit.number < b->unit.number);
	return order ? order : is_clone(a) - is_clone(b);
}

/* Keeps the static functions among symbols of one stem, and returns how many symbols that is. The
 * clones of a global function are local too, but their unit has no function of the plain name. */
static size_t keep_static(struct static_symbol *symbols, size_t count)
{
	bool has_global = !symbols[0].unit.number;
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		uint32_t unit = symbols[i].unit.number;

		if (unit && (!has_global || !is_clone(&symbols[i]) ||
			     (kept && symbols[kept - 1].unit.number == unit)))
			symbols[kept++] = symbols[i];
	}
	return kept;
}

static void name_sources(struct static_symbol *symbols, size_t count, struct range_index *sources,
			 struct interner *names)
{
	/* A C name that only one unit has needs no file. A C++ name always does: different symbols
	 * may demangle to the same name, since parameters are dropped. */
	if (symbols[0].unit.number == symbols[count - 1].unit.number &&
	    !name_is_mangled(symbols[0].name))
		return;
	count = keep_static(symbols, count);

	uint32_t ordinal = 1;
	for (size_t i = 0; i < count; i++) {
		const struct source_unit *unit = &symbols[i].unit;
		char name[NAME_MAX + sizeof "#4294967295"];

		if (i && unit->number != symbols[i - 1].unit.number)
			ordinal =
				strcmp(unit->name, symbols[i - 1].unit.name) == 0 ? ordinal + 1 : 1;
		snprintf(name, sizeof name, ordinal > 1 ? "%.*s#%" PRIu32 : "%.*s", NAME_MAX,
			 unit->name, ordinal);
		range_index_add(sources, symbols[i].start, symbols[i].start + 1,
				interner_add_text(names, name));
	}
}

void static_functions_finish(struct static_functions *list, struct range_index *sources,
			     struct interner *names)
{
	struct static_symbol *items = list->items;

	if (list->count)
		qsort(items, list->count, sizeof *items, compare_symbols);
	for (size_t first = 0, end = 0; first < list->count; first = end) {
		while (end < list->count && compare_stems(&items[first], &items[end]) == 0)
			end++;
		name_sources(items + first, end - first, sources, names);
	}
	range_index_sort(sources);
	free(items);
	*list = (struct static_functions){0};
}
