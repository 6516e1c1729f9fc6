/*
 * Preloaded into a single-threaded program, this unwinds each tick twice: by our unwinder, and by
 * libunwind's own local interface, which shares no code with it. At exit it appends
 * "samples whole agreed" to the file in ORACLE_REPORT, after a line for each disagreement.
 */
#define UNW_LOCAL_ONLY
#include "collector/unwind/unwind.h"
#include "shm/ring/layout.h"

#include <fcntl.h>
#include <libunwind.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>

#define DEPTH 256
#define TICK_NS 1000000

static struct stack_bounds bounds;
static unsigned samples;
static unsigned whole;
static unsigned agreed;
static int report_fd;

static uint32_t unwind_by_oracle(ucontext_t *context, uint64_t *frames)
{
	unw_cursor_t cursor;
	unw_word_t pc;
	uint32_t count = 0;

	if (unw_init_local2(&cursor, (unw_context_t *)context, UNW_INIT_SIGNAL_FRAME) < 0)
		return 0;
	do {
		bool is_exact = count == 0 || unw_is_signal_frame(&cursor) > 0;
		unw_get_reg(&cursor, UNW_REG_IP, &pc);
		frames[count++] = unwind_frame_at(arch_strip_return_address(pc) - !is_exact);
	} while (count < DEPTH && unw_step(&cursor) > 0);
	return count;
}

static void on_tick(int number, siginfo_t *info, void *context)
{
	static uint64_t ours[DEPTH];
	static uint64_t theirs[DEPTH];
	struct stack_trace trace = {.frames = ours, .capacity = DEPTH};
	struct registers registers;
	int saved_errno = errno;
	uint32_t same = 0;

	(void)number;
	(void)info;
	registers_from_context(&registers, context);
	unwind_stack(UNWINDER_EH_FRAME, &registers, bounds, &trace);
	uint32_t count = unwind_by_oracle(context, theirs);
	while (same < count && same < trace.count && ours[same] == theirs[same])
		same++;

	samples++;
	whole += !(trace.flags & RECORD_INCOMPLETE);
	if (same == count && same == trace.count)
		agreed++;
	else /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): only when the test fails */
		dprintf(report_fd, "# %u of our %u frames and their %u match; leaf %llx\n", same,
			trace.count, count, (unsigned long long)ours[0]);
	errno = saved_errno;
}

static timer_t timer;

__attribute__((constructor)) static void start(void)
{
	struct sigaction action = {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_RESTART};
	struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMAX - 3};
	const char *path = getenv("ORACLE_REPORT");

	bounds.high = getauxval(AT_RANDOM);
	bounds.low = bounds.high - (8 << 20);
	report_fd = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;
	if (report_fd < 0 || unwind_prepare(UNWINDER_EH_FRAME) < 0 ||
	    sigaction(event.sigev_signo, &action, NULL) < 0 ||
	    timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) < 0 ||
	    timer_settime(timer, 0, &(struct itimerspec){{0, TICK_NS}, {0, TICK_NS}}, NULL) < 0)
		abort();
}

__attribute__((destructor)) static void finish(void)
{
	timer_delete(timer);
	dprintf(report_fd, "%u %u %u\n", samples, whole, agreed);
}
