/* Names code that has no symbol, by reading the jumps that lead out of it or into it. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_STUBS_H
#define EXPORTER_SYMBOLIZE_WORKER_STUBS_H

#include "exporter/symbolize/worker/symbol_table.h"

/* Fills `stubs` with the file's PLT entries. Values are the names of the functions they call. */
void stubs_index_plt(struct range_index *stubs, const struct elf_file *file,
		     const struct symbol_table *symbols);

/* Where a function is only a jump to an unnamed one, gives that one its name too. */
void stubs_name_jump_targets(struct symbol_table *symbols, const struct elf_file *file);

#endif
