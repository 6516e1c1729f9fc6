/*
 * Interposes C++'s operators new and delete.
 *
 * Each one forwards to the operator that the program would have used without us, which deals with
 * new-handlers and exceptions. An exception can pass through our frames, since they hold no
 * resources.
 *
 * An allocator's own `new` bypasses malloc, so it must be counted here. The C++ library's `new`
 * calls malloc, and must not be counted twice. We find out which kind an operator is at its first
 * call.
 */
#include "collector/heap/hooks/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

/* One signature serves all operators: each takes at most three words, and ignores the argument
 * registers that it does not use. */
typedef void *new_function(size_t size, uintptr_t second, uintptr_t third);
typedef void delete_function(void *block, uintptr_t second, uintptr_t third);

enum form {
	FORM_ARRAY = 1 << 0,
	FORM_NOTHROW = 1 << 1,
	FORM_ALIGNED = 1 << 2,
};

#define EACH_NEW(APPLY)                                                                            \
	APPLY(_Znwm, 0)                                                                            \
	APPLY(_Znam, FORM_ARRAY)                                                                   \
	APPLY(_ZnwmRKSt9nothrow_t, FORM_NOTHROW)                                                   \
	APPLY(_ZnamRKSt9nothrow_t, FORM_ARRAY | FORM_NOTHROW)                                      \
	APPLY(_ZnwmSt11align_val_t, FORM_ALIGNED)                                                  \
	APPLY(_ZnamSt11align_val_t, FORM_ALIGNED | FORM_ARRAY)                                     \
	APPLY(_ZnwmSt11align_val_tRKSt9nothrow_t, FORM_ALIGNED | FORM_NOTHROW)                     \
	APPLY(_ZnamSt11align_val_tRKSt9nothrow_t, FORM_ALIGNED | FORM_ARRAY | FORM_NOTHROW)

#define EACH_DELETE(APPLY)                                                                         \
	APPLY(_ZdlPv, 0)                                                                           \
	APPLY(_ZdaPv, 0)                                                                           \
	APPLY(_ZdlPvm, 0)                                                                          \
	APPLY(_ZdaPvm, 0)                                                                          \
	APPLY(_ZdlPvRKSt9nothrow_t, 0)                                                             \
	APPLY(_ZdaPvRKSt9nothrow_t, 0)                                                             \
	APPLY(_ZdlPvSt11align_val_t, 0)                                                            \
	APPLY(_ZdaPvSt11align_val_t, 0)                                                            \
	APPLY(_ZdlPvmSt11align_val_t, 0)                                                           \
	APPLY(_ZdaPvmSt11align_val_t, 0)                                                           \
	APPLY(_ZdlPvSt11align_val_tRKSt9nothrow_t, 0)                                              \
	APPLY(_ZdaPvSt11align_val_tRKSt9nothrow_t, 0)

enum counting {
	COUNTING_UNKNOWN,
	COUNTED_HERE,
	COUNTED_BY_INNER_HOOK,
};

struct operation {
	void *_Atomic next;             /* the real operator */
	_Atomic enum counting counting; /* set only after `next` is */
	enum form form;
	const char *name;
};

#define DECLARE(symbol, its_form)                                                                  \
	static struct operation operation##symbol = {.name = #symbol, .form = (its_form)};
EACH_NEW(DECLARE)
EACH_DELETE(DECLARE)

#define LIST(symbol, form) &operation##symbol,
static struct operation *const operations[] = {EACH_NEW(LIST) EACH_DELETE(LIST)};

/* Looks up an operator in a library that is already loaded. If it is there, the handle stays open,
 * so that the library can't be unloaded. */
static void *find_in(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
	void *function = handle ? dlsym(handle, name) : NULL;
	Dl_info found;
	Dl_info ours;

	/* In the program, or in a library that links to us, the look-up finds our own operator. */
	if (function && dladdr(function, &found) && dladdr(operations, &ours) &&
	    found.dli_fbase != ours.dli_fbase)
		return function;
	if (handle)
		dlclose(handle);
	return NULL;
}

/* Finds the real operator. RTLD_NEXT is not enough: when a C program loads a C++ plugin, the
 * plugin's C++ runtime is outside the global scope. */
static void *find_for(const void *caller, const char *name)
{
	static const char *const runtimes[] = {"libstdc++.so.6", "libc++.so.1"};
	void *function = dlsym(RTLD_NEXT, name);
	Dl_info module;

	for (size_t i = 0; !function && i < sizeof runtimes / sizeof *runtimes; i++)
		function = find_in(runtimes[i], name);
	if (!function && dladdr(caller, &module) && module.dli_fname)
		function = find_in(module.dli_fname, name);
	return function;
}

/* Fallback operators, for a program whose linker dropped the C++ library because we define all that
 * the program needed from it. Without that library nothing can be thrown or caught, and no
 * new-handler can be set. */
#define PLAIN_NEW(symbol, form)                                                                    \
	static void *plain##symbol(size_t size, uintptr_t second, uintptr_t third)                 \
	{                                                                                          \
		(void)third;                                                                       \
		return plain_new(size, second, form);                                              \
	}

static void *plain_new(size_t size, size_t alignment, enum form form)
{
	void *block = form & FORM_ALIGNED ? memalign(alignment, size ? size : 1)
					  : malloc(size ? size : 1);

	if (!block && !(form & FORM_NOTHROW))
		abort();
	return block;
}

EACH_NEW(PLAIN_NEW)

#define LIST_PLAIN(symbol, form) [form] = plain##symbol,
static new_function *const fallback_operators[] = {EACH_NEW(LIST_PLAIN)};

/* Looks up all operators at once, since a later call may come from a thread that must not wait for
 * the loader's lock. Returns the `wanted` one, or `last_resort` if the process has none. */
static OUT_OF_LINE void *find_operators(struct operation *wanted, void *last_resort,
					const void *caller)
{
	int saved_errno = errno;

	ringprof_private_heap_thread.muted++;
	for (size_t i = 0; i < sizeof operations / sizeof(struct operation *); i++) {
		void *none = NULL;

		if (!operations[i]->next)
			atomic_compare_exchange_strong(&operations[i]->next, &none,
						       find_for(caller, operations[i]->name));
	}
	dlerror(); /* clear the error, or the host would find it */
	ringprof_private_heap_thread.muted--;
	errno = saved_errno;
	if (!wanted->next)
		wanted->next = last_resort;
	return wanted->next;
}

/* A program that has not loaded a C++ runtime yet finds its operators at their first call. */
__attribute__((constructor)) static void find_operators_at_load(void)
{
	ringprof_private_heap_thread.muted++;
	if (dlsym(RTLD_NEXT, operation_Znwm.name))
		find_operators(&operation_Znwm, NULL, NULL);
	dlerror();
	ringprof_private_heap_thread.muted--;
}

static inline void *next_of(struct operation *operation)
{
	return atomic_load_explicit(&operation->next, memory_order_relaxed);
}

static OUT_OF_LINE void *new_of_unknown_kind(size_t size, uintptr_t second, uintptr_t third,
					     struct operation *operation, const void *caller)
{
	new_function *next = next_of(operation);

	if (!next)
		next = find_operators(operation, fallback_operators[operation->form], caller);
	if (heap_is_off() || ringprof_private_heap_thread.muted)
		return next(size, second, third);

	/* Note our caller, so that the sampler can cut new's frames off the stack. Aligned forms
	 * share the slots of the unaligned. */
	ringprof_private_heap_thread.new_callers[operation->form % HEAP_NEW_FORMS] =
		(uintptr_t)caller;
	/* This forces the next malloc onto the slow path, which sets hooks_last_block. */
	heap_drop_countdown();
	hooks_last_block = (struct hooks_block){0};
	void *block = next(size, second, third);
	/* If sampling ended meanwhile, no hook would have noted the block. */
	if (!block || heap_is_off())
		return block;

	/* If a hook saw an allocation that contains this block, the real operator calls malloc. The
	 * start is stored negated, to hide it from leak checkers. */
	bool was_counted =
		(uintptr_t)block + hooks_last_block.negated_start <= hooks_last_block.size;
	atomic_store(&operation->counting, was_counted ? COUNTED_BY_INNER_HOOK : COUNTED_HERE);
	return was_counted ? block : hooks_count(block, size, caller);
}

static OUT_OF_LINE void *new_when_due(size_t size, uintptr_t second, uintptr_t third,
				      new_function *next, const void *caller)
{
	uint32_t interval = ringprof_private_heap_due(size, caller);

	return hooks_note(next(size, second, third), size, interval);
}

static inline __attribute__((always_inline)) void *
run_new(size_t size, uintptr_t second, uintptr_t third, struct operation *operation, enum form form)
{
	/* Acquire: whoever stored `counting` had stored `next` before. */
	enum counting counting = atomic_load_explicit(&operation->counting, memory_order_acquire);
	new_function *next = next_of(operation);

	if (counting == COUNTED_BY_INNER_HOOK)
		ringprof_private_heap_thread.new_callers[form % HEAP_NEW_FORMS] = (uintptr_t)CALLER;
	else if (counting == COUNTING_UNKNOWN)
		return new_of_unknown_kind(size, second, third, operation, CALLER);
	else if (!heap_ignores(size))
		return new_when_due(size, second, third, next, CALLER);
	return next(size, second, third);
}

static OUT_OF_LINE void delete_slowly(void *block, uintptr_t second, uintptr_t third,
				      struct operation *operation, const void *caller)
{
	delete_function *next = next_of(operation);

	if (!next)
		next = find_operators(operation, free, caller);
	ringprof_private_heap_forget(block);
	next(block, second, third);
}

static inline __attribute__((always_inline)) void
run_delete(void *block, uintptr_t second, uintptr_t third, struct operation *operation)
{
	delete_function *next = next_of(operation);

	if (!next || heap_may_be_sampled(block))
		delete_slowly(block, second, third, operation, CALLER);
	else
		next(block, second, third);
}

#define DEFINE_NEW(symbol, form)                                                                   \
	HOOK new_function symbol;                                                                  \
	void *symbol(size_t size, uintptr_t second, uintptr_t third)                               \
	{                                                                                          \
		return run_new(size, second, third, &operation##symbol, form);                     \
	}

#define DEFINE_DELETE(symbol, form)                                                                \
	HOOK delete_function symbol;                                                               \
	void symbol(void *block, uintptr_t second, uintptr_t third)                                \
	{                                                                                          \
		run_delete(block, second, third, &operation##symbol);                              \
	}

EACH_NEW(DEFINE_NEW)
EACH_DELETE(DEFINE_DELETE)
