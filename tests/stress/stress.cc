// stress SECONDS RECORDS PLUGIN PLUGIN
// Everything that has hung or crashed a profiler, all at once, until both the time and the number
// of samples are reached. Run it under `ringprof run`.
//
// CPU timers fire only on the kernel's tick, which is too seldom. So each thread also gets a
// wall-clock timer that sends the collector's own signal, made to look like its timer: the
// whole handler runs each time, from whatever the thread was doing. The weights are then
// meaningless.
//
// It also builds without a C++ library, as for musl, and then throws nothing.
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>
#include <link.h>
#include <ringprof.h>
#include <signal.h>
#include <sys/syscall.h>
#ifdef __cpp_exceptions
#include <execinfo.h>
#include <stdexcept>
#endif

#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

namespace
{

const long signal_period_ns = 200000;
bool has_ended;
char **plugins;

bool is_over()
{
	return __atomic_load_n(&has_ended, __ATOMIC_RELAXED);
}

pid_t own_tid()
{
	return (pid_t)syscall(SYS_gettid);
}

// What the collector's timer for this thread sends along with its signal.
thread_local unsigned long timer_value;

unsigned long find_timer_value()
{
	FILE *timers = fopen("/proc/self/timers", "re");
	unsigned long seen = 0;
	unsigned long found = 0;
	char wanted[64];
	char line[128];

	snprintf(wanted, sizeof wanted, "notify: signal/tid.%d\n", own_tid());
	CHECK(timers);
	while (!found && fgets(line, sizeof line, timers)) {
		if (strncmp(line, "signal: ", 8) == 0)
			seen = strtoul(strchr(line, '/') + 1, nullptr, 16);
		else if (strcmp(wanted, line) == 0)
			found = seen;
	}
	fclose(timers);
	return found;
}

// SIGPROF is blocked during this handler, so it is delivered as the handler returns, at the
// interrupted instruction.
void send_tick(int)
{
	siginfo_t info = {};
	int saved_errno = errno;

	info.si_signo = SIGPROF;
	info.si_code = SI_TIMER;
	info.si_value.sival_ptr = (void *)timer_value;
	syscall(SYS_rt_tgsigqueueinfo, getpid(), own_tid(), SIGPROF, &info);
	errno = saved_errno;
}

class fast_ticks
{
	timer_t timer = nullptr;

public:
	fast_ticks()
	{
		const itimerspec times = {{0, signal_period_ns}, {0, signal_period_ns / 8}};
		sigevent event = {};

		// The list can skip an entry while other threads change it.
		for (int attempt = 0; attempt == 0 || !timer_value; attempt++) {
			CHECK(attempt < 1000);
			timer_value = find_timer_value();
		}
		event.sigev_notify = SIGEV_THREAD_ID;
		event.sigev_signo = SIGRTMIN;
		event.sigev_notify_thread_id = own_tid();
		CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
		CHECK(timer_settime(timer, 0, &times, nullptr) == 0);
	}

	~fast_ticks()
	{
		timer_delete(timer);
	}
};

void load_and_unload()
{
	static unsigned turn;
	void *library =
		dlopen(plugins[__atomic_fetch_add(&turn, 1, __ATOMIC_RELAXED) % 2], RTLD_LAZY);

	CHECK(library);
	((void (*)(unsigned long))dlsym(library, "plugin_entry"))(20000);
	CHECK(dlclose(library) == 0);
}

void list_modules()
{
	dl_iterate_phdr([](dl_phdr_info *, size_t, void *) { return spin_rounds(200), 0; },
			nullptr);
}

void allocate()
{
	void *volatile blocks[12];
	size_t size = 1;

	for (auto &block : blocks) {
		block = malloc(size);
		CHECK(block);
		memset(block, 'x', size);
		size *= 3;
	}
	for (void *block : blocks)
		free(block);
}

#ifdef __cpp_exceptions
NAMED void throw_from(int depth)
{
	RINGPROF_SCOPED_TAG("depth", depth % 2 ? "odd" : "even");
	if (depth > 0)
		throw_from(depth - 1);
	else if (!is_over())
		throw std::runtime_error("expected");
}

void throw_and_trace()
{
	void *frames[16];

	try {
		throw_from(6);
	} catch (const std::runtime_error &) {
		CHECK(backtrace(frames, 16) > 1);
	}
}
#else
void throw_and_trace()
{
	RINGPROF_SCOPED_TAG("depth", "none");
}
#endif

void *brief_thread(void *)
{
	fast_ticks ticks;

	allocate();
	throw_and_trace();
	pthread_exit(nullptr);
}

void create_thread()
{
	join_thread(start_thread(brief_thread, nullptr));
}

// The child avoids the loader, whose lock it may have inherited locked, profiled or not.
void fork_child()
{
	pid_t child = fork();

	if (child == 0) {
// AddressSanitizer's allocator, unlike libc's, can be inherited locked as well.
#ifndef __SANITIZE_ADDRESS__
		{
			fast_ticks ticks;
			for (int i = 0; i < 10; i++)
				allocate();
		}
#endif
		_exit(0);
	}
	CHECK(wait_for(child) == 0);
}

struct activity {
	const char *name;
	void (*step)();
	uint64_t rounds{0};
	pthread_t thread{};
};

void *repeat(void *argument)
{
	auto *work = static_cast<activity *>(argument);
	fast_ticks ticks;

	for (; !is_over(); __atomic_fetch_add(&work->rounds, 1, __ATOMIC_RELAXED))
		work->step();
	return nullptr;
}

uint64_t records_so_far()
{
	struct ringprof_counters counters = {};

	counters.size = sizeof counters;
	CHECK(ringprof_counters(&counters) == 0);
	return counters.records;
}

} // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): one that escapes should fail the run
int main(int argc, char **argv)
{
	activity activities[] = {
		{"dlopen", load_and_unload},
		{"dlopen_too", load_and_unload},
		{"dl_iterate_phdr", list_modules},
		{"malloc", allocate},
		{"throw", throw_and_trace},
		{"threads", create_thread},
		{"fork", fork_child},
	};
	struct sigaction action = {};

	if (argc != 5) {
		fprintf(stderr, "usage: ringprof run -- stress SECONDS RECORDS PLUGIN PLUGIN\n");
		return 2;
	}
	plugins = argv + 3;
	action.sa_handler = send_tick;
	action.sa_flags = SA_RESTART;
	sigaddset(&action.sa_mask, SIGPROF);
	CHECK(sigaction(SIGRTMIN, &action, nullptr) == 0);

	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t end_ns = start_ns + strtoull(argv[1], nullptr, 10) * NS_PER_SECOND;
	for (activity &work : activities)
		work.thread = start_thread(repeat, &work);
	for (activity &work : activities)
		while (clock_ns(CLOCK_MONOTONIC) < end_ns ||
		       __atomic_load_n(&work.rounds, __ATOMIC_RELAXED) == 0 ||
		       records_so_far() < strtoull(argv[2], nullptr, 10))
			usleep(50000);
	__atomic_store_n(&has_ended, true, __ATOMIC_RELAXED);
	for (activity &work : activities) {
		join_thread(work.thread);
		report(work.name, work.rounds);
	}
	report("records", records_so_far());
	report("wall_ns", clock_ns(CLOCK_MONOTONIC) - start_ns);
	report("cpu_ns", usage_ns(RUSAGE_SELF));
	return 0;
}
