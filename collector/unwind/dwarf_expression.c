#include "collector/unwind/dwarf_expression.h"
#include "collector/unwind/dwarf_cursor.h"

#define MAX_EXPRESSION_BYTES 256
#define MAX_OPERANDS 16

/* DWARF 5, section 7.7.1. */
enum operation {
	OP_DEREF = 0x06,
	OP_CONST1U = 0x08, /* then 1S, 2U, 2S, 4U, 4S, 8U */
	OP_CONST8S = 0x0f,
	OP_CONSTU = 0x10,
	OP_CONSTS = 0x11,
	OP_DUP = 0x12,
	OP_DROP = 0x13,
	OP_AND = 0x1a,
	OP_MINUS = 0x1c,
	OP_MUL = 0x1e,
	OP_OR = 0x21,
	OP_PLUS = 0x22,
	OP_PLUS_UCONST = 0x23,
	OP_SHL = 0x24,
	OP_SHR = 0x25,
	OP_GE = 0x2a,
	OP_LIT0 = 0x30,
	OP_LIT31 = 0x4f,
	OP_BREG0 = 0x70,
	OP_BREG31 = 0x8f,
};

struct evaluation {
	/* `failed` is also set when `operands` overflows or underflows. */
	struct dwarf_cursor program;
	size_t count;
	uint64_t operands[MAX_OPERANDS];
};

static void push(struct evaluation *evaluation, uint64_t value)
{
	if (evaluation->count == MAX_OPERANDS)
		evaluation->program.failed = true;
	else
		evaluation->operands[evaluation->count++] = value;
}

static uint64_t pop(struct evaluation *evaluation)
{
	if (evaluation->count > 0)
		return evaluation->operands[--evaluation->count];
	evaluation->program.failed = true;
	return 0;
}

static uint64_t combine(struct evaluation *evaluation, uint8_t operation)
{
	uint64_t right = pop(evaluation);
	uint64_t left = pop(evaluation);

	switch (operation) {
	case OP_AND:
		return left & right;
	case OP_MINUS:
		return left - right;
	case OP_MUL:
		return left * right;
	case OP_OR:
		return left | right;
	case OP_PLUS:
		return left + right;
	case OP_SHL:
		return right < 64 ? left << right : 0;
	case OP_SHR:
		return right < 64 ? left >> right : 0;
	case OP_GE:
		return (int64_t)left >= (int64_t)right;
	default:
		evaluation->program.failed = true;
		return 0;
	}
}

static int run_operation(struct evaluation *evaluation, uint8_t operation,
			 const struct expression_inputs *inputs)
{
	struct dwarf_cursor *program = &evaluation->program;
	uint64_t value = 0;

	if (operation >= OP_LIT0 && operation <= OP_LIT31) {
		value = operation - OP_LIT0;
	} else if (operation >= OP_BREG0 && operation <= OP_BREG31) {
		int result = registers_get(inputs->registers, operation - OP_BREG0, &value);
		if (result < 0)
			return result;
		value += (uint64_t)cursor_sleb(program);
	} else if (operation >= OP_CONST1U && operation <= OP_CONST8S) {
		size_t size = 1U << ((operation - OP_CONST1U) / 2);
		value = operation % 2 ? (uint64_t)cursor_signed(program, size)
				      : cursor_unsigned(program, size);
	} else if (operation == OP_CONSTU) {
		value = cursor_uleb(program);
	} else if (operation == OP_CONSTS) {
		value = (uint64_t)cursor_sleb(program);
	} else if (operation == OP_PLUS_UCONST) {
		value = pop(evaluation) + cursor_uleb(program);
	} else if (operation == OP_DEREF) {
		if (!view_read_word(inputs->stack, pop(evaluation), &value))
			return -EFAULT;
	} else if (operation == OP_DUP) {
		value = pop(evaluation);
		push(evaluation, value);
	} else if (operation == OP_DROP) {
		pop(evaluation);
		return 0;
	} else {
		value = combine(evaluation, operation);
	}
	push(evaluation, value);
	return 0;
}

int expression_evaluate(uintptr_t expression, const struct expression_inputs *inputs,
			const uint64_t *first, uint64_t *result)
{
	struct evaluation evaluation = {.program = {inputs->code, expression, UINTPTR_MAX, false}};
	struct dwarf_cursor *program = &evaluation.program;
	uint64_t length = cursor_uleb(program);

	if (length > MAX_EXPRESSION_BYTES)
		return -EFAULT;
	program->end = program->at + length;
	if (first)
		push(&evaluation, *first);
	while (cursor_has_more(program)) {
		int failure =
			run_operation(&evaluation, (uint8_t)cursor_unsigned(program, 1), inputs);
		if (failure < 0)
			return failure;
	}
	*result = pop(&evaluation);
	return program->failed ? -EFAULT : 0;
}
