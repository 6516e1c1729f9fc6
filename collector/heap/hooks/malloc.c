/*
 * Interposes malloc and its relatives, whichever allocator provides them.
 *
 * malloc and free end in a tail call to the real allocator. The other functions mute sampling while
 * it runs, because an allocator may implement them by calling malloc, which leads back here.
 */
#include "collector/heap/hooks/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

_Thread_local struct hooks_block hooks_last_block;

static void *first_malloc(size_t size);
static void first_free(void *block);

/* The real allocator's functions, or NULL for those that it lacks. Threads that race to look them
 * up store the same values. */
static struct {
	void *(*malloc)(size_t);
	void (*free)(void *);
	void *(*calloc)(size_t, size_t);
	void *(*realloc)(void *, size_t);
	int (*posix_memalign)(void **, size_t, size_t);
	void *(*aligned_alloc)(size_t, size_t);
	void *(*memalign)(size_t, size_t);
	void *(*valloc)(size_t);
	void *(*pvalloc)(size_t);
	_Atomic bool are_found;
} next = {.malloc = first_malloc, .free = first_free};

/* The free and realloc that the program's own calls reach. libc builds free_sized and reallocarray
 * on them, so we do too. They are ours, unless the program has an allocator ahead of the hooks,
 * whose blocks must never reach the `next` allocator. */
static struct {
	void (*free)(void *);
	void *(*realloc)(void *, size_t);
} global;

#define FIND(name) (next.name = (__typeof__(next.name))find(#name))

static void *find(const char *name)
{
	void *function = dlsym(RTLD_NEXT, name);

	if (!function)
		dlerror(); /* clear the error, or the host would find it */
	return function;
}

/* Looks up the real allocator. In older glibc, dlsym calls calloc; that nested call gets false, and
 * dlsym copes with the failed allocation. */
static OUT_OF_LINE bool find_allocator(void)
{
	static _Thread_local volatile bool is_finding;
	int saved_errno = errno;

	if (is_finding)
		return next.calloc;
	is_finding = true;
	ringprof_private_heap_thread.muted++;
	FIND(free);
	FIND(malloc);
	FIND(realloc);
	FIND(calloc);
	FIND(posix_memalign);
	FIND(aligned_alloc);
	FIND(memalign);
	FIND(valloc);
	FIND(pvalloc);
	global.free = (__typeof__(global.free))dlsym(RTLD_DEFAULT, "free");
	global.realloc = (__typeof__(global.realloc))dlsym(RTLD_DEFAULT, "realloc");
	ringprof_private_heap_thread.muted--;
	is_finding = false;
	atomic_store_explicit(&next.are_found, true, memory_order_release);
	errno = saved_errno;
	return true;
}

static bool has_allocator(void)
{
	return atomic_load_explicit(&next.are_found, memory_order_acquire) || find_allocator();
}

static void *no_memory(void)
{
	errno = ENOMEM;
	return NULL;
}

static void *first_malloc(size_t size)
{
	return has_allocator() ? next.malloc(size) : no_memory();
}

static void first_free(void *block)
{
	if (block && has_allocator())
		next.free(block);
}

__attribute__((constructor)) static void hooks_at_load(void)
{
	ringprof_private_heap_hooks_loaded();
}

static OUT_OF_LINE void *malloc_when_due(size_t size, const void *caller)
{
	uint32_t interval = ringprof_private_heap_due(size, caller);

	return hooks_note(next.malloc(size), size, interval);
}

static OUT_OF_LINE void free_when_sampled(void *block)
{
	ringprof_private_heap_forget(block);
	next.free(block);
}

#define MUTED(call)                                                                                \
	({                                                                                         \
		ringprof_private_heap_thread.muted++;                                              \
		__auto_type result_ = (call);                                                      \
		ringprof_private_heap_thread.muted--;                                              \
		result_;                                                                           \
	})

#define FORWARD(name, size, ...)                                                                   \
	(has_allocator() && next.name ? hooks_count(MUTED(next.name(__VA_ARGS__)), size, CALLER)   \
				      : no_memory())

static void *resize(void *block, size_t size, const void *caller)
{
	if (!has_allocator())
		return no_memory();

	uint64_t ticket = heap_may_be_sampled(block) ? ringprof_private_heap_move_begin(block) : 0;
	void *result = MUTED(next.realloc(block, size));

	/* With a size of 0, NULL is no failure: the block was freed. */
	if (ticket)
		ringprof_private_heap_move_end(ticket, result || size == 0);
	return hooks_count(result, size, caller);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */

HOOK void *malloc(size_t size)
{
	if (heap_ignores(size))
		return next.malloc(size);
	return malloc_when_due(size, CALLER);
}

HOOK void free(void *block)
{
	if (heap_may_be_sampled(block))
		free_when_sampled(block);
	else
		next.free(block);
}

/* C23 functions, which not every libc declares. A plain free is always a valid substitute. */
HOOK void free_sized(void *block, size_t size);
HOOK void free_aligned_sized(void *block, size_t alignment, size_t size);
HOOK void *pvalloc(size_t size); /* NOLINT(readability-redundant-declaration): musl lacks it */

void free_sized(void *block, size_t size)
{
	(void)size;
	if (has_allocator())
		global.free(block);
}

void free_aligned_sized(void *block, size_t alignment, size_t size)
{
	(void)alignment;
	(void)size;
	if (has_allocator())
		global.free(block);
}

HOOK void *calloc(size_t count, size_t size)
{
	return FORWARD(calloc, count * size, count, size);
}

HOOK void *realloc(void *block, size_t size)
{
	return resize(block, size, CALLER);
}

HOOK void *reallocarray(void *block, size_t count, size_t size)
{
	size_t total;

	if (__builtin_mul_overflow(count, size, &total) || !has_allocator())
		return no_memory();
	return global.realloc(block, total);
}

HOOK int posix_memalign(void **out, size_t alignment, size_t size)
{
	int error = has_allocator() ? MUTED(next.posix_memalign(out, alignment, size)) : ENOMEM;

	if (error == 0)
		hooks_count(*out, size, CALLER);
	return error;
}

HOOK void *aligned_alloc(size_t alignment, size_t size)
{
	return FORWARD(aligned_alloc, size, alignment, size);
}

HOOK void *memalign(size_t alignment, size_t size)
{
	return FORWARD(memalign, size, alignment, size);
}

HOOK void *valloc(size_t size)
{
	return FORWARD(valloc, size, size);
}

void *pvalloc(size_t size)
{
	return FORWARD(pvalloc, size, size);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
