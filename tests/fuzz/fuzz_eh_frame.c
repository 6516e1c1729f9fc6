/*
 * Fuzzes the handler's readers of unwind tables and ELF headers. The input is placed between two
 * inaccessible pages and read as a module, so a read past it must fail instead of faulting.
 */
#include "collector/unwind/module_image.h"
#include "collector/unwind/rule.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define GUARD_BYTES 65536
#define MODULE_BYTES 65536

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static uint8_t *module_end(void)
{
	static uint8_t *end;

	if (!end) {
		uint8_t *block = mmap(NULL, 2 * GUARD_BYTES + MODULE_BYTES, PROT_NONE,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (block == MAP_FAILED ||
		    mprotect(block + GUARD_BYTES, MODULE_BYTES, PROT_READ | PROT_WRITE) < 0)
			abort();
		end = block + GUARD_BYTES + MODULE_BYTES;
	}
	return end;
}

/* A valid .eh_frame_hdr, CIE and FDE, to which the input is appended as the FDE's instructions.
 * Random bytes would seldom get that far. The FDE covers the 64 KiB from the header on. */
static const uint8_t scaffold[] = {
	1,
	0x1b,
	0x03,
	0x3b,
	0,
	0,
	0,
	0,
	1,
	0,
	0,
	0, /* header: one entry */
	0,
	0,
	0,
	0,
	44,
	0,
	0,
	0, /* code at +0, FDE at +44 */
	20,
	0,
	0,
	0,
	0,
	0,
	0,
	0,
	1,
	'z',
	'R',
	0, /* CIE */
	1,
	0x78,
	REGISTER_RETURN,
	1,
	0x1b, /* alignments; pointers are relative */
	0x0c,
	REGISTER_SP,
	8,
	0x80 | REGISTER_RETURN,
	1,
	0,
	0,
	0,
	0,
	0,
	0,
	28,
	0,
	0,
	0, /* FDE: its length is filled in */
	0xcc,
	0xff,
	0xff,
	0xff,
	0,
	0,
	1,
	0,
	0,
};
#define SCAFFOLD_FDE_OFF 44

static void try_address(uintptr_t header, uintptr_t direct_end, uint64_t pc)
{
	static uint64_t stack_words[64];
	struct registers registers = {
		.pc = pc, .known = REGISTER_BIT(REGISTER_COUNT) - 2, .interrupted = pc % 2};
	struct memory_view code;
	struct memory_view stack;
	struct cfi_row row;
	union rule rule;

	for (unsigned number = 0; number < REGISTER_COUNT; number++)
		registers.value[number] = stack_words[number] =
			(uintptr_t)&stack_words[number + 16];
	view_init(&code, header, direct_end);
	view_init(&stack, (uintptr_t)stack_words, (uintptr_t)(stack_words + 64));

	bool has_row = rule_derive(&code, header, &registers, &rule, &row);
	if (rule.kind < RULE_SIMPLE || rule.kind > RULE_NONE ||
	    (rule.kind == RULE_COMPLEX && !has_row))
		abort();
	if (has_row && cfi_apply(&row, &code, &stack, &registers) == 0 &&
	    !(registers.known & REGISTER_BIT(REGISTER_SP)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size < 2 || size > MODULE_BYTES - sizeof scaffold)
		return 0;

	/* Bits of the first byte choose whether to add the scaffold, and whether memory is read
	 * directly or copied. The second byte chooses the address to unwind. */
	uint8_t *end = module_end();
	uint8_t *start = memcpy(end - (size - 2), data + 2, size - 2);
	if (data[0] & 1) {
		uint32_t fde_bytes = (uint32_t)(sizeof scaffold - SCAFFOLD_FDE_OFF - 4 + size - 2);

		start = memcpy(start - sizeof scaffold, scaffold, sizeof scaffold);
		memcpy(start + SCAFFOLD_FDE_OFF, &fde_bytes, sizeof fde_bytes);
		if (data[0] & 4 && size > 4) /* also damage one byte of the scaffold */
			start[data[2] % sizeof scaffold] = data[3];
	}

	uintptr_t direct_end = data[0] & 2 ? (uintptr_t)end : 0;
	struct module_image image;
	struct memory_view view;
	try_address((uintptr_t)start, direct_end, (uintptr_t)start + 1 + data[1]);
	view_init(&view, (uintptr_t)start, direct_end);
	if (module_image_read_at(&view, (uintptr_t)start, &image) &&
	    (image.start >= image.end || image.build_id_bytes > MODULE_BUILD_ID_BYTES))
		abort();
	return 0;
}
