#include "collector/unwind/cfi.h"
#include "collector/unwind/dwarf_expression.h"

#include <errno.h>

/* For DW_CFA_remember_state. Compilers nest it only one deep. */
#define MAX_REMEMBERED_ROWS 4

/* DWARF 5, section 7.24. The last three carry an operand in their low six bits. */
enum cfa_opcode {
	CFA_NOP = 0x00,
	CFA_SET_LOC,
	CFA_ADVANCE_LOC1,
	CFA_ADVANCE_LOC2,
	CFA_ADVANCE_LOC4,
	CFA_OFFSET_EXTENDED,
	CFA_RESTORE_EXTENDED,
	CFA_UNDEFINED,
	CFA_SAME_VALUE,
	CFA_REGISTER,
	CFA_REMEMBER_STATE,
	CFA_RESTORE_STATE,
	CFA_DEF_CFA,
	CFA_DEF_CFA_REGISTER,
	CFA_DEF_CFA_OFFSET,
	CFA_DEF_CFA_EXPRESSION,
	CFA_EXPRESSION,
	CFA_OFFSET_EXTENDED_SF,
	CFA_DEF_CFA_SF,
	CFA_DEF_CFA_OFFSET_SF,
	CFA_VAL_OFFSET,
	CFA_VAL_OFFSET_SF,
	CFA_VAL_EXPRESSION,
	CFA_NEGATE_RA_STATE = 0x2d,
	CFA_GNU_ARGS_SIZE,
	CFA_GNU_NEGATIVE_OFFSET_EXTENDED,
	CFA_ADVANCE_LOC = 0x40,
	CFA_OFFSET = 0x80,
	CFA_RESTORE = 0xc0,
};

struct machine {
	const struct frame_description *description;
	struct dwarf_cursor program;
	uint64_t location;
	struct cfi_row *row;
	struct cfi_row initial;
	size_t remembered_count;
	struct cfi_row remembered[MAX_REMEMBERED_ROWS];
};

static void set_place(struct machine *machine, uint64_t number, enum cfi_place place,
		      uint64_t operand)
{
	if (number >= REGISTER_COUNT)
		return; /* a vector register */
	machine->row->place[number] = (uint8_t)place;
	machine->row->operand[number] = operand;
}

static void restore_place(struct machine *machine, uint64_t number)
{
	if (number < REGISTER_COUNT)
		set_place(machine, number, machine->initial.place[number],
			  machine->initial.operand[number]);
}

/* Offsets are unsigned throughout, so that bad input wraps instead of overflowing. */
static uint64_t read_offset(struct machine *machine, bool is_signed)
{
	uint64_t factored = is_signed ? (uint64_t)cursor_sleb(&machine->program)
				      : cursor_uleb(&machine->program);

	return factored * (uint64_t)machine->description->data_alignment;
}

static uintptr_t skip_expression(struct dwarf_cursor *program)
{
	uintptr_t expression = program->at;

	cursor_skip(program, cursor_uleb(program));
	return expression;
}

/* Runs an instruction whose first operand is a register number. */
static bool run_register_instruction(struct machine *machine, uint8_t opcode)
{
	struct dwarf_cursor *program = &machine->program;
	uint64_t number = cursor_uleb(program);

	switch (opcode) {
	case CFA_OFFSET_EXTENDED:
	case CFA_OFFSET_EXTENDED_SF:
		set_place(machine, number, CFI_AT_OFFSET,
			  read_offset(machine, opcode == CFA_OFFSET_EXTENDED_SF));
		return true;
	case CFA_GNU_NEGATIVE_OFFSET_EXTENDED:
		set_place(machine, number, CFI_AT_OFFSET, -read_offset(machine, false));
		return true;
	case CFA_VAL_OFFSET:
	case CFA_VAL_OFFSET_SF:
		set_place(machine, number, CFI_IS_OFFSET,
			  read_offset(machine, opcode == CFA_VAL_OFFSET_SF));
		return true;
	case CFA_RESTORE_EXTENDED:
		restore_place(machine, number);
		return true;
	case CFA_UNDEFINED:
		set_place(machine, number, CFI_UNDEFINED, 0);
		return true;
	case CFA_SAME_VALUE:
		set_place(machine, number, CFI_UNCHANGED, 0);
		return true;
	case CFA_REGISTER:
		set_place(machine, number, CFI_IN_REGISTER, cursor_uleb(program));
		return true;
	case CFA_EXPRESSION:
		set_place(machine, number, CFI_AT_EXPRESSION, skip_expression(program));
		return true;
	case CFA_VAL_EXPRESSION:
		set_place(machine, number, CFI_IS_EXPRESSION, skip_expression(program));
		return true;
	case CFA_DEF_CFA:
		machine->row->cfa_offset = cursor_uleb(program);
		break;
	case CFA_DEF_CFA_SF:
		machine->row->cfa_offset = read_offset(machine, true);
		break;
	case CFA_DEF_CFA_REGISTER:
		break;
	default:
		return false;
	}
	machine->row->cfa_register = number;
	machine->row->cfa_expression = 0;
	return true;
}

static bool run_instruction(struct machine *machine, uint8_t opcode)
{
	struct dwarf_cursor *program = &machine->program;
	uint64_t code_alignment = machine->description->code_alignment;
	uint8_t operand = opcode & 0x3f;

	switch (opcode & 0xc0 ? opcode & 0xc0 : opcode) {
	case CFA_NOP:
	case CFA_NEGATE_RA_STATE: /* we strip the signature from every return address anyway */
		return true;
	case CFA_ADVANCE_LOC:
		machine->location += operand * code_alignment;
		return true;
	case CFA_ADVANCE_LOC1:
	case CFA_ADVANCE_LOC2:
	case CFA_ADVANCE_LOC4:
		machine->location += cursor_unsigned(program, 1U << (opcode - CFA_ADVANCE_LOC1)) *
				     code_alignment;
		return true;
	case CFA_SET_LOC:
		machine->location = cursor_pointer(program, machine->description->pointer_encoding);
		return true;
	case CFA_OFFSET:
		set_place(machine, operand, CFI_AT_OFFSET, read_offset(machine, false));
		return true;
	case CFA_RESTORE:
		restore_place(machine, operand);
		return true;
	case CFA_REMEMBER_STATE:
		if (machine->remembered_count == MAX_REMEMBERED_ROWS)
			return false;
		machine->remembered[machine->remembered_count++] = *machine->row;
		return true;
	case CFA_RESTORE_STATE:
		if (machine->remembered_count == 0)
			return false;
		*machine->row = machine->remembered[--machine->remembered_count];
		return true;
	case CFA_DEF_CFA_OFFSET:
		machine->row->cfa_offset = cursor_uleb(program);
		return true;
	case CFA_DEF_CFA_OFFSET_SF:
		machine->row->cfa_offset = read_offset(machine, true);
		return true;
	case CFA_DEF_CFA_EXPRESSION:
		machine->row->cfa_expression = skip_expression(program);
		return true;
	case CFA_GNU_ARGS_SIZE:
		cursor_uleb(program);
		return true;
	default:
		return run_register_instruction(machine, opcode);
	}
}

static bool run_program(struct machine *machine, struct dwarf_cursor program, uint64_t address)
{
	machine->program = program;
	while (cursor_has_more(&machine->program) && machine->location <= address)
		if (!run_instruction(machine, (uint8_t)cursor_unsigned(&machine->program, 1)))
			return false;
	return !machine->program.failed;
}

bool cfi_row_at(const struct frame_description *description, uint64_t address, struct cfi_row *row)
{
	struct machine machine;

	*row = (struct cfi_row){.cfa_register = REGISTER_COUNT};
	machine.description = description;
	machine.location = description->code_start;
	machine.row = row;
	machine.initial = *row;
	machine.remembered_count = 0;
	if (description->return_register != REGISTER_RETURN ||
	    !run_program(&machine, description->common_program, address))
		return false;
	machine.initial = *row;
	return run_program(&machine, description->program, address);
}

static int recover_register(const struct cfi_row *row, unsigned number, uint64_t cfa,
			    const struct expression_inputs *inputs, uint64_t *value)
{
	uint64_t operand = row->operand[number];
	int result = 0;

	switch (row->place[number]) {
	case CFI_UNCHANGED:
		return registers_get(inputs->registers, number, value);
	case CFI_IN_REGISTER:
		return registers_get(inputs->registers, operand, value);
	case CFI_IS_OFFSET:
		*value = cfa + operand;
		return 0;
	case CFI_IS_EXPRESSION:
		return expression_evaluate(operand, inputs, &cfa, value);
	case CFI_AT_OFFSET:
		*value = cfa + operand;
		break;
	case CFI_AT_EXPRESSION:
		result = expression_evaluate(operand, inputs, &cfa, value);
		break;
	default:
		return -EFAULT;
	}
	if (result < 0)
		return result;
	return view_read_word(inputs->stack, *value, value) ? 0 : -EFAULT;
}

int cfi_apply(const struct cfi_row *row, struct memory_view *code, struct memory_view *stack,
	      struct registers *registers)
{
	const struct expression_inputs inputs = {code, stack, registers};
	struct registers caller = {0};
	uint64_t cfa = 0;
	int result = row->cfa_expression
			     ? expression_evaluate(row->cfa_expression, &inputs, NULL, &cfa)
			     : registers_get(registers, row->cfa_register, &cfa);

	if (result < 0)
		return result;
	if (!row->cfa_expression)
		cfa += row->cfa_offset;

	for (unsigned number = 0; number < REGISTER_COUNT; number++) {
		if (number == REGISTER_SP && row->place[number] == CFI_UNCHANGED) {
			caller.value[number] = cfa;
			result = 0;
		} else {
			result = recover_register(row, number, cfa, &inputs, &caller.value[number]);
		}
		if (result == 0)
			caller.known |= REGISTER_BIT(number);
		else if (number == REGISTER_SP || number == REGISTER_RETURN)
			return result;
	}
	/* The call overwrote the caller's link register. */
	caller.known &= ~REGISTER_BIT(REGISTER_RETURN);
	caller.pc = arch_strip_return_address(caller.value[REGISTER_RETURN]);
	*registers = caller;
	return 0;
}
