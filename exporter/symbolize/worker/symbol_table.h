/* Merges a module's ELF symbol tables, and chooses one name for each function. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_SYMBOL_TABLE_H
#define EXPORTER_SYMBOLIZE_WORKER_SYMBOL_TABLE_H

#include "exporter/base/interner.h"
#include "exporter/symbolize/worker/elf_file.h"
#include "exporter/symbolize/worker/range_index.h"

/* All zeros is an empty table. Its names point into the files, which must outlive it. */
struct symbol_table {
	struct range_index functions; /* values are names */
	struct range_index sources;   /* by the start of a function: an id in `source_names` */
	struct interner source_names;
	struct symbol_alias *aliases;
	size_t alias_count;
	size_t alias_capacity;
};

/* `files` may hold NULLs. The first is the module's own, whose unwind entries give the end of each
 * symbol that has no size. */
void symbol_table_init(struct symbol_table *table, struct elf_file *const *files, size_t count);
void symbol_table_fini(struct symbol_table *table);

/* Returns where the function jumps with its first instruction, or 0. */
typedef uint64_t jump_decoder(const struct elf_file *file, const struct range *function);
/* Where a function is only a jump to unnamed code, gives that code the function's name, unless
 * another function jumps there too. */
void symbol_table_name_jump_targets(struct symbol_table *table, const struct elf_file *file,
				    jump_decoder *jump_target);

/* NULL when no symbol covers the address. */
const char *symbol_table_find(const struct symbol_table *table, uint64_t address);
/* The source file of a static function, if that is needed to distinguish it from others of the same
 * name. Else NULL. */
const char *symbol_table_find_source(const struct symbol_table *table, uint64_t address);
/* The name that callers know, such as "free" for "__GI___libc_free". Else `name`. */
const char *symbol_table_public_name(const struct symbol_table *table, const char *name);

#endif
