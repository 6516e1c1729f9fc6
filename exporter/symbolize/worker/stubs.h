/* Names code that has no symbol, by reading it and the jumps that lead into it. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_STUBS_H
#define EXPORTER_SYMBOLIZE_WORKER_STUBS_H

#include "exporter/symbolize/worker/symbol_table.h"

/* Fills `stubs` with the file's PLT entries. Values are the names of the functions they call. */
void stubs_index_plt(struct range_index *stubs, const struct elf_file *file,
		     const struct symbol_table *symbols);

/* Where a function is only a jump to an unnamed one, gives that one its name too. */
void stubs_name_jump_targets(struct symbol_table *symbols, const struct elf_file *file);

/* The start of the signal trampoline that `address` lies in, or 0. A handler returns to its first
 * instruction, so the byte before that, where a stack has its caller, belongs to it too. */
uint64_t stubs_find_signal_trampoline(const struct elf_file *file, uint64_t address);

#endif
