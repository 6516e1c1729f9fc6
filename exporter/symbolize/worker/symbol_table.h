/* The functions in a module's ELF symbol tables, merged, with one name for each. */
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

/* `files` may hold NULLs. The first is the module's own, whose unwind entries bound the symbols
 * that have no size. */
void symbol_table_init(struct symbol_table *table, struct elf_file *const *files, size_t count);
void symbol_table_fini(struct symbol_table *table);
/* NULL when no symbol covers the address. */
const char *symbol_table_find(const struct symbol_table *table, uint64_t address);
/* The name of the source file of a static function that needs one to be told from others. Else
 * NULL. */
const char *symbol_table_find_source(const struct symbol_table *table, uint64_t address);
/* The name that callers know, such as "free" for "__GI___libc_free". Else `name`. */
const char *symbol_table_public_name(const struct symbol_table *table, const char *name);

#endif
