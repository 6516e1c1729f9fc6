#include "collector/wall/machine_code.h"

#include <string.h>

#define LONGEST_CALL_BYTES 7
#define PROLOGUE_BYTES 160
#define PROBED_PAGE_BYTES 4096

static uint64_t signed_32(const uint8_t *bytes)
{
	int32_t value;

	memcpy(&value, bytes, sizeof value);
	return (uint64_t)(int64_t)value;
}

static enum branch_kind through_slot(uint64_t slot, uint64_t *target)
{
	return view_copy(target, slot, sizeof *target) ? BRANCH_DIRECT : BRANCH_NONE;
}

/* The length of an instruction that has one opcode byte, followed by the ModRM at `modrm`. */
static size_t operand_instruction_bytes(const uint8_t *modrm)
{
	unsigned mode = modrm[0] >> 6;
	bool has_sib = mode != 3 && (modrm[0] & 7) == 4;
	bool has_no_base = mode == 0 && (modrm[has_sib] & 7) == 5;

	return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || has_no_base ? 4 : 0);
}

enum branch_kind code_call_before(struct memory_view *code, uint64_t address, uint64_t *target)
{
	uint8_t bytes[LONGEST_CALL_BYTES + 1] = {0};
	const uint8_t *end = bytes + LONGEST_CALL_BYTES;
	uint8_t first;

	if (!view_read(code, address - LONGEST_CALL_BYTES, bytes, LONGEST_CALL_BYTES))
		return BRANCH_NONE;
	*target = address + signed_32(end - 4);
	if (end[-5] == 0xe8 && view_read(code, *target, &first, 1))
		return BRANCH_DIRECT;
	if (end[-6] == 0xff && end[-5] == 0x15) /* call *slot(%rip) */
		return through_slot(*target, target);
	for (size_t size = 2; size <= LONGEST_CALL_BYTES; size++) {
		const uint8_t *start = end - size;

		if (start[0] == 0xff && (start[1] >> 3 & 7) == 2 &&
		    operand_instruction_bytes(start + 1) == size)
			return BRANCH_INDIRECT;
	}
	return BRANCH_NONE;
}

enum branch_kind code_jump_at(struct memory_view *code, uint64_t address, uint64_t *target)
{
	uint8_t with_earlier[7];
	const uint8_t *bytes = with_earlier + 1;

	if (!view_read(code, address - 1, with_earlier, sizeof with_earlier))
		return BRANCH_NONE;
	if (bytes[0] == 0xe9)
		*target = address + 5 + signed_32(bytes + 1);
	else if (bytes[0] == 0x0f && (bytes[1] & 0xf0) == 0x80) /* conditional */
		*target = address + 6 + signed_32(bytes + 2);
	else if (bytes[0] == 0xeb)
		*target = address + 2 + (uint64_t)(int8_t)bytes[1];
	else if (bytes[0] == 0xff && bytes[1] == 0x25) /* jmp *slot(%rip) */
		return through_slot(address + 6 + signed_32(bytes + 2), target);
	else if (bytes[-1] == 0xff &&
		 bytes[1] < 0xe0) /* most likely the last bytes of a negative number */
		return BRANCH_NONE;
	else
		return bytes[0] == 0xff && (bytes[1] >> 3 & 7) == 4 ? BRANCH_INDIRECT : BRANCH_NONE;
	return BRANCH_DIRECT;
}

uint64_t code_past_stub(struct memory_view *code, uint64_t address)
{
	uint8_t bytes[11];
	uint64_t target;

	if (!view_read(code, address, bytes, sizeof bytes))
		return address;
	size_t at = memcmp(bytes, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0; /* endbr64 */
	at += bytes[at] == 0xf2;                                       /* bnd */
	if (bytes[at] == 0xff && code_jump_at(code, address + at, &target) == BRANCH_DIRECT)
		return target;
	return address;
}

/* By how much the instruction here lowers the stack pointer, if by a constant. */
static uint64_t reserved_by(const uint8_t *bytes)
{
	if (memcmp(bytes, "\x48\x83\xec", 3) == 0 && bytes[3] < 0x80)
		return bytes[3];
	if (memcmp(bytes, "\x48\x83\xc4\x80", 4) == 0) /* add $-128, %rsp */
		return 128;
	if (memcmp(bytes, "\x48\x81\xec", 3) == 0 && bytes[6] < 0x80)
		return signed_32(bytes + 3);
	return 0;
}

/* Whether the instruction here moves the stack pointer by an amount that the code does not show. */
static bool moves_stack_freely(const uint8_t *bytes)
{
	bool is_from_register = (bytes[0] & 0xfb) == 0x48 && (bytes[2] & 0xc7) == 0xc4;
	bool is_from_rbp = bytes[0] == 0x48 && bytes[2] == 0xec;

	if (is_from_register && (bytes[1] == 0x29 || (bytes[1] == 0x89 && !is_from_rbp)))
		return true;                                                      /* sub or mov */
	return bytes[0] == 0x48 && (bytes[1] & 0xfd) == 0x81 && bytes[2] == 0xe4; /* and */
}

/* The stack space that the prologue reserves: its first `sub`, plus those that follow while it
 * probes the stack a page at a time. A `sub` of 8 bytes is only alignment, and is not counted. */
static uint64_t reserved_by_prologue(struct memory_view *code, uint64_t start, uint64_t pc)
{
	uint64_t total = 0;
	uint8_t bytes[7];

	for (uint64_t at = start; at < pc && at < start + PROLOGUE_BYTES; at++) {
		uint64_t part = view_read(code, at, bytes, sizeof bytes) ? reserved_by(bytes) : 0;

		if (part == 0)
			continue;
		total += part == 8 ? 0 : part;
		if (part != PROBED_PAGE_BYTES)
			break;
	}
	return total;
}

struct frame_shape code_frame_shape(struct memory_view *code, struct code_range function,
				    uint64_t pc, const struct cfi_row *row)
{
	struct frame_shape shape = {0};
	uint8_t bytes[4];
	uint64_t at = function.start;

	if (row->cfa_expression)
		return shape;
	for (unsigned number = 0; number < REGISTER_COUNT; number++) {
		uint64_t below_fp = -row->operand[number] - row->cfa_offset;

		if (row->place[number] == CFI_AT_OFFSET && below_fp < PROLOGUE_BYTES &&
		    below_fp > shape.least_bytes)
			shape.least_bytes = below_fp;
	}
	if (function.size > LARGEST_FUNCTION_BYTES)
		return shape;
	/* Find `mov %rsp, %rbp`. The cold part of a split function has none. */
	for (; !view_read(code, at, bytes, 3) || memcmp(bytes, "\x48\x89\xe5", 3) != 0; at++)
		if (at >= pc)
			return shape;

	shape.least_bytes += reserved_by_prologue(code, at, pc);
	/* The size is not fixed if the function moves the stack pointer freely, or probes page by
	 * page in a loop, as hardened builds do for a large or varying size. */
	for (at = function.start; at + 3 <= function.start + function.size; at++)
		if (!view_read(code, at, bytes, 4) || moves_stack_freely(bytes) ||
		    memcmp(bytes, "\x4c\x39\xdc", 3) == 0) /* cmp %r11, %rsp */
			return shape;
	shape.is_fixed = true;
	return shape;
}
