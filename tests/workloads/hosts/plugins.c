/* A host that loads and unloads libraries. */
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>

/* Loads a library, runs it and unloads it. Returns the address of its entry point. */
static inline __attribute__((always_inline)) uintptr_t visit(const char *name, unsigned long rounds)
{
	void *library = dlopen(name, RTLD_NOW);

	CHECK(library);
	void (*entry)(unsigned long) = (void (*)(unsigned long))dlsym(library, "plugin_entry");
	entry(rounds);
	CHECK(dlclose(library) == 0);
	return (uintptr_t)entry;
}

/* Varies the length of each visit. A fixed length could alias with the kernel's tick, and give one
 * library every sample.
 */
static unsigned long uneven_rounds(void)
{
	static unsigned seed = 1;

	return 500000 + (unsigned long)rand_r(&seed) % 5000000;
}

static NAMED uintptr_t visit_alpha(const char *name)
{
	return visit(name, uneven_rounds());
}

static NAMED uintptr_t visit_omega(const char *name)
{
	return visit(name, uneven_rounds());
}

/* take_turns ALPHA OMEGA */
static void take_turns(char **arguments)
{
	unsigned shared = 0;

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < 600 * NS_PER_MS)
		shared += visit_alpha(arguments[0]) == visit_omega(arguments[1]);
	report("turns_at_one_address", shared);
}

SCENARIO_MAIN(SCENARIO(take_turns))
