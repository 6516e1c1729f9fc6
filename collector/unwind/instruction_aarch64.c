#include "collector/base/arch.h"
#include "collector/unwind/instruction.h"

static uint32_t field(uint32_t word, unsigned lowest, unsigned bits)
{
	return word >> lowest & ((1U << bits) - 1);
}

static int32_t signed_field(uint32_t word, unsigned lowest, unsigned bits)
{
	return (int32_t)(word << (32 - lowest - bits)) >> (32 - bits);
}

static void go_to(struct instruction *out, enum instruction_flow flow, uint64_t pc, int32_t words)
{
	out->flow = flow;
	out->target = pc + (uint64_t)((int64_t)words * 4);
}

static void decode_flow(uint32_t word, uint64_t pc, struct instruction *out)
{
	if ((word & 0x7c000000) == 0x14000000) /* b, bl */
		go_to(out, word >> 31 ? FLOW_CALL : FLOW_JUMP, pc, signed_field(word, 0, 26));
	else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000)
		go_to(out, FLOW_BRANCH, pc, signed_field(word, 5, 19)); /* b.cond, cbz, cbnz */
	else if ((word & 0x7e000000) == 0x36000000)                     /* tbz, tbnz */
		go_to(out, FLOW_BRANCH, pc, signed_field(word, 5, 14));
	else if ((word & 0xfeff0000) == 0xd63f0000) /* blr */
		out->flow = FLOW_CALL;
	/* ret, signed or not; br x16 and br x17, which are kept for tail calls */
	else if ((word & 0xffff0000) == 0xd65f0000 || (word & 0xffffffdf) == 0xd61f0200)
		out->flow = FLOW_RETURN;
	else if ((word & 0xfeff0000) == 0xd61f0000) /* br */
		out->flow = FLOW_COMPUTED;
	else if ((word & 0xffe0001f) == 0xd4200000 || word >> 16 == 0) /* brk, udf */
		out->flow = FLOW_TRAP;
}

static void note_access(struct instruction *out, uint32_t number, int32_t offset)
{
	if (number == REGISTER_FP)
		out->fp = (struct stack_access){true, offset};
	if (number == REGISTER_RETURN)
		out->return_address = (struct stack_access){true, offset};
}

/* Applies post-indexing (mode 1) or pre-indexing (mode 3), which single and pair accesses encode
 * alike. Returns the access's offset from the stack pointer. */
static int32_t index_by(struct instruction *out, uint32_t mode, int32_t amount)
{
	if (mode == 1)
		out->sp_after = amount;
	else if (mode == 3)
		out->sp_before = amount;
	else
		return amount;
	return 0;
}

static void decode_stack_access(uint32_t word, struct instruction *out)
{
	bool is_vector = field(word, 26, 1);
	uint32_t size = field(word, 30, 2);

	out->stores = !field(word, 22, 1);
	if ((word & 0x3a000000) == 0x28000000) { /* ldp, stp */
		int32_t unit = 4 << (is_vector ? size : size >> 1);
		int32_t offset =
			index_by(out, field(word, 23, 2), signed_field(word, 15, 7) * unit);

		if (!is_vector && size == 2) {
			note_access(out, field(word, 0, 5), offset);
			note_access(out, field(word, 10, 5), offset + 8);
		}
	} else if ((word & 0x3b200000) == 0x38000000) { /* ldr, str, by a signed offset */
		int32_t offset = index_by(out, field(word, 10, 2), signed_field(word, 12, 9));

		if (!is_vector && size == 3)
			note_access(out, field(word, 0, 5), offset);
	} else if ((word & 0xff800000) == 0xf9000000) { /* the same, by a scaled one */
		note_access(out, field(word, 0, 5), (int32_t)field(word, 10, 12) * 8);
	}
}

static void decode_arithmetic(uint32_t word, struct instruction *out)
{
	uint32_t to = field(word, 0, 5);
	uint32_t from = field(word, 5, 5);

	if ((word & 0xbf800000) == 0x91000000) { /* add, sub and mov, with a constant */
		int32_t amount = (int32_t)(field(word, 10, 12) << 12 * field(word, 22, 1));

		if (field(word, 30, 1))
			amount = -amount;
		if (to == REGISTER_SP) {
			out->sp_source = from == REGISTER_SP   ? SP_KEPT
					 : from == REGISTER_FP ? SP_FROM_FP
							       : SP_LOST;
			out->sp_before = amount;
		} else if (to == REGISTER_FP && from == REGISTER_SP) {
			out->points_fp_at_stack = true;
			out->fp_from_sp = amount;
		}
	} else if (to == REGISTER_SP && /* add and sub with a register, and */
		   ((word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000)) {
		out->sp_source = SP_LOST;
	}
}

bool instruction_decode(struct memory_view *code, uint64_t pc, struct instruction *instruction)
{
	uint32_t word;

	if (!view_read(code, pc, &word, sizeof word))
		return false;
	*instruction = (struct instruction){.bytes = sizeof word};
	decode_flow(word, pc, instruction);
	decode_arithmetic(word, instruction);
	if (field(word, 5, 5) == REGISTER_SP)
		decode_stack_access(word, instruction);
	return true;
}
