/* Finds the function, inlined calls and source line at an address, in one compilation unit. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_DWARF_UNIT_H
#define EXPORTER_SYMBOLIZE_WORKER_DWARF_UNIT_H

#include "exporter/base/memory.h"
#include "exporter/symbolize/worker/dwarf_package.h"
#include "exporter/symbolize/worker/range_index.h"

#include <elfutils/libdw.h>
#include <stdbool.h>

struct dwarf_unit {
	Dwarf_Die root;                 /* has the line table */
	Dwarf_Die tree;                 /* has the functions: the root, unless they are split off */
	struct packaged_unit *packaged; /* what holds the tree, if a .dwp file does */
	uint64_t code_start;   /* ranges below this are of functions that the linker dropped */
	uint64_t dropped_end;  /* the highest end of those ranges */
	bool is_fully_indexed; /* functions inside types and other functions are indexed too */
	ARRAY(Dwarf_Die) functions;
	struct range_index function_ranges; /* values index `functions` */
	struct range_index copies; /* maps a declaration's `addr` to the address of its code */
};

/* A function, or a call that was inlined into `parent`. */
struct dwarf_scope {
	Dwarf_Die die;
	size_t parent;
};

/* The scopes of the function that was last asked about. All zeros is empty. */
struct dwarf_scopes {
	ARRAY(struct dwarf_scope); /* the function first, and parents before their children */
	struct range_index ranges; /* unsorted; values index `items` */
};

struct source_position {
	const char *file; /* NULL when unknown */
	uint32_t line;
};

/* `root` lies in `file`. `package` may be NULL. Both are borrowed. */
void dwarf_unit_init(struct dwarf_unit *unit, Dwarf_Die *root, uint64_t code_start,
		     struct elf_file *file, struct elf_file *package);
void dwarf_unit_fini(struct dwarf_unit *unit);
/* About how much memory reading the unit has touched. */
size_t dwarf_unit_bytes(struct dwarf_unit *unit);
/* NULL when no function holds the address. Valid until the next call. */
Dwarf_Die *dwarf_unit_find_function(struct dwarf_unit *unit, uint64_t address);
/* The address of a copy of the function that was not inlined, or 0. */
uint64_t dwarf_unit_find_copy(struct dwarf_unit *unit, const Dwarf_Die *declaration);
struct source_position dwarf_unit_position(struct dwarf_unit *unit, uint64_t address);
struct source_position dwarf_unit_call_site(struct dwarf_unit *unit, Dwarf_Die *inlined);

/* The index of the innermost scope of `function` that holds the address. */
size_t dwarf_scopes_find(struct dwarf_scopes *scopes, const struct dwarf_unit *unit,
			 Dwarf_Die *function, uint64_t address);
void dwarf_scopes_fini(struct dwarf_scopes *scopes);

/* Follows a function's links to its declaration: the entry that all its copies share, and that lies
 * in its namespace or class. */
Dwarf_Die dwarf_declaration(Dwarf_Die die);
/* Adds the entry's address ranges from `lowest` on. Returns whether it has any. `packaged` is NULL
 * unless the entry is from a .dwp file. */
bool dwarf_index_ranges(struct range_index *index, const struct packaged_unit *packaged,
			Dwarf_Die *die, uint64_t lowest, uint64_t value);

#endif
