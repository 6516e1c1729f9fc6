/* Looks addresses up in a module's DWARF. It indexes all compilation units by address, but loads a
 * unit's functions and lines only when an address falls in it. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_DEBUG_INFO_H
#define EXPORTER_SYMBOLIZE_WORKER_DEBUG_INFO_H

#include "exporter/symbolize/worker/dwarf_names.h"

struct debug_info;

struct source_frame {
	const struct function_name *name;
	const char *folder; /* what a relative position.file is relative to, or NULL */
	struct source_position position;
	uint32_t start_line;
};

/* Borrows all three. `shared` holds the DWARF that dwz moved out of several files, or is NULL.
 * Returns NULL if there is no DWARF. */
struct debug_info *debug_info_new(struct elf_file *file, struct elf_file *shared,
				  const struct symbol_table *symbols);
void debug_info_free(struct debug_info *info);

/* Iterates over the ids of the units whose DWARF was split off. Start with *cursor = 0. False at
 * the end.
 */
bool debug_info_next_split_unit(struct debug_info *info, Dwarf_Off *cursor, uint64_t *unit_id);
/* Call before any look-up. Borrows the .dwp file. */
void debug_info_use_package(struct debug_info *info, struct elf_file *package);

/* Sorts addresses by unit, so that each unit and function is read once. Sorting by address would
 * not do, because a unit's code lies in several places. */
void debug_info_sort(struct debug_info *info, uint64_t *addresses, size_t count);

/* Fills in up to ANSWER_MAX_LINES frames, innermost first and valid until the next call, and
 * returns how many: 0 if the address is unknown. `symbol` names the outermost; if it is NULL, DWARF
 * does. */
size_t debug_info_find(struct debug_info *info, uint64_t address,
		       const struct function_name *symbol, struct source_frame *frames);

#endif
