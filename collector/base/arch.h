/* What differs between x86-64 and aarch64. All of it may run in a handler. */
#ifndef COLLECTOR_BASE_ARCH_H
#define COLLECTOR_BASE_ARCH_H

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <ucontext.h>

struct call_registers {
	long number;
	long arguments[4];
};

/* Registers are identified by their DWARF numbers. */
#if defined(__x86_64__)

#define REGISTER_COUNT 17
#define REGISTER_SP 7
#define REGISTER_FP 6
#define REGISTER_SPARE 3 /* rbx: the lazy-binding trampoline finds its frame through it */
#define REGISTER_RETURN 16
#define RED_ZONE_BYTES 128
#define INSTRUCTION_ALIGNMENT 1
/* The frame pointer is at the top of its frame, so it gives the caller's stack pointer. */
#define FRAME_POINTER_IS_AT_TOP true
#define FIXED_RETURN_SLOT (-1) /* where a call leaves its return address, in words from the CFA */
/* From the stack pointer in the signal trampoline to the interrupted context. */
#define SIGNAL_FRAME_CONTEXT_OFF 0
#define CONTEXT_REGISTERS_OFF offsetof(ucontext_t, uc_mcontext.gregs)
#define CONTEXT_REGISTER_SLOTS 17
#define CONTEXT_PC_SLOT REG_RIP

static inline size_t arch_context_slot(unsigned number)
{
	static const uint8_t slots[REGISTER_COUNT] = {
		REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
		REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
	};
	return slots[number];
}

static inline uint64_t arch_strip_return_address(uint64_t address)
{
	return address;
}

/* Whether the signal arrived on the return from a system call. The interrupted code must be
 * readable. `syscall` leaves its return address in rcx. */
static inline bool arch_was_in_system_call(const ucontext_t *context)
{
	return context->uc_mcontext.gregs[REG_RCX] == context->uc_mcontext.gregs[REG_RIP];
}

#define SYSTEM_CALL_INSTRUCTION 0x050f
#define SYSTEM_CALL_INSTRUCTION_BYTES 2

/* Whether the kernel may have set the context back to repeat a system call. If so, `call` is that
 * call. It is only a quick test: registers left over from an earlier call can look the same. */
static inline bool arch_may_repeat_call(const ucontext_t *context, struct call_registers *call)
{
	const greg_t *value = context->uc_mcontext.gregs;

	if (value[REG_RCX] != value[REG_RIP] + SYSTEM_CALL_INSTRUCTION_BYTES)
		return false;
	*call = (struct call_registers){
		value[REG_RAX], {value[REG_RDI], value[REG_RSI], value[REG_RDX], value[REG_R10]}};
	return true;
}

/* Makes a context that is about to make a system call go on after it, with this result. */
static inline void arch_skip_call(ucontext_t *context, long result)
{
	context->uc_mcontext.gregs[REG_RIP] += SYSTEM_CALL_INSTRUCTION_BYTES;
	context->uc_mcontext.gregs[REG_RAX] = result;
}

static inline uint64_t arch_fifth_argument(const ucontext_t *context)
{
	return (uint64_t)context->uc_mcontext.gregs[REG_R8];
}

/* Whether the signal arrived on the return from rt_sigprocmask. The code need not be readable. The
 * call's number is gone by then, but its arguments are still in their registers. */
static inline bool arch_was_changing_mask(const ucontext_t *context)
{
	const greg_t *value = context->uc_mcontext.gregs;

	return arch_was_in_system_call(context) && value[REG_RAX] == 0 && value[REG_R10] == 8 &&
	       ((int)value[REG_RDI] == SIG_UNBLOCK || (int)value[REG_RDI] == SIG_SETMASK);
}

#elif defined(__aarch64__)

#define REGISTER_COUNT 32
#define REGISTER_SP 31
#define REGISTER_FP 29
#define REGISTER_SPARE 19
#define REGISTER_RETURN 30
#define RED_ZONE_BYTES 0
#define INSTRUCTION_ALIGNMENT 4
#define FRAME_POINTER_IS_AT_TOP false
#define FIXED_RETURN_SLOT 0 /* none: each function chooses */
#define SIGNAL_FRAME_CONTEXT_OFF sizeof(siginfo_t)
#define CONTEXT_REGISTERS_OFF offsetof(ucontext_t, uc_mcontext.regs)
#define CONTEXT_REGISTER_SLOTS 33
#define CONTEXT_PC_SLOT 32

static inline size_t arch_context_slot(unsigned number)
{
	return number;
}

/* A signed return address keeps its signature above the address bits, of which the kernel may have
 * 39 to 52. This is xpaclri, which does nothing on a CPU that signs nothing. */
static inline uint64_t arch_strip_return_address(uint64_t address)
{
	register uint64_t link __asm__("x30") = address;

	__asm__("hint 7" : "+r"(link));
	return link;
}

#define SYSTEM_CALL_INSTRUCTION 0xd4000001 /* svc 0 */
#define SYSTEM_CALL_INSTRUCTION_BYTES 4

static inline bool arch_was_in_system_call(const ucontext_t *context)
{
	return ((const uint32_t *)context->uc_mcontext.pc)[-1] == SYSTEM_CALL_INSTRUCTION;
}

/* No register shows that a call was made, so only its number can rule one out. */
static inline bool arch_may_repeat_call(const ucontext_t *context, struct call_registers *call)
{
	const long *value = (const long *)context->uc_mcontext.regs;

	*call = (struct call_registers){value[8], {value[0], value[1], value[2], value[3]}};
	return (unsigned long)call->number < 1024;
}

static inline void arch_skip_call(ucontext_t *context, long result)
{
	context->uc_mcontext.pc += SYSTEM_CALL_INSTRUCTION_BYTES;
	context->uc_mcontext.regs[0] = (uint64_t)result;
}

static inline uint64_t arch_fifth_argument(const ucontext_t *context)
{
	return context->uc_mcontext.regs[4];
}

static inline bool arch_was_changing_mask(const ucontext_t *context)
{
	return context->uc_mcontext.regs[8] == SYS_rt_sigprocmask &&
	       context->uc_mcontext.regs[0] == 0 && context->uc_mcontext.regs[3] == 8;
}

#endif

static inline uintptr_t arch_context_stack_pointer(const ucontext_t *context)
{
	const uint64_t *slots = (const uint64_t *)((const char *)context + CONTEXT_REGISTERS_OFF);

	return slots[arch_context_slot(REGISTER_SP)];
}

static inline uintptr_t arch_context_program_counter(const ucontext_t *context)
{
	return ((const uint64_t *)((const char *)context + CONTEXT_REGISTERS_OFF))[CONTEXT_PC_SLOT];
}

/* Calls function(argument) on the stack that ends at `top`, which is aligned to 16. */
void arch_call_on_stack(void *argument, void (*function)(void *), void *top);

#endif
