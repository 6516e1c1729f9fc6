/* Hosts that run near a resource limit. Each must report the same whether or not it is profiled. */
#include "tests/workloads/hosts/scenario.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define KIB 1024UL
#define MIB (1024 * KIB)
#define SMALL_STACK_BYTES (128 * KIB)
/* Pending signals are counted per user, so each run switches to a uid that nothing else has. */
#define FIRST_UNUSED_USER 2000000
#define SIGNAL_LIMIT 64

static sem_t started;

SPINNER(work)

static uint64_t number_in(const char *path, const char *prefix)
{
	FILE *file = fopen(path, "re");
	char line[256] = "";

	CHECK(file);
	while (fgets(line, sizeof line, file) && strncmp(line, prefix, strlen(prefix)) != 0)
		;
	fclose(file);
	return strtoull(line + strlen(prefix), NULL, 10);
}

static uint64_t address_space_bytes(void)
{
	return number_in("/proc/self/status", "VmSize:") * KIB;
}

static void set_limit(int resource, uint64_t value)
{
	CHECK(setrlimit(resource, &(struct rlimit){value, value}) == 0);
}

static void become_unused_user(void)
{
	CHECK(geteuid() != 0 || setuid(FIRST_UNUSED_USER + (uid_t)getpid()) == 0);
}

static void *map(size_t size, int rights)
{
	return mmap(NULL, size, rights, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
}

static void *work_then_wait(void *milliseconds)
{
	if (milliseconds)
		work((uintptr_t)milliseconds);
	sem_post(&started);
	for (;;)
		pause();
	return NULL;
}

/* Starts threads one after another. Returns how many could be created. */
static unsigned start_threads(unsigned wanted, uintptr_t work_ms)
{
	pthread_attr_t small;
	pthread_t thread;
	unsigned count = 0;

	sem_init(&started, 0, 0);
	pthread_attr_init(&small);
	CHECK(pthread_attr_setstacksize(&small, SMALL_STACK_BYTES) == 0);
	for (; count < wanted && !pthread_create(&thread, &small, work_then_wait, (void *)work_ms);
	     count++)
		CHECK(sem_wait(&started) == 0);
	return count;
}

static void report_size(const char *bytes_name, const char *mappings_name)
{
	report(bytes_name, address_space_bytes());
	report(mappings_name, count_lines("/proc/self/maps", ""));
}

static void sizes(char **arguments)
{
	(void)arguments;
	work(300);
	report_size("bytes_alone", "mappings_alone");
	report("threads", start_threads(1000, 0));
	report_size("bytes_in_crowd", "mappings_in_crowd");
}

static void crowd_under_limit(char **arguments)
{
	set_limit(strcmp(arguments[0], "data") == 0 ? RLIMIT_DATA : RLIMIT_AS, 512 * MIB);
	report("threads", start_threads(999, 0) + start_threads(1, 300));

	void *volatile block = malloc(256 * MIB);
	report("allocated", block != NULL);
	free(block);
}

/* Leaves just enough address space for the threads' stacks. */
static void last_address_space(char **arguments)
{
	(void)arguments;
	uint64_t stack_bytes = SMALL_STACK_BYTES + (uint64_t)getpagesize();

	CHECK(map(1024 * MIB, PROT_NONE) != MAP_FAILED);
	set_limit(RLIMIT_AS, address_space_bytes() + 100 * stack_bytes + 512 * KIB);
	work(200);
	report("threads", start_threads(100, 0));
}

/* Leaves just enough mappings for 100 threads, each of which needs two: its stack and guard. */
static void last_mappings(char **arguments)
{
	(void)arguments;
	size_t page = (size_t)getpagesize();
	size_t pages = number_in("/proc/sys/vm/max_map_count", "");
	char *area = map(pages * page, PROT_NONE);
	size_t next = 1;

	report("began", 1);
	CHECK(area != MAP_FAILED);
	while (mprotect(area + next * page, page, PROT_READ) == 0)
		next += 2;
	CHECK(munmap(area, (2 * 100 + 4) * page) == 0);
	report("threads", start_threads(99, 0) + start_threads(1, 300));
	CHECK(munmap(area + (2 * 100 + 4) * page, 1000 * page) == 0);
}

static bool is_locked(const void *address)
{
	uintptr_t page = (uintptr_t)address & -(uintptr_t)getpagesize();

	return msync((void *)page, 1, MS_INVALIDATE) < 0 && errno == EBUSY;
}

static bool is_resident(const void *address)
{
	unsigned char state = 0;

	CHECK(mincore((void *)address, 1, &state) == 0);
	return state & 1;
}

static int lock_flags(const char *words)
{
	return (strstr(words, "current") ? MCL_CURRENT : 0) |
	       (strstr(words, "future") ? MCL_FUTURE : 0) |
	       (strstr(words, "onfault") ? MCL_ONFAULT : 0);
}

/* lock_memory FLAGS MIB [root]: maps MIB mebibytes and calls mlockall. Without `root` it first
 * drops privileges, so that RLIMIT_MEMLOCK applies. */
static void lock_memory(char **arguments)
{
	int on_stack = 0;

	if (!arguments[2]) {
		set_limit(RLIMIT_MEMLOCK, 8 * MIB);
		become_unused_user();
	}
	char *earlier = map(strtoul(arguments[1], NULL, 10) * MIB, PROT_READ | PROT_WRITE);
	report("threads_before", start_threads(10, 0));
	report("error", mlockall(lock_flags(arguments[0])) == 0 ? 0 : (uint64_t)errno);
	report("threads_after", start_threads(9, 0) + start_threads(1, 300));

	char *later = map(64 * KIB, PROT_READ | PROT_WRITE);
	report("stack_is_locked", is_locked(&on_stack));
	report("code_is_locked", is_locked((void *)lock_memory));
	report("earlier_is_locked", is_locked(earlier));
	report("earlier_is_resident", is_resident(earlier));
	report("later_is_locked", is_locked(later));
	report("later_is_resident", is_resident(later));
	report("locked_kib", number_in("/proc/self/status", "VmLck:"));
}

static bool take_timer(void)
{
	timer_t timer;

	return timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_NONE},
			    &timer) == 0;
}

static bool queue_for_process(void)
{
	return sigqueue(getpid(), SIGRTMIN, (union sigval){0}) == 0;
}

static bool queue_for_thread(void)
{
	errno = pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){0});
	return errno == 0;
}

static bool queue_without_libc(void)
{
	return syscall(SYS_tgkill, getpid(), syscall(SYS_gettid), SIGRTMIN) == 0;
}

static void report_room(bool (*take)(void))
{
	unsigned count = 0;

	while (take())
		count++;
	report("error", (uint64_t)errno);
	report("taken", count);
}

static sigset_t limit_pending_signals(void)
{
	sigset_t queued;

	sigemptyset(&queued);
	sigaddset(&queued, SIGRTMIN);
	pthread_sigmask(SIG_BLOCK, &queued, NULL);
	set_limit(RLIMIT_SIGPENDING, SIGNAL_LIMIT);
	become_unused_user();
	return queued;
}

static void last_timers(char **arguments)
{
	limit_pending_signals();
	start_threads(20, 0);
	report_room(strcmp(arguments[0], "timer_create") == 0 ? take_timer
		    : strcmp(arguments[0], "sigqueue") == 0   ? queue_for_process
							      : queue_for_thread);
	work(300);
}

static void threads_after_timers(char **arguments)
{
	(void)arguments;
	limit_pending_signals();
	for (int i = 0; i < SIGNAL_LIMIT - 4; i++)
		CHECK(take_timer());
	start_threads(19, 0);
	start_threads(1, 300);
	report_room(queue_without_libc);
}

static void shortage_passes(char **arguments)
{
	(void)arguments;
	sigset_t queued = limit_pending_signals();

	report_room(queue_for_process);
	while (sigtimedwait(&queued, NULL, &(struct timespec){0}) > 0)
		;
	/* The collector tries to create timers again whenever a thread starts. */
	for (int i = 0; i < 10; i++) {
		start_threads(1, 0);
		work(50);
	}
}

/* Forbids accept4 on all threads at once (TSYNC), so that the helper thread is not restarted. */
static void forbid_accepting(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_accept4, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};

	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
		      &(struct sock_fprog){COUNT_OF(rules), rules}) == 0);
	report("filtered", 1);
}

static void close_descriptors(void)
{
	for (int fd = 3; fd < 1024; fd++)
		close(fd);
	report("closed", 1);
}

/* Reads one-character commands. `f` installs a filter, `c` closes its descriptors, and any other
 * empties the signal queue and fills it again. Any SIGIO is left pending. */
static void refills_queue(char **arguments)
{
	(void)arguments;
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	sigset_t queued = limit_pending_signals();
	sigset_t io;

	sigemptyset(&io);
	sigaddset(&io, SIGIO);
	pthread_sigmask(SIG_BLOCK, &io, NULL);
	report("ready", 1);
	for (int command; (command = getchar()) != EOF;) {
		if (command == 'f') {
			forbid_accepting();
		} else if (command == 'c') {
			close_descriptors();
		} else {
			while (sigtimedwait(&queued, NULL, &(struct timespec){0}) > 0)
				;
			report_room(queue_for_process);
		}
	}
	report("has_sigio", sigtimedwait(&io, NULL, &(struct timespec){0}) == SIGIO);
}

static void forbids_accepting(char **arguments)
{
	(void)arguments;
	report("ready", 1);
	CHECK(getchar() == '\n');
	forbid_accepting();
	getchar();
}

#if defined(__x86_64__) && defined(__GLIBC__)
int old_timer_create(clockid_t clock, struct sigevent *event, int *timer);
int old_timer_delete(int timer);
__asm__(".symver old_timer_create, timer_create@GLIBC_2.2.5\n"
	".symver old_timer_delete, timer_delete@GLIBC_2.2.5");
#endif

/* Calls the oldest version of timer_create, as a library that was linked without librt does. That
 * version's timer ids are half as wide. */
static void old_timers(char **arguments)
{
	(void)arguments;
#if defined(__x86_64__) && defined(__GLIBC__)
	int ids[2] = {-1, -1};

	CHECK(old_timer_create(CLOCK_MONOTONIC, NULL, &ids[0]) == 0);
	CHECK(ids[1] == -1 && old_timer_delete(ids[0]) == 0);
#endif
}

SCENARIO_MAIN(SCENARIO(sizes), SCENARIO(crowd_under_limit), SCENARIO(last_address_space),
	      SCENARIO(last_mappings), SCENARIO(lock_memory), SCENARIO(last_timers),
	      SCENARIO(threads_after_timers), SCENARIO(shortage_passes), SCENARIO(refills_queue),
	      SCENARIO(forbids_accepting), SCENARIO(old_timers))
