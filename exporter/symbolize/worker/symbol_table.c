#include "exporter/symbolize/worker/symbol_table.h"
#include "exporter/base/memory.h"
#include "exporter/symbolize/worker/names.h"
#include "exporter/symbolize/worker/static_functions.h"
#include "shm/settings/text.h"

#include <stdlib.h>
#include <string.h>

#define INTERNAL_PREFIX "__GI_"
#define VDSO_PREFIX "__vdso_"
#define VERSION_HIDDEN 0x8000

/* Of several names for one function, the one with the lowest rank is used. */
enum rank {
	RANK_VDSO, /* distinguishes the kernel's clock_gettime from libc's */
	RANK_PUBLIC,
	RANK_OLD_VERSION,
	RANK_LOCAL,
	RANK_LABEL,
};

struct candidate {
	uint64_t start;
	uint64_t size;
	const char *name;
	enum rank rank;
	struct source_unit unit;
};

struct candidates {
	struct candidate *items;
	size_t count;
	size_t capacity;
	struct source_unit unit; /* by the last STT_FILE entry */
	uint32_t unit_count;
};

struct symbol_alias {
	const char *name;
	size_t length;
	const char *public_name;
};

static enum rank rank_of(const GElf_Sym *symbol, const char *name, GElf_Versym version)
{
	const char *at = strchr(name, '@');

	if (GELF_ST_TYPE(symbol->st_info) == STT_NOTYPE)
		return RANK_LABEL;
	if (GELF_ST_BIND(symbol->st_info) == STB_LOCAL)
		return RANK_LOCAL;
	if ((version & VERSION_HIDDEN) || (at && at[1] != '@'))
		return RANK_OLD_VERSION;
	return text_starts_with(name, VDSO_PREFIX) ? RANK_VDSO : RANK_PUBLIC;
}

static void add_symbol(struct candidates *list, const struct elf_file *file, const GElf_Sym *symbol,
		       const char *name, GElf_Versym version)
{
	int type = GELF_ST_TYPE(symbol->st_info);
	uint64_t size = symbol->st_size;
	GElf_Shdr section;

	/* Symbols that the linker made local follow an STT_FILE entry with no name, and those from
	 * gcc's LTO follow one called "<artificial>". Their source file is unknown. */
	if (type == STT_FILE)
		list->unit = name && !strchr("<", name[0])
				     ? (struct source_unit){++list->unit_count, basename(name)}
				     : (struct source_unit){0};
	if ((type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
	    symbol->st_shndx == SHN_UNDEF || !name || strchr("$.@", name[0]))
		return;
	if (type == STT_NOTYPE || !size) {
		if (!gelf_getshdr(elf_getscn(file->elf, symbol->st_shndx), &section) ||
		    !(section.sh_flags & SHF_EXECINSTR) ||
		    symbol->st_value - section.sh_addr >= section.sh_size)
			return;
		/* These two sections are one function each, pieced together by the linker. */
		const char *section_name = elf_file_section_name(file, &section);
		if (!size && symbol->st_value == section.sh_addr &&
		    (strcmp(section_name, ".init") == 0 || strcmp(section_name, ".fini") == 0))
			size = section.sh_size;
	}
	list->items =
		memory_reserve(list->items, &list->capacity, list->count + 1, sizeof *list->items);

	bool is_static = GELF_ST_BIND(symbol->st_info) == STB_LOCAL &&
			 GELF_ST_VISIBILITY(symbol->st_other) == STV_DEFAULT;
	list->items[list->count++] =
		(struct candidate){symbol->st_value, size, name, rank_of(symbol, name, version),
				   is_static ? list->unit : (struct source_unit){0}};
}

static void add_file(struct candidates *list, const struct elf_file *file)
{
	Elf_Data *versions = elf_getdata(elf_file_section(file, ".gnu.version", NULL), NULL);
	GElf_Shdr header;
	GElf_Sym symbol;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		Elf_Data *symbols = elf_getdata(section, NULL);
		list->unit = (struct source_unit){0};
		for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
			GElf_Versym version = 0;
			if (header.sh_type == SHT_DYNSYM)
				gelf_getversym(versions, i, &version);
			add_symbol(list, file, &symbol,
				   elf_strptr(file->elf, header.sh_link, symbol.st_name), version);
		}
	}
}

static int compare_numbers(uint64_t a, uint64_t b)
{
	return (a > b) - (a < b);
}

/* Sorts by address, and at one address puts the best name first. The rules choose the same name for
 * an exported function whether or not the file is stripped. */
static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	int order = compare_numbers(a->start, b->start);

	if (!order)
		order = compare_numbers(!a->size, !b->size);
	if (!order)
		order = compare_numbers(a->rank, b->rank);
	if (!order)
		order = compare_numbers(strspn(a->name, "_"), strspn(b->name, "_"));
	if (!order)
		order = compare_numbers(strcspn(a->name, "@"), strcspn(b->name, "@"));
	if (!order)
		order = strcmp(a->name, b->name);
	/* Where two ELF files list a function, the first entry with a known source file wins.
	 * Unknown is 0, which wraps round to sort last. */
	return order ? order : compare_numbers(a->unit.number - 1U, b->unit.number - 1U);
}

static int compare_aliases(const void *left, const void *right)
{
	const struct symbol_alias *a = left, *b = right;
	int order = compare_numbers(a->length, b->length);

	return order ? order : memcmp(a->name, b->name, a->length);
}

/* Only the names reserved to the C library are renamed. Other names at one address may be
 * different functions that compiled to the same code. */
static bool is_reserved(const char *name)
{
	return name[0] == '_' && !name_is_mangled(name);
}

static void add_alias(struct symbol_table *table, const char *name, const char *public_name)
{
	if (!is_reserved(name))
		return;
	table->aliases = memory_reserve(table->aliases, &table->alias_capacity,
					table->alias_count + 1, sizeof *table->aliases);
	table->aliases[table->alias_count++] =
		(struct symbol_alias){name, strcspn(name, "@"), public_name};
}

/* Adds the function that starts at list->items[first]. Returns where the next one starts. */
static size_t add_function(struct symbol_table *table, const struct candidates *list, size_t first,
			   const struct elf_file *own)
{
	const struct candidate *best = &list->items[first];
	uint64_t end =
		best->size ? best->start + best->size : elf_file_function_end(own, best->start);
	size_t next = first + 1;

	range_index_add(&table->functions, best->start, end, (uintptr_t)best->name);
	for (; next < list->count && list->items[next].start == best->start; next++) {
		const struct candidate *other = &list->items[next];

		if (other->size > best->size)
			range_index_add(&table->functions, other->start, other->start + other->size,
					(uintptr_t)other->name);
		else if (other->size == best->size && strcmp(other->name, best->name) != 0)
			add_alias(table, other->name, best->name);
	}
	return next;
}

void symbol_table_init(struct symbol_table *table, struct elf_file *const *files, size_t count)
{
	struct candidates list = {0};
	struct static_functions statics = {0};

	*table = (struct symbol_table){0};
	for (size_t i = 0; i < count; i++) {
		if (files[i])
			add_file(&list, files[i]);
	}
	if (list.count)
		qsort(list.items, list.count, sizeof *list.items, compare_candidates);
	for (size_t i = 0; i < list.count; i = add_function(table, &list, i, files[0]))
		if (list.unit_count)
			static_functions_add(&statics, list.items[i].start, list.items[i].name,
					     list.items[i].unit);
	free(list.items);
	static_functions_finish(&statics, &table->sources, &table->source_names);
	range_index_sort(&table->functions);
	if (table->alias_count)
		qsort(table->aliases, table->alias_count, sizeof *table->aliases, compare_aliases);
}

void symbol_table_fini(struct symbol_table *table)
{
	range_index_fini(&table->functions);
	range_index_fini(&table->sources);
	interner_fini(&table->source_names);
	free(table->aliases);
	*table = (struct symbol_table){0};
}

void symbol_table_name_jump_targets(struct symbol_table *table, const struct elf_file *file,
				    jump_decoder *jump_target)
{
	struct range_index *functions = &table->functions;
	struct range_index targets = {0};

	for (size_t i = 0; i < functions->count; i++) {
		uint64_t target = jump_target(file, &functions->items[i]);

		if (target && !range_index_find(functions, target))
			range_index_add(&targets, target, elf_file_function_end(file, target),
					functions->items[i].value);
	}
	range_index_sort(&targets);
	for (size_t i = 0; i < targets.count; i++) {
		const struct range *target = &targets.items[i];
		bool shared = (i > 0 && target[-1].start == target->start) ||
			      (i + 1 < targets.count && target[1].start == target->start);
		if (!shared)
			range_index_add(functions, target->start, target->end, target->value);
	}
	range_index_sort(functions);
	range_index_fini(&targets);
}

const char *symbol_table_public_name(const struct symbol_table *table, const char *name)
{
	if (!is_reserved(name))
		return name;

	struct symbol_alias key = {.name = name, .length = name_stem_length(name)};
	const struct symbol_alias *alias = NULL;
	if (table->alias_count)
		alias = bsearch(&key, table->aliases, table->alias_count, sizeof key,
				compare_aliases);
	if (alias)
		name = alias->public_name;
	return text_starts_with(name, INTERNAL_PREFIX) ? name + strlen(INTERNAL_PREFIX) : name;
}

const char *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
	const struct range *function = range_index_find(&table->functions, address);

	return function ? symbol_table_public_name(table, (const char *)function->value) : NULL;
}

const char *symbol_table_find_source(const struct symbol_table *table, uint64_t address)
{
	const struct range *function = range_index_find(&table->functions, address);
	const struct range *source =
		function ? range_index_find(&table->sources, function->start) : NULL;

	return source ? interner_key(&table->source_names, (uint32_t)source->value, NULL) : NULL;
}
