#include "exporter/symbolize/worker/debug_info.h"

#include <dwarf.h>
#include <string.h>

/* libdw frees nothing until it is closed, so it is closed and opened again after this much. */
enum {
	MAX_READ_BYTES = 32 << 20
};

struct debug_info {
	struct elf_file *file;
	struct elf_file *shared_file;
	struct elf_file *package;
	uint64_t code_start;            /* ranges below this are of code that the linker dropped */
	struct range_index unit_ranges; /* values are offsets of the units' root entries */

	Dwarf *dwarf;
	Dwarf *shared;
	MAP(struct dwarf_unit) units; /* those that are loaded, by offset */
	size_t unit_bytes;
	struct dwarf_scopes scopes;
	struct dwarf_names names;
};

static void open_dwarf(struct debug_info *info)
{
	info->dwarf = dwarf_begin_elf(info->file->elf, DWARF_C_READ, NULL);
	if (info->dwarf && info->shared_file)
		info->shared = dwarf_begin_elf(info->shared_file->elf, DWARF_C_READ, NULL);
	if (info->shared)
		dwarf_setalt(info->dwarf, info->shared);
}

static void close_dwarf(struct debug_info *info)
{
	for (uint32_t id = 0; id < info->units.keys.count; id++)
		dwarf_unit_fini(&info->units.items[id]);
	map_fini(&info->units);
	info->unit_bytes = 0;
	dwarf_scopes_fini(&info->scopes);
	dwarf_names_clear(&info->names);
	dwarf_end(info->dwarf);
	dwarf_end(info->shared);
	info->dwarf = info->shared = NULL;
	elf_file_release_pages(info->file);
	elf_file_release_pages(info->shared_file);
	elf_file_release_pages(info->package);
}

static uint64_t find_code_start(const struct elf_file *file)
{
	uint64_t start = UINT64_MAX;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR) &&
		    header.sh_addr < start)
			start = header.sh_addr;
	}
	return start;
}

/* .debug_aranges lists the units that gcc made. clang leaves it out, so the ranges of its units are
 * read from each unit's root entry. */
static void index_units(struct debug_info *info)
{
	struct range_index listed = {0};
	Dwarf_Aranges *aranges;
	size_t count;

	if (dwarf_getaranges(info->dwarf, &aranges, &count) != 0)
		count = 0;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Addr start;
		Dwarf_Word size;
		Dwarf_Off offset;

		if (dwarf_getarangeinfo(dwarf_onearange(aranges, i), &start, &size, &offset) != 0 ||
		    start < info->code_start)
			continue;
		range_index_add(&info->unit_ranges, start, start + size, offset);
		range_index_add(&listed, offset, offset + 1, 0);
	}
	range_index_sort(&listed);

	Dwarf_Off next;
	size_t header_bytes;
	for (Dwarf_Off at = 0;
	     dwarf_nextcu(info->dwarf, at, &next, &header_bytes, NULL, NULL, NULL) == 0 &&
	     next > at;
	     at = next) {
		Dwarf_Off offset = at + header_bytes;
		Dwarf_Die root;

		if (!range_index_find(&listed, offset) && dwarf_offdie(info->dwarf, offset, &root))
			dwarf_index_ranges(&info->unit_ranges, NULL, &root, info->code_start,
					   offset);
	}
	range_index_sort(&info->unit_ranges);
	range_index_fini(&listed);
}

struct debug_info *debug_info_new(struct elf_file *file, struct elf_file *shared,
				  const struct symbol_table *symbols)
{
	struct debug_info *info =
		MEMORY_NEW(debug_info, file, shared, .code_start = find_code_start(file),
			   .names.symbols = symbols);

	elf_file_prepare_dwarf(file);
	if (shared)
		elf_file_prepare_dwarf(shared);
	open_dwarf(info);
	if (!info->dwarf) {
		debug_info_free(info);
		return NULL;
	}
	index_units(info);
	elf_file_release_pages(file);
	return info;
}

void debug_info_free(struct debug_info *info)
{
	if (!info)
		return;
	close_dwarf(info);
	range_index_fini(&info->unit_ranges);
	free(info);
}

bool debug_info_next_split_unit(struct debug_info *info, Dwarf_Off *cursor, uint64_t *unit_id)
{
	size_t header_bytes;
	Dwarf_Die root;
	uint8_t type;

	for (Dwarf_Off at = *cursor;
	     dwarf_nextcu(info->dwarf, at, cursor, &header_bytes, NULL, NULL, NULL) == 0 &&
	     *cursor > at;
	     at = *cursor) {
		if (dwarf_offdie(info->dwarf, at + header_bytes, &root) &&
		    dwarf_cu_info(root.cu, NULL, &type, NULL, NULL, unit_id, NULL, NULL) == 0 &&
		    type == DW_UT_skeleton)
			return true;
	}
	return false;
}

void debug_info_use_package(struct debug_info *info, struct elf_file *package)
{
	info->package = package;
}

/* 0 if no unit holds the address. */
static uint64_t unit_offset(const struct debug_info *info, uint64_t address)
{
	const struct range *range = range_index_find(&info->unit_ranges, address);

	return range ? range->value : 0;
}

static int compare_by_unit(const void *left, const void *right, void *info)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
	uint64_t unit_a = unit_offset(info, a), unit_b = unit_offset(info, b);

	return unit_a != unit_b ? (unit_a > unit_b) - (unit_a < unit_b) : (a > b) - (a < b);
}

void debug_info_sort(struct debug_info *info, uint64_t *addresses, size_t count)
{
	qsort_r(addresses, count, sizeof *addresses, compare_by_unit, info);
}

static struct dwarf_unit *find_unit(struct debug_info *info, uint64_t address)
{
	Dwarf_Off offset = unit_offset(info, address);
	struct dwarf_unit *unit = map_find(&info->units, &offset, sizeof offset);
	Dwarf_Die root;

	if (unit || !offset)
		return unit;

	/* Don't reopen because of a single huge unit: the next address may need it again. */
	if (info->unit_bytes + info->names.bytes > MAX_READ_BYTES && info->units.keys.count > 1) {
		close_dwarf(info);
		open_dwarf(info);
	}
	if (!dwarf_offdie(info->dwarf, offset, &root))
		return NULL;
	unit = map_at(&info->units, &offset, sizeof offset);
	dwarf_unit_init(unit, &root, info->code_start, info->file, info->package);
	info->unit_bytes += dwarf_unit_bytes(unit);
	return unit;
}

/* The file that declares the function, or NULL. dwarf_decl_file() won't do: it takes file 0 for
 * none, but in DWARF 5 that is the unit's own source file. */
static const char *declared_file(struct dwarf_unit *unit, Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;
	Dwarf_Half version;
	Dwarf_Files *files;
	Dwarf_Die root;

	if (dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_file, &attribute), &number) !=
		    0 ||
	    !dwarf_cu_die(attribute.cu, &root, &version, NULL, NULL, NULL, NULL, NULL) ||
	    (number == 0 && version < 5) ||
	    dwarf_getsrcfiles(attribute.cu == unit->tree.cu ? &unit->root : &root, &files, NULL) !=
		    0)
		return NULL;
	return dwarf_filesrc(files, number, NULL, NULL);
}

/* The line where the function starts. 0 if `file` is not the file that it starts in, as for code
 * that it includes. */
static uint32_t start_line_of(struct dwarf_unit *unit, Dwarf_Die *function, const char *file)
{
	const char *own_file = declared_file(unit, function);
	Dwarf_Attribute attribute;
	Dwarf_Word line;

	/* Compare base names only, since one unit may spell a file's folder in two ways. */
	if (file && own_file && strcmp(basename(file), basename(own_file)) != 0)
		return 0;
	if (dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_line, &attribute), &line) !=
	    0)
		return 0;
	return (uint32_t)line;
}

size_t debug_info_find(struct debug_info *info, uint64_t address,
		       const struct function_name *symbol, struct source_frame *frames)
{
	struct dwarf_unit *unit = find_unit(info, address);
	if (!unit)
		return 0;

	Dwarf_Attribute attribute;
	struct source_frame frame = {
		.folder = dwarf_formstring(dwarf_attr(&unit->root, DW_AT_comp_dir, &attribute)),
		.position = dwarf_unit_position(unit, address),
	};
	Dwarf_Die *function = dwarf_unit_find_function(unit, address);
	if (!function) {
		frame.name = symbol;
		frames[0] = frame;
		return symbol != NULL;
	}

	size_t count = 0;
	for (size_t at = dwarf_scopes_find(&info->scopes, unit, function, address);;) {
		struct dwarf_scope *scope = &info->scopes.items[at];
		bool outermost = at == 0;

		frame.name = outermost && symbol
				     ? symbol
				     : dwarf_names_find(&info->names, unit, &scope->die);
		frame.start_line = start_line_of(unit, &scope->die, frame.position.file);
		if (frame.name && (outermost || count < ANSWER_MAX_LINES - 1))
			frames[count++] = frame;
		if (outermost)
			return frame.name ? count : 0;
		frame.position = dwarf_unit_call_site(unit, &scope->die);
		at = scope->parent;
	}
}
