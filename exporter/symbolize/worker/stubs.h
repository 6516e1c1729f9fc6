/* Decodes machine code to identify what has no symbol: PLT entries, jump targets and signal
 * trampolines. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_STUBS_H
#define EXPORTER_SYMBOLIZE_WORKER_STUBS_H

#include "exporter/symbolize/worker/symbol_table.h"

/* Fills `stubs` with the file's PLT entries. Values are the names of the functions they call. */
void stubs_index_plt(struct range_index *stubs, const struct elf_file *file,
		     const struct symbol_table *symbols);

/* A jump_decoder. */
uint64_t stubs_jump_target(const struct elf_file *file, const struct range *function);

/* The start of the signal trampoline that `address` lies in, or 0. A signal handler returns to the
 * trampoline's first instruction, and callers are looked up at the return address minus one, so the
 * byte before the trampoline counts as part of it. */
uint64_t stubs_find_signal_trampoline(const struct elf_file *file, uint64_t address);

#endif
