/* Names functions from their DWARF entries, with the same names that their symbols would give. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_DWARF_NAMES_H
#define EXPORTER_SYMBOLIZE_WORKER_DWARF_NAMES_H

#include "exporter/symbolize/worker/dwarf_unit.h"
#include "exporter/symbolize/worker/names.h"
#include "exporter/symbolize/worker/symbol_table.h"

struct dwarf_names {
	const struct symbol_table *symbols; /* borrowed */
	struct named_entry *known;
	size_t bytes;
};

/* NULL when the entry has no name. Valid until dwarf_names_clear. */
const struct function_name *dwarf_names_find(struct dwarf_names *names, struct dwarf_unit *unit,
					     Dwarf_Die *function);
void dwarf_names_clear(struct dwarf_names *names);

#endif
