#include "exporter/symbolize/worker/stubs.h"

#include <string.h>

/* A range of machine code, and where it is loaded. */
struct code {
	const uint8_t *bytes;
	uint64_t address;
	uint64_t size;
};

static const uint8_t x86_landing_pad[] = {0xf3, 0x0f, 0x1e, 0xfa};

static void advance(struct code *code, uint64_t size)
{
	code->bytes += size;
	code->address += size;
	code->size -= size;
}

static bool skip(struct code *code, const uint8_t *expected, size_t size)
{
	if (code->size < size || memcmp(code->bytes, expected, size) != 0)
		return false;
	advance(code, size);
	return true;
}

static uint32_t word_at(const struct code *code, uint64_t offset)
{
	uint32_t word = 0;

	if (offset < code->size && code->size - offset >= sizeof word)
		memcpy(&word, code->bytes + offset, sizeof word);
	return word;
}

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
	uint64_t sign = UINT64_C(1) << (bits - 1);

	return (value ^ sign) - sign;
}

/* What the 32-bit displacement that ends an instruction points at. */
static uint64_t x86_target(const struct code *code)
{
	return code->size < 4 ? 0 : code->address + 4 + sign_extend(word_at(code, 0), 32);
}

static int machine_of(const struct elf_file *file)
{
	GElf_Ehdr header;

	return gelf_getehdr(file->elf, &header) ? header.e_machine : EM_NONE;
}

static void add_relocations(struct range_index *slots, const struct elf_file *file,
			    Elf_Scn *section, size_t symbols_index,
			    const struct symbol_table *table)
{
	Elf_Scn *symbols_section = elf_getscn(file->elf, symbols_index);
	Elf_Data *relocations = elf_getdata(section, NULL);
	Elf_Data *symbols = elf_getdata(symbols_section, NULL);
	GElf_Shdr symbols_header = {0};
	GElf_Rela relocation;
	GElf_Sym symbol;

	gelf_getshdr(symbols_section, &symbols_header);
	for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
		const char *name = NULL;

		switch (GELF_R_TYPE(relocation.r_info)) {
		case R_X86_64_JUMP_SLOT:
		case R_X86_64_GLOB_DAT:
		case R_AARCH64_JUMP_SLOT:
		case R_AARCH64_GLOB_DAT:
			if (gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol))
				name = elf_strptr(file->elf, symbols_header.sh_link,
						  symbol.st_name);
			break;
		case R_X86_64_IRELATIVE:
		case R_AARCH64_IRELATIVE:
			name = symbol_table_find(table, relocation.r_addend);
			break;
		default:
			break;
		}
		if (name && name[0])
			range_index_add(slots, relocation.r_offset, relocation.r_offset + 1,
					(uintptr_t)name);
	}
}

static void add_stub(struct range_index *stubs, const struct range_index *slots, uint64_t slot,
		     uint64_t start, uint64_t end)
{
	const struct range *callee = range_index_find(slots, slot);

	if (callee)
		range_index_add(stubs, start, end, callee->value);
}

/* An entry is [endbr64] [mov $index, %r11d] [bnd] jmp *slot(%rip), padded to 8 or 16 bytes. */
static void add_x86_stubs(struct range_index *stubs, const struct range_index *slots,
			  struct code plt)
{
	enum {
		STEP_BYTES = 8,
		PUSH = 0x68,
	};

	while (plt.size >= STEP_BYTES) {
		struct code entry = plt;
		uint64_t size = STEP_BYTES;

		skip(&entry, x86_landing_pad, sizeof x86_landing_pad);
		if (entry.size >= 6 && skip(&entry, (const uint8_t[]){0x41, 0xbb}, 2))
			advance(&entry, 4);
		skip(&entry, (const uint8_t[]){0xf2}, 1);
		if (skip(&entry, (const uint8_t[]){0xff, 0x25}, 2)) {
			bool lazy = entry.size > 4 && entry.bytes[4] == PUSH;
			if (lazy || entry.address + 4 - plt.address > STEP_BYTES)
				size = plt.size < 2 * STEP_BYTES ? plt.size : 2 * STEP_BYTES;
			add_stub(stubs, slots, x86_target(&entry), plt.address, plt.address + size);
		}
		advance(&plt, size);
	}
}

/* An entry is [bti c] adrp x16, page; ldr x17, [x16, offset]; add; [autia1716] br x17. */
static void add_arm64_stubs(struct range_index *stubs, const struct range_index *slots,
			    struct code plt)
{
	const uint32_t landing_pad = 0xd503245f, branch = 0xd61f0220;

	for (uint64_t at = 0; at + 16 <= plt.size; at += 4) {
		uint32_t adrp = word_at(&plt, at), load = word_at(&plt, at + 4);
		if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
			continue;

		uint64_t address = plt.address + at;
		uint64_t pages = sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
		uint64_t slot = ((address >> 12) + pages) * 4096 + (load >> 10 & 0xfff) * 8;
		add_stub(stubs, slots, slot,
			 address - (word_at(&plt, at - 4) == landing_pad ? 4 : 0),
			 address + (word_at(&plt, at + 12) == branch ? 16 : 20));
	}
}

void stubs_index_plt(struct range_index *stubs, const struct elf_file *file,
		     const struct symbol_table *symbols)
{
	static const char *const sections[] = {".plt", ".plt.sec", ".plt.got", ".iplt"};
	struct range_index slots = {0};
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA &&
		    (header.sh_flags & SHF_ALLOC))
			add_relocations(&slots, file, section, header.sh_link, symbols);
	}
	range_index_sort(&slots);

	for (size_t i = 0; i < sizeof sections / sizeof *sections; i++) {
		if (!elf_file_section(file, sections[i], &header))
			continue;
		struct code plt = {elf_file_bytes_at(file, header.sh_addr, header.sh_size),
				   header.sh_addr, header.sh_size};
		if (plt.bytes && machine_of(file) == EM_X86_64)
			add_x86_stubs(stubs, &slots, plt);
		else if (plt.bytes && machine_of(file) == EM_AARCH64)
			add_arm64_stubs(stubs, &slots, plt);
	}
	range_index_sort(stubs);
	range_index_fini(&slots);
}

uint64_t stubs_jump_target(const struct elf_file *file, const struct range *function)
{
	uint64_t size = function->end - function->start;
	struct code code = {elf_file_bytes_at(file, function->start, size), function->start, size};

	if (!code.bytes || machine_of(file) != EM_X86_64)
		return 0;
	skip(&code, x86_landing_pad, sizeof x86_landing_pad);
	if (skip(&code, (const uint8_t[]){0xeb}, 1))
		return code.size ? code.address + 1 + sign_extend(code.bytes[0], 8) : 0;
	return skip(&code, (const uint8_t[]){0xe9}, 1) ? x86_target(&code) : 0;
}

uint64_t stubs_find_signal_trampoline(const struct elf_file *file, uint64_t address)
{
	/* Each puts the number of rt_sigreturn in its register, and calls the kernel. */
	static const struct {
		int machine;
		uint8_t size;
		uint8_t bytes[9];
	} forms[] = {
		{EM_X86_64, 9, {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05}},
		{EM_X86_64, 7, {0xb8, 0x0f, 0, 0, 0, 0x0f, 0x05}},
		{EM_AARCH64, 8, {0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4}},
	};

	for (size_t i = 0; file && i < sizeof forms / sizeof *forms; i++) {
		for (size_t back = 0; forms[i].machine == machine_of(file) && back <= forms[i].size;
		     back++) {
			uint64_t start = address + 1 - back;
			const uint8_t *code = elf_file_bytes_at(file, start, forms[i].size);

			if (code && memcmp(code, forms[i].bytes, forms[i].size) == 0)
				return start;
		}
	}
	return 0;
}
