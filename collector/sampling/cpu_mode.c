#include "collector/sampling/cpu_mode.h"
#include "collector/base/arch.h"
#include "collector/base/kernel.h"
#include "collector/sampling/recording.h"
#include "collector/unwind/memory_view.h"
#include "shm/base/hot_path.h"

/* The kernel's encodings, as in kernel_thread_clock(), for "user and system" and "user". */
#define TOTAL_CLOCK 4
#define USER_CLOCK 5
#define SMALLEST_PAGE_BYTES 4096
#define SHORTEST_PERIOD_NS (4 * NS_PER_MS)
/* Reading the counts takes two system calls, so plain user code does it once in this many samples.
 */
#define SAMPLES_PER_READING 16

/* What the registers say. */
enum evidence {
	EVIDENCE_NONE,
	EVIDENCE_WEAK, /* an instruction that may have faulted */
	EVIDENCE_STRONG,
};

/* A sample is the kernel's if more than this many periods are owed. The margins keep chance from
 * overruling the registers, yet make the totals follow the kernel's counts. */
static const int8_t least_owed_periods[] = {
	[EVIDENCE_NONE] = 16, [EVIDENCE_WEAK] = 2, [EVIDENCE_STRONG] = -1};
#define MOST_OWED_PERIODS 32

#if defined(__x86_64__)

#define RESUME_FLAG (1 << 16)

/* Such as `rep movsb`, of which an interrupt also sets the resume flag. */
static __attribute__((noinline)) bool is_repeated_instruction(uintptr_t pc)
{
	uint8_t bytes[3] = {0};
	size_t left = SMALLEST_PAGE_BYTES - pc % SMALLEST_PAGE_BYTES;

	if (left < sizeof bytes || !view_copy(bytes, pc, sizeof bytes))
		return true;

	uint8_t opcode = (bytes[1] & 0xf0) == 0x40 ? bytes[2] : bytes[1]; /* past a REX prefix */
	return (bytes[0] == 0xf2 || bytes[0] == 0xf3) && opcode >= 0xa4 && opcode <= 0xaf;
}

static inline enum evidence evidence_of(const ucontext_t *context)
{
	struct call_registers call;

	if (arch_was_in_system_call(context) || arch_may_repeat_call(context, &call))
		return EVIDENCE_STRONG;
	/* The processor sets this flag for an instruction that has faulted. */
	if (!(context->uc_mcontext.gregs[REG_EFL] & RESUME_FLAG))
		return EVIDENCE_NONE;
	return is_repeated_instruction(arch_context_program_counter(context)) ? EVIDENCE_WEAK
									      : EVIDENCE_STRONG;
}

#else

static bool touches_memory(uint32_t instruction)
{
	const uint32_t zeroes_block = 0xd50b7420; /* dc zva */
	bool is_load_or_store = (instruction & 0x0a000000) == 0x08000000;
	bool is_sve_load_or_store = (instruction & 0x9e000000) == 0x84000000;

	return is_load_or_store || is_sve_load_or_store || (instruction & ~31U) == zeroes_block;
}

/* No register shows a fault here. The code is copied, since it may be execute-only. */
static enum evidence evidence_of(const ucontext_t *context)
{
	uintptr_t pc = arch_context_program_counter(context);
	uint32_t code[2] = {0}; /* the last instruction, and the next */

	if (!view_copy(code, pc - sizeof *code, sizeof code))
		return EVIDENCE_WEAK;
	if (code[0] == SYSTEM_CALL_INSTRUCTION)
		return EVIDENCE_STRONG;
	return code[1] == SYSTEM_CALL_INSTRUCTION || touches_memory(code[1]) ? EVIDENCE_WEAK
									     : EVIDENCE_NONE;
}

#endif

struct counted_time {
	uint64_t kernel_ns;
	uint64_t total_ns;
};

/* Returns what the kernel has counted since the last reading. A `tid` of 0 is the caller. */
static struct counted_time read_counts(struct cpu_mode_state *state, uint32_t tid)
{
	uint64_t total_ns = kernel_clock_ns((clockid_t)(~tid << 3 | TOTAL_CLOCK));
	uint64_t user_ns = kernel_clock_ns((clockid_t)(~tid << 3 | USER_CLOCK));
	int64_t new_total_ns = (int64_t)(total_ns - state->total_ns);
	/* A tick between the two calls can make this negative. */
	int64_t new_kernel_ns = new_total_ns - (int64_t)(user_ns - state->user_ns);

	state->total_ns = total_ns;
	state->user_ns = user_ns;
	if (new_total_ns <= 0)
		return (struct counted_time){0};
	return (struct counted_time){new_kernel_ns > 0 ? (uint64_t)new_kernel_ns : 0,
				     (uint64_t)new_total_ns};
}

void cpu_mode_begin(struct cpu_mode_state *state, uint32_t tid)
{
	*state = (struct cpu_mode_state){0};
	if (tid)
		read_counts(state, tid);
	state->streak_start_ns = state->user_ns;
}

static __attribute__((noinline)) bool ask_kernel(struct cpu_mode_state *state,
						 enum evidence evidence, uint64_t weight_ns)
{
	int64_t period_ns =
		(int64_t)(recording.interval_ns > SHORTEST_PERIOD_NS ? recording.interval_ns
								     : SHORTEST_PERIOD_NS);
	struct counted_time counted = read_counts(state, 0);
	double unread_ns = (double)state->unread_ns;

	state->unread_ns = 0;
	if (counted.total_ns == 0)
		return evidence == EVIDENCE_STRONG;
	state->owed_ns +=
		(int64_t)(unread_ns * (double)counted.kernel_ns / (double)counted.total_ns);

	bool is_kernel = counted.kernel_ns >= counted.total_ns ||
			 (counted.kernel_ns > 0 &&
			  state->owed_ns > least_owed_periods[evidence] * period_ns);
	if (is_kernel)
		state->owed_ns -= (int64_t)weight_ns;
	if (state->owed_ns > MOST_OWED_PERIODS * period_ns)
		state->owed_ns = MOST_OWED_PERIODS * period_ns;
	return is_kernel;
}

HOT_CODE bool cpu_mode_sample_is_kernel(struct cpu_mode_state *state, const ucontext_t *context,
					uint64_t weight_ns)
{
	enum evidence evidence = evidence_of(context);
	int64_t period_ns = (int64_t)recording.interval_ns;

	state->unread_ns += weight_ns;
	if (evidence == EVIDENCE_NONE && state->unread_ns < SAMPLES_PER_READING * weight_ns &&
	    state->owed_ns <= least_owed_periods[EVIDENCE_NONE] * period_ns)
		return false;
	return ask_kernel(state, evidence, weight_ns);
}

struct cpu_mode_tick cpu_mode_of_tick(struct cpu_mode_state *state, const ucontext_t *context,
				      bool may_be_own_signal)
{
	struct counted_time counted = read_counts(state, 0);
	enum evidence needed =
		may_be_own_signal || !counted.total_ns ? EVIDENCE_STRONG : EVIDENCE_WEAK;
	bool is_kernel = (counted.kernel_ns || !counted.total_ns) && evidence_of(context) >= needed;

	if (is_kernel)
		state->streak_start_ns = state->user_ns;
	return (struct cpu_mode_tick){
		is_kernel,
		counted.total_ns > counted.kernel_ns ? counted.total_ns - counted.kernel_ns : 0,
	};
}

uint64_t cpu_mode_user_streak_ns(const struct cpu_mode_state *state)
{
	return kernel_clock_ns((clockid_t)(~0U << 3 | USER_CLOCK)) - state->streak_start_ns;
}
