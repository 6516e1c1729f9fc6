/* Whatever the registers and the stack hold, unwinding ends and nothing faults. */
#include "collector/unwind/memory_view.h"
#include "collector/unwind/rule_cache.h"
#include "collector/unwind/unwind.h"
#include "shm/ring/layout.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#define STACK_WORDS 8192
#define DEPTH 64

static _Atomic uintptr_t unloading_code;
static atomic_bool is_over;

static uint64_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005U + 1442695040888963407U;
	return *state >> 16;
}

/* Mostly stack and code addresses, so that walks get somewhere, and some that are neither. */
static uint64_t random_word(uint64_t *state, const uint64_t *stack)
{
	uint64_t offset = next_random(state);

	switch (next_random(state) % 8) {
	case 0:
		return offset << 16;
	case 1:
		return offset % 4096;
	case 2:
	case 3:
		return (uintptr_t)(stack + offset % (STACK_WORDS + 64));
	case 4:
	case 5:
		return unloading_code + offset % 65536;
	default:
		return (uintptr_t)dlsym(RTLD_NEXT, "abort") + offset % (1 << 20);
	}
}

static void walk_garbage(enum unwinder_kind kind, int rounds)
{
	const size_t size = STACK_WORDS * sizeof(uint64_t);
	uint64_t *stack =
		mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint64_t state = 1;
	size_t longest = 0;
	int incomplete = 0;

	cr_assert_eq(mprotect(stack + STACK_WORDS, size, PROT_NONE), 0);
	for (size_t i = 0; i < STACK_WORDS; i++)
		stack[i] = random_word(&state, stack);
	for (int round = 0; round < rounds; round++) {
		struct stack_bounds bounds = {(uintptr_t)stack,
					      round % 2 ? (uintptr_t)stack + size : 0};
		struct registers registers = {.known = REGISTER_BIT(REGISTER_COUNT) - 1,
					      .interrupted = true};
		uint64_t frames[DEPTH];
		struct stack_trace trace = {.frames = frames, .capacity = DEPTH};

		for (size_t i = 0; i < REGISTER_COUNT; i++)
			registers.value[i] = stack[next_random(&state) % STACK_WORDS];
		registers.value[REGISTER_SP] =
			(uintptr_t)(stack + next_random(&state) % STACK_WORDS);
		registers.pc = random_word(&state, stack);
		unwind_stack(kind, &registers, bounds, &trace);
		incomplete += (trace.flags & RECORD_INCOMPLETE) != 0;
		longest = trace.count > longest ? trace.count : longest;
	}
	cr_expect(longest >= 4 && longest <= DEPTH);
	cr_expect_gt(incomplete, rounds * 8 / 10);
}

static void *load_and_unload(void *unused)
{
	while (!is_over) {
		void *library = dlopen("libzstd.so.1", RTLD_NOW);

		unloading_code = (uintptr_t)dlsym(library, "ZSTD_compress");
		dlclose(library);
	}
	return unused;
}

static void race_with_dlclose(enum unwinder_kind kind, int rounds)
{
	pthread_t loader;

	cr_assert_eq(unwind_prepare(kind), 0);
	cr_assert_eq(pthread_create(&loader, NULL, load_and_unload, NULL), 0);
	while (!unloading_code)
		sched_yield();
	walk_garbage(kind, rounds);
	is_over = true;
	pthread_join(loader, NULL);
}

Test(unwind_garbage, eh_frame_survives_a_racing_dlclose)
{
	race_with_dlclose(UNWINDER_EH_FRAME, 30000);
}

Test(unwind_garbage, frame_pointers_survive_a_racing_dlclose)
{
	race_with_dlclose(UNWINDER_FRAME_POINTER, 10000);
}

Test(unwind_garbage, libunwind_survives_a_racing_dlclose)
{
	race_with_dlclose(UNWINDER_LIBUNWIND, 3000);
}

Test(unwind_garbage, without_process_vm_readv)
{
	view_avoid_process_vm_readv();
	cr_assert_eq(unwind_prepare(UNWINDER_EH_FRAME), 0);
	unloading_code = (uintptr_t)dlsym(dlopen("libzstd.so.1", RTLD_NOW), "ZSTD_compress");
	walk_garbage(UNWINDER_EH_FRAME, 10000);
}

Test(rule_cache, a_torn_entry_is_a_miss)
{
	static struct rule_cache cache;
	const union rule first = {.kind = RULE_SIMPLE, .cfa_offset = 8};
	union rule found;

	for (uint64_t key = 4096; key < 4096 + 1000; key++) {
		const union rule second = {.kind = RULE_SIMPLE, .cfa_offset = (int64_t)key};
		struct rule_entry *set = rule_cache_set_of(&cache, key);

		memset(set, 0, RULE_CACHE_WAYS * sizeof *set);
		rule_cache_add(&cache, key, first, 0);
		cr_assert(rule_cache_find(&cache, key, &found) && found.word == first.word);
		set[0].rule = second.word;
		cr_assert_not(rule_cache_find(&cache, key, &found));
	}
}
