#include "collector/unwind/dwarf_cursor.h"
#include "collector/unwind/instruction.h"

#define MAX_INSTRUCTION_BYTES 15
#define RSP 4
#define RBP 5
#define REX_W 8
#define REX_R 4
#define REX_X 2
#define REX_B 1
#define NO_REGISTER 16
/* Opcodes are numbered with their map: 0x1xx follows 0f, 0x2xx 0f 38, and 0x3xx 0f 3a. */
#define MAP_SHIFT 8

/*
 * The operands that follow each opcode of the first two maps, one letter for each:
 * - `.` nothing; `b` a byte; `z` a constant of up to 4 bytes; `v` one of up to 8; `o` an address
 * - `m` a ModRM; `B` a ModRM and a byte; `Z` a ModRM and a constant
 * - `t` a ModRM, and a constant if the instruction is `test`
 * - `p` the byte is a prefix; `x` unknown
 */
static const char operands[2 << MAP_SHIFT] = "mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxx"
					     "mmmmbzpxmmmmbzpxmmmmbzpxmmmmbzpx"
					     "pppppppppppppppp................"
					     "xxxmppppzZbB....bbbbbbbbbbbbbbbb"
					     "BZxBmmmmmmmmmmmm..........x....."
					     "oooo....bz......bbbbbbbbvvvvvvvv"
					     "BBx.xxBZx.xx.bxxmmmmxxx.mmmmmmmm"
					     "bbbbbbbbzzxb....pxpp..tt......mm"
					     "mmmmx.....x.xmxxmmmmmmmmmmmmmmmm"
					     "mmmmxxxxmmmmmmmm......x.xxxxxxxx"
					     "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm"
					     "mmmmmmmmmmmmmmmmBBBBmmm.xxxxmmmm"
					     "zzzzzzzzzzzzzzzzmmmmmmmmmmmmmmmm"
					     "xx.mBmxxxxxmBmmmmmmmmmmmmmBmmmmm"
					     "mmBmBBBm........mmmmmmmmmmmmmmmm"
					     "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmx";

struct fields {
	unsigned opcode;
	uint8_t rex;
	bool is_16_bit;
	uint8_t reg;    /* the ModRM's register, or the rest of the opcode */
	uint8_t direct; /* the ModRM's other operand, when that is a register */
	uint8_t base;   /* that operand's base register, when it is in memory */
	bool is_indexed;
	int32_t displacement;
	int32_t constant;
};

static uint8_t take_byte(struct dwarf_cursor *cursor)
{
	return (uint8_t)cursor_unsigned(cursor, 1);
}

static int32_t take_number(struct dwarf_cursor *cursor, size_t bytes)
{
	uint64_t number = bytes ? cursor_unsigned(cursor, bytes) : 0;

	return bytes == 1 ? (int8_t)number : (int32_t)number;
}

static void take_opcode(struct dwarf_cursor *cursor, struct fields *fields)
{
	unsigned byte;
	unsigned map = 0;

	while (operands[byte = take_byte(cursor)] == 'p') {
		fields->is_16_bit |= byte == 0x66;
		fields->rex = byte >> 4 == 4 ? byte & 15 : 0;
	}
	if (byte == 0x0f) {
		byte = take_byte(cursor);
		map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
		if (map > 1)
			byte = take_byte(cursor);
	} else if (byte == 0xc4 || byte == 0xc5) { /* VEX */
		map = byte == 0xc4 ? take_byte(cursor) & 3 : 1;
		take_byte(cursor);
		byte = take_byte(cursor);
	}
	fields->opcode = map << MAP_SHIFT | byte;
}

static void take_modrm(struct dwarf_cursor *cursor, struct fields *fields)
{
	uint8_t modrm = take_byte(cursor);
	uint8_t mode = modrm >> 6;
	uint8_t low = modrm & 7;
	uint8_t high = fields->rex & REX_B ? 8 : 0;

	fields->reg = (modrm >> 3 & 7) | (fields->rex & REX_R ? 8 : 0);
	if (mode == 3) {
		fields->direct = low | high;
		return;
	}
	if (low == RSP) {
		uint8_t sib = take_byte(cursor);

		fields->is_indexed = (sib >> 3 & 7) != RSP || fields->rex & REX_X;
		low = sib & 7;
	}
	bool has_base = mode != 0 || low != RBP;
	fields->base = has_base ? low | high : NO_REGISTER;
	fields->displacement = take_number(cursor, mode == 1 ? 1 : mode == 2 || !has_base ? 4 : 0);
}

static bool take_fields(struct dwarf_cursor *cursor, struct fields *fields)
{
	*fields = (struct fields){.direct = NO_REGISTER, .base = NO_REGISTER};
	take_opcode(cursor, fields);

	unsigned map = fields->opcode >> MAP_SHIFT;
	int form = map == 3 ? 'B' : map == 2 ? 'm' : operands[fields->opcode];
	bool is_wide = fields->rex & REX_W;
	size_t full_bytes = fields->is_16_bit && !is_wide ? 2 : 4;

	if (form == 'm' || form == 'B' || form == 'Z' || form == 't')
		take_modrm(cursor, fields);
	if (form == 't' && fields->reg % 8 < 2)
		form = fields->opcode & 1 ? 'z' : 'b';
	if (form == 'b' || form == 'B')
		fields->constant = take_number(cursor, 1);
	else if (form == 'o' || (form == 'v' && is_wide))
		take_number(cursor, 8);
	else if (form == 'z' || form == 'Z' || form == 'v')
		fields->constant = take_number(cursor, full_bytes);
	return form != 'x' && !cursor->failed;
}

static enum instruction_flow flow_of(const struct fields *fields)
{
	unsigned opcode = fields->opcode;

	if (opcode >> 4 == 0x7 || opcode >> 4 == 0x18 || opcode >> 2 == 0xe0 >> 2)
		return FLOW_BRANCH;
	if (opcode == 0xe9 || opcode == 0xeb)
		return FLOW_JUMP;
	if (opcode == 0xe8 || (opcode == 0xff && fields->reg == 2))
		return FLOW_CALL;
	/* A jump through a single pointer is a tail call, never a switch. */
	if (opcode == 0xff && fields->reg == 4)
		return fields->direct == NO_REGISTER && !fields->is_indexed ? FLOW_RETURN
									    : FLOW_COMPUTED;
	if (opcode == 0xc3)
		return FLOW_RETURN;
	return opcode == 0xcc || opcode == 0xf4 || opcode == 0x10b ? FLOW_TRAP : FLOW_NEXT;
}

static void decode_push_or_pop(const struct fields *fields, struct instruction *out)
{
	unsigned opcode = fields->opcode;
	bool names_rbp = opcode >> 4 == 5 && opcode % 8 == RBP && !(fields->rex & REX_B);

	out->fp.happens = names_rbp || opcode == 0xc9;
	if (opcode == 0xc9) /* leave */
		out->sp_source = SP_FROM_FP;
	out->stores = opcode >> 3 == 0x50 >> 3 || opcode == 0x68 || opcode == 0x6a ||
		      opcode == 0x9c || (opcode == 0xff && fields->reg == 6);
	if (out->stores)
		out->sp_before = -8;
	else if (opcode >> 3 == 0x58 >> 3 || opcode == 0x8f || opcode == 0x9d || opcode == 0xc9)
		out->sp_after = 8;
}

/* to = from + amount */
static void decode_sum(unsigned to, unsigned from, int32_t amount, struct instruction *out)
{
	if (to == RSP) {
		out->sp_source = from == RSP ? SP_KEPT : from == RBP ? SP_FROM_FP : SP_LOST;
		out->sp_before = amount;
	} else if (to == RBP && from == RSP) {
		out->points_fp_at_stack = true;
		out->fp_from_sp = amount;
	}
}

static void decode_arithmetic(const struct fields *fields, struct instruction *out)
{
	switch (fields->opcode) {
	case 0x81: /* with a constant: add, or, adc, sbb, and, sub, xor, cmp */
	case 0x83:
		if (fields->reg == 0)
			decode_sum(fields->direct, fields->direct, fields->constant, out);
		else if (fields->reg == 5)
			decode_sum(fields->direct, fields->direct,
				   (int32_t) - (int64_t)fields->constant, out);
		else if (fields->reg != 7)
			decode_sum(fields->direct, NO_REGISTER, 0, out);
		break;
	case 0x89: /* mov */
		decode_sum(fields->direct, fields->reg, 0, out);
		break;
	case 0x8b:
		decode_sum(fields->reg, fields->direct, 0, out);
		break;
	case 0x8d: /* lea */
		decode_sum(fields->reg, fields->is_indexed ? NO_REGISTER : fields->base,
			   fields->displacement, out);
		break;
	case 0x01: /* add, and, sub, with a register */
	case 0x21:
	case 0x29:
		decode_sum(fields->direct, NO_REGISTER, 0, out);
		break;
	case 0x03:
	case 0x23:
	case 0x2b:
		decode_sum(fields->reg, NO_REGISTER, 0, out);
		break;
	default:
		break;
	}
}

bool instruction_decode(struct memory_view *code, uint64_t pc, struct instruction *instruction)
{
	struct dwarf_cursor cursor = {code, pc, pc + MAX_INSTRUCTION_BYTES, false};
	struct fields fields;

	if (!take_fields(&cursor, &fields))
		return false;
	*instruction = (struct instruction){
		.flow = flow_of(&fields),
		.target = fields.opcode == 0xff ? 0 : cursor.at + (uint64_t)fields.constant,
		.bytes = (uint8_t)(cursor.at - pc),
	};
	if (instruction->flow == FLOW_RETURN || instruction->flow == FLOW_COMPUTED) {
		instruction->return_address.happens = true;
		instruction->sp_after = 8;
		return true;
	}
	decode_push_or_pop(&fields, instruction);
	if (fields.rex & REX_W)
		decode_arithmetic(&fields, instruction);
	return true;
}
