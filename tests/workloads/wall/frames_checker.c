/* Unwinds and compares the stacks of frames.c. That is built with several sets of flags, and this
 * only once. */
#include "collector/wall/recover.h"
#include "shm/ring/layout.h"
#include "tests/workloads/hosts/scenario.h"

#define MAX_FRAMES 64

void checker_prepare(void);
const char *checker_take_outcome(void);

static const char *volatile outcome = "none";

static void check_stack(int number, siginfo_t *info, void *context)
{
	uint64_t true_frames[MAX_FRAMES];
	uint64_t frames[MAX_FRAMES];
	struct stack_trace truth = {.frames = true_frames, .capacity = MAX_FRAMES};
	struct stack_trace trace = {.frames = frames, .capacity = MAX_FRAMES};
	struct registers all;

	(void)number;
	(void)info;
	registers_from_context(&all, context);
	unwind_stack(UNWINDER_EH_FRAME, &all, (struct stack_bounds){0}, &truth);
	CHECK(truth.flags == 0 && truth.count > 4);

	struct registers two = {.pc = all.pc,
				.known = REGISTER_BIT(REGISTER_SP),
				.interrupted = true,
				.value = {[REGISTER_SP] = all.value[REGISTER_SP]}};
	recover_registers(&two, 0, 0);
	unwind_stack(UNWINDER_EH_FRAME, &two, (struct stack_bounds){0}, &trace);

	bool agrees = trace.count <= truth.count &&
		      memcmp(frames, true_frames, trace.count * sizeof *frames) == 0;
	if (agrees && trace.flags == RECORD_INCOMPLETE)
		outcome = "incomplete";
	else
		outcome = agrees && trace.flags == 0 && trace.count == truth.count ? "right"
										   : "wrong";
}

/* Installs the handler on an alternate stack, so that it leaves the thread's stack unchanged. */
void checker_prepare(void)
{
	static char stack[256 * 1024];

	CHECK(unwind_prepare(UNWINDER_EH_FRAME) == 0);
	CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL) == 0);
	CHECK(sigaction(SIGUSR1,
			&(struct sigaction){.sa_sigaction = check_stack,
					    .sa_flags = SA_SIGINFO | SA_ONSTACK},
			NULL) == 0);
}

const char *checker_take_outcome(void)
{
	const char *taken = outcome;

	outcome = "none";
	return taken;
}
