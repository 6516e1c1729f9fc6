#include "exporter/symbolize/worker/dwarf_package.h"
#include "exporter/base/memory.h"

#include <dwarf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum part {
	PART_INFO,
	PART_ABBREV,
	PART_LINE,
	PART_STR_OFFSETS,
	PART_RNGLISTS,
	PART_STR,
	PART_ADDR,
	PART_RANGES,
	PART_COUNT,
};

static const struct {
	const char *name;
	uint32_t column; /* its DW_SECT number in the index, or 0 */
} part_kinds[PART_COUNT] = {
	[PART_INFO] = {".debug_info.dwo", 1},
	[PART_ABBREV] = {".debug_abbrev.dwo", 3},
	[PART_LINE] = {".debug_line.dwo", 4},
	[PART_STR_OFFSETS] = {".debug_str_offsets.dwo", 6},
	[PART_RNGLISTS] = {".debug_rnglists.dwo", 8}, /* before DWARF 5, 8 meant macros */
	[PART_STR] = {".debug_str.dwo", 0},
	[PART_ADDR] = {".debug_addr.dwo", 0},
	[PART_RANGES] = {".debug_ranges.dwo", 0},
};

struct bytes {
	const uint8_t *start;
	size_t size;
};

/* Followed by a hash table of ids, one of row numbers, the columns' DW_SECT numbers, a row of
 * offsets for each unit, and a row of sizes for each. */
struct index_header {
	uint16_t version; /* 2 for DWARF 4, or 5 */
	uint16_t padding;
	uint32_t column_count;
	uint32_t unit_count;
	uint32_t slot_count;
};

/* An ELF file of nothing but headers. Its sections are pointed at their contents once it is open.
 */
struct header_only_elf {
	Elf64_Ehdr header;
	Elf64_Shdr sections[PART_COUNT + 2];
	char names[PART_COUNT * 24];
};

struct packaged_unit {
	struct header_only_elf file;
	Elf *elf;
	Dwarf *dwarf;
	Dwarf_Addr base; /* the skeleton's, which range lists count from */
	struct bytes range_lists;
};

static struct bytes section_bytes(struct elf_file *file, const char *name)
{
	Elf_Data *data = elf_file_decompressed(file, name);

	return data && data->d_buf ? (struct bytes){data->d_buf, data->d_size} : (struct bytes){0};
}

/* Empty if it is out of bounds. */
static struct bytes slice(struct bytes whole, uint64_t offset, uint64_t size)
{
	if (offset >= whole.size || size > whole.size - offset)
		return (struct bytes){0};
	return (struct bytes){whole.start + offset, size};
}

static struct bytes slice_from(struct bytes whole, uint64_t offset)
{
	return slice(whole, offset, whole.size - offset);
}

/* 0 if it is out of bounds. */
static uint64_t number_at(struct bytes bytes, uint64_t offset, size_t size)
{
	struct bytes field = slice(bytes, offset, size);
	uint64_t number = 0;

	if (field.start)
		memcpy(&number, field.start, size);
	return number;
}

/* The unit's row in the index, counted from 1. 0 if it has none. */
static uint32_t find_row(struct bytes index, uint64_t unit_id, struct index_header *header)
{
	if (index.size < sizeof *header)
		return 0;
	memcpy(header, index.start, sizeof *header);
	if ((header->version != 2 && header->version != 5) || header->slot_count > index.size ||
	    header->column_count > index.size || header->unit_count > index.size)
		return 0;

	uint64_t mask = header->slot_count - 1, step = (unit_id >> 32 & mask) | 1;
	uint64_t rows_off = sizeof *header + 8 * (uint64_t)header->slot_count;
	for (uint64_t slot = unit_id & mask, tried = 0; tried < header->slot_count;
	     tried++, slot = (slot + step) & mask) {
		uint32_t row = number_at(index, rows_off + 4 * slot, 4);

		if (!row || number_at(index, sizeof *header + 8 * slot, 8) == unit_id)
			return row <= header->unit_count ? row : 0;
	}
	return 0;
}

bool dwarf_package_has_unit(struct elf_file *file, uint64_t unit_id)
{
	struct index_header header;

	return find_row(section_bytes(file, ".debug_cu_index"), unit_id, &header) != 0;
}

static bool find_parts(struct elf_file *package, uint64_t unit_id, struct bytes parts[PART_COUNT])
{
	struct bytes index = section_bytes(package, ".debug_cu_index");
	struct index_header header;
	uint64_t row = find_row(index, unit_id, &header);

	if (!row)
		return false;

	uint64_t columns_off = sizeof header + 12 * (uint64_t)header.slot_count;
	uint64_t row_bytes = 4 * (uint64_t)header.column_count;
	for (uint64_t at = columns_off; at < columns_off + row_bytes; at += 4) {
		uint64_t column = number_at(index, at, 4);
		uint64_t offset = number_at(index, at + row * row_bytes, 4);
		uint64_t size = number_at(index, at + (header.unit_count + row) * row_bytes, 4);

		for (size_t part = 0; column && part < PART_COUNT; part++)
			if (part_kinds[part].column == column &&
			    (part != PART_RNGLISTS || header.version == 5))
				parts[part] = slice(section_bytes(package, part_kinds[part].name),
						    offset, size);
	}
	parts[PART_STR] = section_bytes(package, part_kinds[PART_STR].name);
	return true;
}

/* The value of whichever of the two attributes the entry has, or 0. */
static Dwarf_Word offset_of(Dwarf_Die *die, unsigned name, unsigned older_name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word offset = 0;

	if (dwarf_attr(die, name, &attribute) || dwarf_attr(die, older_name, &attribute))
		dwarf_formudata(&attribute, &offset);
	return offset;
}

static Elf *open_header_only_elf(struct header_only_elf *file, const struct bytes parts[PART_COUNT])
{
	size_t count = 2, name_off = 1;

	file->sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
					 .sh_offset = offsetof(struct header_only_elf, names),
					 .sh_size = sizeof file->names};
	for (size_t part = 0; part < PART_COUNT; part++) {
		if (!parts[part].size)
			continue;
		file->sections[count++] =
			(Elf64_Shdr){.sh_name = name_off, .sh_type = SHT_PROGBITS, .sh_size = 1};
		name_off += 1 + snprintf(file->names + name_off, sizeof file->names - name_off,
					 "%s", part_kinds[part].name);
	}
	file->header = (Elf64_Ehdr){
		.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			    EV_CURRENT},
		.e_type = ET_REL,
		.e_version = EV_CURRENT,
		.e_ehsize = sizeof file->header,
		.e_shoff = offsetof(struct header_only_elf, sections),
		.e_shentsize = sizeof *file->sections,
		.e_shnum = count,
		.e_shstrndx = 1,
	};

	Elf *elf = elf_memory((char *)file, sizeof *file);
	for (size_t part = 0, number = 2; part < PART_COUNT; part++) {
		Elf_Scn *section = parts[part].size ? elf_getscn(elf, number++) : NULL;
		/* Which of the two libdw asks for depends on its version. */
		Elf_Data *views[] = {elf_getdata(section, NULL), elf_rawdata(section, NULL)};

		for (size_t i = 0; i < 2 && views[i]; i++) {
			views[i]->d_buf = (void *)parts[part].start;
			views[i]->d_size = parts[part].size;
		}
	}
	return elf;
}

static bool find_root(Dwarf *dwarf, Dwarf_Die *root)
{
	uint8_t type;

	for (Dwarf_CU *unit = NULL;
	     dwarf_get_units(dwarf, unit, &unit, NULL, &type, root, NULL) == 0;)
		if (type != DW_UT_split_type && type != DW_UT_type)
			return true;
	return false;
}

struct packaged_unit *packaged_unit_new(struct elf_file *package, struct elf_file *program,
					Dwarf_Die *skeleton, Dwarf_Die *tree)
{
	struct bytes parts[PART_COUNT] = {0};
	Dwarf_Half version;
	uint64_t unit_id;
	Dwarf_Die root;

	if (dwarf_cu_info(skeleton->cu, &version, NULL, NULL, NULL, &unit_id, NULL, NULL) != 0 ||
	    !find_parts(package, unit_id, parts))
		return NULL;
	/* These sections stay in the program. libdw has no skeleton to give it this unit's offset
	 * in them, so we pass them from that offset on. */
	parts[PART_ADDR] = slice_from(section_bytes(program, ".debug_addr"),
				      offset_of(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base));
	if (version < 5)
		parts[PART_RANGES] =
			slice_from(section_bytes(program, ".debug_ranges"),
				   offset_of(skeleton, DW_AT_rnglists_base, DW_AT_GNU_ranges_base));

	struct packaged_unit *unit = memory_zeroed(1, sizeof *unit);
	unit->elf = open_header_only_elf(&unit->file, parts);
	unit->dwarf = unit->elf ? dwarf_begin_elf(unit->elf, DWARF_C_READ, NULL) : NULL;
	unit->range_lists = parts[PART_RNGLISTS];
	if (dwarf_lowpc(skeleton, &unit->base) != 0)
		unit->base = 0;
	if (!unit->dwarf || !find_root(unit->dwarf, &root)) {
		packaged_unit_free(unit);
		return NULL;
	}
	*tree = root;
	return unit;
}

void packaged_unit_free(struct packaged_unit *unit)
{
	if (!unit)
		return;
	dwarf_end(unit->dwarf);
	elf_end(unit->elf);
	free(unit);
}

/* Where the DWARF 5 list of an entry starts. 0 if it has none. */
static uint64_t find_range_list(const struct packaged_unit *unit, Dwarf_Attribute *ranges)
{
	bool is_wide = number_at(unit->range_lists, 0, 4) == UINT32_MAX;
	uint64_t header_bytes = is_wide ? 20 : 12, offset_bytes = is_wide ? 8 : 4;
	Dwarf_Word value;

	if (dwarf_formudata(ranges, &value) != 0)
		return 0;
	if (dwarf_whatform(ranges) != DW_FORM_rnglistx)
		return value;
	return header_bytes +
	       number_at(unit->range_lists, header_bytes + value * offset_bytes, offset_bytes);
}

ptrdiff_t packaged_unit_ranges(const struct packaged_unit *unit, Dwarf_Die *die, ptrdiff_t at,
			       Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end)
{
	Dwarf_Attribute ranges;

	if (!unit || at != 0 || !dwarf_attr(die, DW_AT_ranges, &ranges))
		return dwarf_ranges(die, at, base, start, end);
	/* libdw uses our base address only when it resumes a list, so we make it resume at the
	 * list's start. */
	if (unit->range_lists.size) {
		at = (ptrdiff_t)find_range_list(unit, &ranges);
		*base = unit->base;
		/* To libdw, 0 means "start" and 1 "finished", so neither is an offset. */
		return at > 1 ? dwarf_ranges(die, at, base, start, end) : -1;
	}
	/* A DWARF 4 list may start at offset 0, where libdw can't resume. So let it read the first
	 * range, and add the base address if the list has not set one. */
	at = dwarf_ranges(die, 0, base, start, end);
	if (at > 0 && *base == 0) {
		*base = unit->base;
		*start += *base;
		*end += *base;
	}
	return at;
}
