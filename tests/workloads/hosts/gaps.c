/* Hosts whose time has no stack or no name, each for its own reason. */
#include "tests/workloads/hosts/scenario.h"

#include <dirent.h>
#include <sys/mman.h>

#define WORK_MS 400

SPINNER(work)

static void works(char **arguments)
{
	(void)arguments;
	work(WORK_MS);
}

static NAMED void *brief_thread(void *unused)
{
	spin_us(2000);
	return unused;
}

static void brief_threads(char **arguments)
{
	(void)arguments;
	for (int i = 0; i < WORK_MS / 2; i++)
		join_thread(start_thread(brief_thread, NULL));
}

/* Makes no calls, so ThreadSanitizer never gets a chance to deliver a deferred signal. */
static NAMED void *silent_thread(void *unused)
{
	spin_rounds(600000000);
	return unused;
}

static void computes(char **arguments)
{
	(void)arguments;
	join_thread(start_thread(silent_thread, NULL));
}

static void generated_code(char **arguments)
{
#if defined(__x86_64__)
	static const uint8_t count_down[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
	static const uint32_t count_down[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	(void)arguments;
	CHECK(code != MAP_FAILED);
	memcpy(code, count_down, sizeof count_down);
	__builtin___clear_cache(code, code + sizeof count_down);
	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < WORK_MS * NS_PER_MS)
		((void (*)(long))(void *)code)(10000000);
}

static NAMED void allocate(void)
{
	for (int i = 0; i < 10000; i++) {
		void *volatile block = malloc(64);

		free(block);
	}
}

static void allocates(char **arguments)
{
	(void)arguments;
	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < WORK_MS * NS_PER_MS)
		allocate();
}

static void *restless_thread(void *unused)
{
	for (int i = 0; i < 300; i++)
		usleep(5000);
	return unused;
}

/* Keeps the helper thread busy with wall sampling, then prints that thread's CPU time. */
static void restless_threads(char **arguments)
{
	pthread_t threads[16];
	char path[64];
	uint64_t own_ns = 0;

	(void)arguments;
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		threads[i] = start_thread(restless_thread, NULL);
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		join_thread(threads[i]);

	DIR *listing = opendir("/proc/self/task");
	CHECK(listing);
	for (struct dirent *entry; (entry = readdir(listing));) {
		uint32_t tid = (uint32_t)strtoul(entry->d_name, NULL, 10);

		snprintf(path, sizeof path, "/proc/self/task/%u/comm", tid);
		if (!count_lines(path, "ringprof"))
			continue;
		own_ns = clock_ns((clockid_t)(~tid << 3 | 6));
		report("helper_tid", tid);
	}
	closedir(listing);
	report("helper_ns", own_ns);
}

SCENARIO_MAIN(SCENARIO(works), SCENARIO(brief_threads), SCENARIO(computes),
	      SCENARIO(generated_code), SCENARIO(allocates), SCENARIO(restless_threads))
