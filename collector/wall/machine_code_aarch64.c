#include "collector/wall/machine_code.h"

static uint32_t instruction_at(struct memory_view *code, uint64_t address)
{
	uint32_t instruction = 0;

	view_read(code, address, &instruction, sizeof instruction);
	return instruction;
}

/* The signed number in `count` bits of the instruction, from bit `low` up. */
static uint64_t signed_field(uint32_t instruction, unsigned low, unsigned count)
{
	uint64_t sign = UINT64_C(1) << (count - 1);

	return ((instruction >> low & (2 * sign - 1)) ^ sign) - sign;
}

enum branch_kind code_call_before(struct memory_view *code, uint64_t address, uint64_t *target)
{
	uint32_t instruction = address % 4 ? 0 : instruction_at(code, address - 4);

	*target = address - 4 + 4 * signed_field(instruction, 0, 26);
	if (instruction >> 26 == 0x25) /* bl */
		return BRANCH_DIRECT;
	return (instruction & 0xfefff000) == 0xd63f0000 ? BRANCH_INDIRECT : BRANCH_NONE; /* blr */
}

enum branch_kind code_jump_at(struct memory_view *code, uint64_t address, uint64_t *target)
{
	uint32_t instruction = instruction_at(code, address);

	*target = address + 4 * signed_field(instruction, 0, 26);
	if (instruction >> 26 == 0x05) /* b */
		return BRANCH_DIRECT;
	return (instruction & 0xfefff000) == 0xd61f0000 ? BRANCH_INDIRECT : BRANCH_NONE; /* br */
}

uint64_t code_past_stub(struct memory_view *code, uint64_t address)
{
	uint64_t at =
		instruction_at(code, address) == 0xd503245f ? address + 4 : address; /* bti c */
	uint32_t page = instruction_at(code, at);
	uint32_t load = instruction_at(code, at + 4);
	uint64_t target;

	/* adrp x16, page; ldr x17, [x16, offset] */
	if ((page & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return address;
	uint64_t pages = signed_field(page, 5, 19) << 2 | (page >> 29 & 3);
	uint64_t slot = (at & ~UINT64_C(4095)) + (pages << 12) + UINT64_C(8) * (load >> 10 & 4095);
	return view_copy(&target, slot, sizeof target) ? target : address;
}

static uint64_t immediate_of(uint32_t instruction)
{
	return (uint64_t)(instruction >> 10 & 4095) << (instruction >> 22 & 1 ? 12 : 0);
}

/* Whether the instruction changes sp by an amount that the code does not show: a mov or sub from
 * any register but sp and x29, an add or sub of a register, or an `and`. */
static bool moves_stack_freely(uint32_t instruction)
{
	unsigned source = instruction >> 5 & 31;

	return ((instruction & 0xbf80001f) == 0x9100001f && source != REGISTER_SP &&
		source != REGISTER_FP) ||
	       (instruction & 0xbfe0001f) == 0x8b20001f || (instruction & 0xff80001f) == 0x9200001f;
}

struct frame_shape code_frame_shape(struct memory_view *code, struct code_range function,
				    uint64_t pc, const struct cfi_row *row)
{
	struct frame_shape shape = {0};
	bool is_in_prologue = false;

	if (row->cfa_expression || function.size > LARGEST_FUNCTION_BYTES)
		return shape;
	for (uint64_t at = function.start; at < function.start + function.size; at += 4) {
		uint32_t instruction = instruction_at(code, at);

		if (moves_stack_freely(instruction))
			return (struct frame_shape){0};
		if (!shape.is_fixed && at < pc && (instruction & 0xff8003ff) == 0x910003fd) {
			shape.least_bytes = immediate_of(instruction); /* add x29, sp, bytes */
			shape.is_fixed = is_in_prologue = true;
		} else if (shape.is_fixed && (instruction & 0xff8003ff) == 0xd10003ff) {
			if (!is_in_prologue) /* sub sp, sp, bytes */
				return (struct frame_shape){0};
			shape.least_bytes += immediate_of(instruction);
		} else if ((instruction >> 26 & 7) == 5 && instruction >> 24 != 0xd5) {
			is_in_prologue = false; /* any branch */
		}
	}
	return shape;
}
