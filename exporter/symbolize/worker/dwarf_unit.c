#include "exporter/symbolize/worker/dwarf_unit.h"
#include "exporter/base/memory.h"

#include <dwarf.h>
#include <stdlib.h>

enum {
	MAX_LINKS = 16,
	MAX_NESTING = 512,
	MAX_NEIGHBOURS = 256,
	LINE_ROW_BYTES = 64, /* as libdw keeps it */
	UNIT_OVERHEAD_BYTES = 32 << 10,
};

bool dwarf_index_ranges(struct range_index *index, const struct packaged_unit *packaged,
			Dwarf_Die *die, uint64_t lowest, uint64_t value)
{
	size_t count_before = index->count;
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0;
	     (at = packaged_unit_ranges(packaged, die, at, &base, &start, &end)) > 0;) {
		if (start >= lowest)
			range_index_add(index, start, end, value);
	}
	return index->count > count_before;
}

Dwarf_Die dwarf_declaration(Dwarf_Die die)
{
	Dwarf_Attribute link;
	Dwarf_Die target;

	for (int i = 0; i < MAX_LINKS; i++) {
		if (!(dwarf_attr(&die, DW_AT_abstract_origin, &link) ||
		      dwarf_attr(&die, DW_AT_specification, &link)) ||
		    !dwarf_formref_die(&link, &target))
			break;
		die = target;
	}
	return die;
}

static void add_function(struct dwarf_unit *unit, Dwarf_Die *die)
{
	Dwarf_Addr start, end;

	if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges))
		return;
	if (!dwarf_index_ranges(&unit->function_ranges, unit->packaged, die, unit->code_start,
				unit->functions.count)) {
		if (dwarf_lowpc(die, &start) == 0 && start < unit->code_start &&
		    dwarf_highpc(die, &end) == 0 && end > unit->dropped_end)
			unit->dropped_end = end;
		return;
	}
	*array_append(&unit->functions) = *die;
}

static void add_functions(struct dwarf_unit *unit, Dwarf_Die *parent, unsigned nesting)
{
	Dwarf_Die die;

	if (nesting > MAX_NESTING || dwarf_child(parent, &die) != 0)
		return;
	do {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_subprogram)
			add_function(unit, &die);
		if (tag == DW_TAG_namespace || tag == DW_TAG_module ||
		    (unit->is_fully_indexed && tag != DW_TAG_inlined_subroutine))
			add_functions(unit, &die, nesting + 1);
	} while (dwarf_siblingof(&die, &die) == 0);
}

static void index_functions(struct dwarf_unit *unit)
{
	unit->functions.count = 0;
	unit->function_ranges.count = 0;
	add_functions(unit, &unit->tree, 0);
	range_index_sort(&unit->function_ranges);
}

void dwarf_unit_init(struct dwarf_unit *unit, Dwarf_Die *root, uint64_t code_start,
		     struct elf_file *file, struct elf_file *package)
{
	Dwarf_Die split;
	uint8_t type;

	*unit = (struct dwarf_unit){.root = *root, .tree = *root, .code_start = code_start};
	if (package)
		unit->packaged = packaged_unit_new(package, file, root, &unit->tree);
	if (!unit->packaged && !file->is_confined &&
	    dwarf_cu_info(root->cu, NULL, &type, NULL, &split, NULL, NULL, NULL) == 0 &&
	    type == DW_UT_skeleton && split.addr)
		unit->tree = split;
	index_functions(unit);
}

void dwarf_unit_fini(struct dwarf_unit *unit)
{
	packaged_unit_free(unit->packaged);
	free(unit->functions.items);
	range_index_fini(&unit->function_ranges);
	range_index_fini(&unit->copies);
}

size_t dwarf_unit_bytes(struct dwarf_unit *unit)
{
	Dwarf_Off start = dwarf_dieoffset(&unit->tree) - dwarf_cuoffset(&unit->tree), end;
	size_t bytes = UNIT_OVERHEAD_BYTES, row_count;
	Dwarf_Lines *rows;

	if (dwarf_getsrclines(&unit->root, &rows, &row_count) == 0)
		bytes += row_count * LINE_ROW_BYTES;
	if (dwarf_nextcu(dwarf_cu_getdwarf(unit->tree.cu), start, &end, NULL, NULL, NULL, NULL) ==
	    0)
		bytes += end - start;
	return bytes;
}

static void index_fully(struct dwarf_unit *unit)
{
	if (unit->is_fully_indexed)
		return;
	unit->is_fully_indexed = true;
	index_functions(unit);
}

Dwarf_Die *dwarf_unit_find_function(struct dwarf_unit *unit, uint64_t address)
{
	const struct range *range = range_index_find(&unit->function_ranges, address);

	/* Most of a unit's entries are nested in types and functions, but few functions are. So
	 * those entries are searched only after a miss. */
	if (!range) {
		index_fully(unit);
		range = range_index_find(&unit->function_ranges, address);
	}
	return range ? &unit->functions.items[range->value] : NULL;
}

/* gcc puts the copy of a local class's method into that class, after the method. */
static uint64_t find_copy_nearby(const struct dwarf_unit *unit, const Dwarf_Die *declaration)
{
	Dwarf_Die die = *declaration;
	Dwarf_Addr base, start, end;

	for (int i = 0; i < MAX_NEIGHBOURS; i++) {
		if (dwarf_tag(&die) == DW_TAG_subprogram &&
		    packaged_unit_ranges(unit->packaged, &die, 0, &base, &start, &end) > 0 &&
		    start >= unit->code_start && dwarf_declaration(die).addr == declaration->addr)
			return start;
		if (dwarf_siblingof(&die, &die) != 0)
			break;
	}
	return 0;
}

uint64_t dwarf_unit_find_copy(struct dwarf_unit *unit, const Dwarf_Die *declaration)
{
	if (!unit->copies.count) {
		for (size_t i = 0; i < unit->function_ranges.count; i++) {
			const struct range *code = &unit->function_ranges.items[i];
			uintptr_t key =
				(uintptr_t)dwarf_declaration(unit->functions.items[code->value])
					.addr;

			range_index_add(&unit->copies, key, key + 1, code->start);
		}
		range_index_sort(&unit->copies);
	}

	const struct range *copy = range_index_find(&unit->copies, (uintptr_t)declaration->addr);
	return copy ? copy->value : find_copy_nearby(unit, declaration);
}

struct source_position dwarf_unit_position(struct dwarf_unit *unit, uint64_t address)
{
	Dwarf_Line *row = dwarf_getsrc_die(&unit->root, address);
	int line;

	/* A dropped function's rows start at 0, and libdw mixes them with those of real code. */
	if (!row || address <= unit->dropped_end || dwarf_lineno(row, &line) != 0)
		return (struct source_position){0};
	return (struct source_position){dwarf_linesrc(row, NULL, NULL), line > 0 ? line : 0};
}

struct source_position dwarf_unit_call_site(struct dwarf_unit *unit, Dwarf_Die *inlined)
{
	struct source_position position = {0};
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word number;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &number) == 0)
		position.line = (uint32_t)number;
	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &number) == 0 &&
	    dwarf_getsrcfiles(&unit->root, &files, NULL) == 0)
		position.file = dwarf_filesrc(files, number, NULL, NULL);
	return position;
}

static size_t add_scope(struct dwarf_scopes *scopes, Dwarf_Die *die, size_t parent)
{
	*array_append(scopes) = (struct dwarf_scope){*die, parent};
	return scopes->count - 1;
}

static void add_inlined_calls(struct dwarf_scopes *scopes, const struct dwarf_unit *unit,
			      Dwarf_Die *block, size_t parent, unsigned nesting)
{
	Dwarf_Die die;

	if (nesting > MAX_NESTING || dwarf_child(block, &die) != 0)
		return;
	do {
		int tag = dwarf_tag(&die);

		if (tag == DW_TAG_inlined_subroutine) {
			size_t scope = add_scope(scopes, &die, parent);
			dwarf_index_ranges(&scopes->ranges, unit->packaged, &die, 1, scope);
			add_inlined_calls(scopes, unit, &die, scope, nesting + 1);
		} else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
			   tag == DW_TAG_catch_block) {
			add_inlined_calls(scopes, unit, &die, parent, nesting + 1);
		}
	} while (dwarf_siblingof(&die, &die) == 0);
}

size_t dwarf_scopes_find(struct dwarf_scopes *scopes, const struct dwarf_unit *unit,
			 Dwarf_Die *function, uint64_t address)
{
	if (!scopes->count || scopes->items[0].die.addr != function->addr) {
		scopes->count = 0;
		scopes->ranges.count = 0;
		add_inlined_calls(scopes, unit, function, add_scope(scopes, function, 0), 0);
	}
	/* Compilers don't always nest the ranges as they nest the calls, so the smallest range may
	 * not be the innermost call. Children follow their parents, so take the last that matches.
	 */
	for (size_t i = scopes->ranges.count; i-- > 0;) {
		const struct range *range = &scopes->ranges.items[i];

		if (range->start <= address && address < range->end)
			return range->value;
	}
	return 0;
}

void dwarf_scopes_fini(struct dwarf_scopes *scopes)
{
	free(scopes->items);
	range_index_fini(&scopes->ranges);
	*scopes = (struct dwarf_scopes){0};
}
