#include "collector/unwind/rule.h"

#include <string.h>

static bool pack_slot(const struct cfi_row *row, unsigned number, int64_t *slot)
{
	int64_t offset = (int64_t)row->operand[number];

	*slot = row->place[number] == CFI_AT_OFFSET ? offset / 8 : 0;
	if (row->place[number] != CFI_AT_OFFSET)
		return row->place[number] == CFI_UNCHANGED;
	return offset % 8 == 0 && *slot != 0 && *slot >= -RULE_MAX_SLOT && *slot <= RULE_MAX_SLOT;
}

static union rule pack_row(const struct cfi_row *row)
{
	int64_t return_slot;
	int64_t fp_slot;
	int64_t spare_slot;

	if (row->place[REGISTER_RETURN] == CFI_UNDEFINED)
		return (union rule){.kind = RULE_ROOT};
	if (row->cfa_expression || row->cfa_offset > RULE_MAX_CFA_OFFSET ||
	    (row->cfa_register != REGISTER_SP && row->cfa_register != REGISTER_FP &&
	     row->cfa_register != REGISTER_SPARE) ||
	    row->place[REGISTER_SP] != CFI_UNCHANGED ||
	    !pack_slot(row, REGISTER_RETURN, &return_slot) ||
	    !pack_slot(row, REGISTER_FP, &fp_slot) || !pack_slot(row, REGISTER_SPARE, &spare_slot))
		return (union rule){.kind = RULE_COMPLEX};

	return (union rule){
		.kind = RULE_SIMPLE,
		.base = row->cfa_register == REGISTER_SP   ? RULE_FROM_SP
			: row->cfa_register == REGISTER_FP ? RULE_FROM_FP
							   : RULE_FROM_SPARE,
		.return_slot = return_slot,
		.fp_slot = fp_slot,
		.spare_slot = spare_slot,
		.cfa_offset = (int64_t)row->cfa_offset,
	};
}

static bool code_is(struct memory_view *code, uint64_t address, const char *bytes, size_t size)
{
	char found[16];

	return view_read(code, address, found, size) && memcmp(found, bytes, size) == 0;
}

#define CODE_IS(code, address, literal) code_is(code, address, literal, sizeof(literal) - 1)

#if defined(__x86_64__)

static const union rule frameless_rule = {.kind = RULE_SIMPLE, .return_slot = -1, .cfa_offset = 8};

bool rule_is_signal_trampoline(struct memory_view *code, uint64_t pc)
{
	return CODE_IS(code, pc,
		       "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"); /* mov $15, %rax; syscall */
}

/* Recognizes instructions at which the return address is on top of the stack. */
static bool is_frameless(struct memory_view *code, uint64_t pc)
{
	return CODE_IS(code, pc, "\xff\x25") ||                     /* jmp *slot: lld's PLT */
	       CODE_IS(code, pc, "\xf3\x0f\x1e\xfa") ||             /* endbr64 */
	       CODE_IS(code, pc, "\x55\x48\x89\xe5") ||             /* push %rbp; mov %rsp, %rbp */
	       CODE_IS(code, pc, "\x48\x83\xec\x08\x48\x8b\x05") || /* a library's _init */
	       CODE_IS(code, pc, "\xc3") ||                         /* ret */
	       CODE_IS(code, pc - 2,
		       "\x0f\x05\x48\x85\xc0"); /* glibc's clone, back from the kernel */
}

#else

static const union rule frameless_rule = {.kind = RULE_SIMPLE};

bool rule_is_signal_trampoline(struct memory_view *code, uint64_t pc)
{
	return CODE_IS(code, pc, "\x68\x11\x80\xd2\x01\x00\x00\xd4"); /* mov x8, #139; svc #0 */
}

/* A PLT stub has four instructions and ends in `br x17`. The return address is still in x30. */
static bool is_frameless(struct memory_view *code, uint64_t pc)
{
	for (uint64_t ahead = 0; ahead < 16; ahead += 4)
		if (CODE_IS(code, pc + ahead, "\x20\x02\x1f\xd6"))
			return true;
	return false;
}

#endif

bool rule_derive(struct memory_view *code, uintptr_t eh_frame_header,
		 const struct registers *registers, union rule *rule, struct cfi_row *row)
{
	uint64_t address = registers_code_address(registers);
	struct frame_description description;
	bool described = eh_frame_find(code, eh_frame_header, address, &description);

	if ((!described || description.is_signal_frame) &&
	    rule_is_signal_trampoline(code, registers->pc)) {
		*rule = (union rule){.kind = RULE_SIGNAL};
		return false;
	}
	if (described && cfi_row_at(&description, address, row)) {
		*rule = pack_row(row);
		return true;
	}
	*rule = registers->interrupted && is_frameless(code, registers->pc)
			? frameless_rule
			: (union rule){.kind = RULE_NONE};
	return false;
}
