/* A host whose time goes to libc and the vDSO, which may have no unwind tables. */
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>
#include <regex.h>
#include <sys/mman.h>

static uint64_t turn_ns;

static char text[1 << 16];

static NAMED void copying(void)
{
	memset(text, 'a', sizeof text - 1);
	CHECK(strlen(text) == sizeof text - 1 && !strstr(text, "ab"));
}

static NAMED void formatting(void)
{
	snprintf(text, sizeof text, "%.40f %20s %lx", 1 / 3.0, "third", (unsigned long)text);
	CHECK(strtod(text, NULL) < 1);
}

static NAMED void allocating(void)
{
	for (size_t size = 1; size < 400000; size *= 3) {
		void *volatile block = realloc(calloc(1, size), 2 * size);

		free(block);
	}
}

static NAMED int compare(const void *a, const void *b)
{
	spin_rounds(20);
	return *(const char *)a - *(const char *)b;
}

static NAMED void sorting(void)
{
	qsort(text, 200, 1, compare);
	KEEP_FRAME();
}

static NAMED void matching(void)
{
	regex_t pattern;

	CHECK(regcomp(&pattern, "(a|b+)*c[0-9]{2,5}", REG_EXTENDED) == 0);
	CHECK(regexec(&pattern, "abbbabac1234", 0, NULL, 0) == 0);
	regfree(&pattern);
}

static NAMED void timing(void)
{
	for (int i = 0; i < 20; i++)
		clock_ns(CLOCK_MONOTONIC);
	KEEP_FRAME();
}

static NAMED void *take_turns(void *unused)
{
	static void (*const kinds[])(void) = {copying, formatting, allocating,
					      sorting, matching,   timing};

	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		for (uint64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + turn_ns;
		     clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
			for (int round = 0; round < 50; round++)
				kinds[i]();
	return unused;
}

/* on_two_threads MILLISECONDS: spends that long in each kind of call, on each of two threads. */
static void on_two_threads(char **arguments)
{
	turn_ns = strtoul(arguments[0], NULL, 10) * NS_PER_MS;
	take_turns(NULL);
	join_thread(start_thread(take_turns, NULL));
}

/* A function that counts its argument down to 0. */
#if defined(__x86_64__)
static const uint8_t countdown[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#else
static const uint32_t countdown[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#endif

static NAMED void run_generated_code(size_t mapping_bytes)
{
	char *code = mmap(NULL, mapping_bytes, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(code != MAP_FAILED);
	memcpy(code, countdown, sizeof countdown);
	__builtin___clear_cache(code, code + sizeof countdown);
	((void (*)(unsigned long))code)(15000000);
	CHECK(munmap(code, mapping_bytes) == 0);
}

/* after_generated_code PLUGIN: loads the library where generated code was mapped just before. */
static void after_generated_code(char **arguments)
{
	for (unsigned long turn = 0; clock_ns(CLOCK_THREAD_CPUTIME_ID) < 300 * NS_PER_MS; turn++) {
		run_generated_code(5 * 4096UL);
		void *library = dlopen(arguments[0], RTLD_NOW);

		CHECK(library);
		((void (*)(unsigned long))dlsym(library, "plugin_entry"))(10000000 + turn * 700000);
		CHECK(dlclose(library) == 0);
	}
}

/* starts COMMAND [ARG]... */
static void starts(char **arguments)
{
	pid_t child = fork();

	if (child == 0)
		_exit(execv(arguments[0], arguments));
	CHECK(wait_for(child) == 0);
}

/* The collector calls dlsym for functions that this libc may lack. dlerror() must not show it. */
static void no_loader_error(char **arguments)
{
	(void)arguments;
	CHECK(dlerror() == NULL);
}

SCENARIO_MAIN(SCENARIO(on_two_threads), SCENARIO(after_generated_code), SCENARIO(starts),
	      SCENARIO(no_loader_error))
