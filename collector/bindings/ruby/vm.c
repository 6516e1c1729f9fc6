#include "collector/bindings/ruby/vm.h"
#include "shm/base/raw_syscall.h"

#include <link.h>
#include <pthread.h>
#include <ruby/ractor.h>

/* Ruby's thread struct begins with pointers: to its Thread object, its fiber and a few more. */
#define THREAD_POINTER_WORDS 7
#define THREAD_OBJECT_WORD 2
#define SELF_POINTER_WORDS 512

const struct interpreter_services *collector;

/* The offsets of Ruby's thread-local variables from pthread_self(), or 0 when unknown. Ruby is
 * loaded with the program, so they are the same on every thread. */
static ptrdiff_t fiber_off;
static ptrdiff_t thread_off;
static ptrdiff_t robust_list_off;

/* A dummy fiber for vm_lookups_lock(). Every word points at itself, so any chain of pointers stays
 * inside the array, and different chains end at different words. */
static const void *self_pointers[SELF_POINTER_WORDS];

struct variables {
	const uintptr_t *words;
	size_t count;
};

static int find_variables(struct dl_phdr_info *module, size_t size, void *out)
{
	size_t bytes = 0;
	bool is_ruby = false;

	(void)size;
	for (size_t i = 0; i < module->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
		uintptr_t start = module->dlpi_addr + segment->p_vaddr;

		if (segment->p_type == PT_TLS)
			bytes = segment->p_memsz;
		else if (segment->p_type == PT_LOAD)
			is_ruby |= (uintptr_t)rb_profile_frames - start < segment->p_memsz;
	}
	if (is_ruby && module->dlpi_tls_data)
		*(struct variables *)out =
			(struct variables){module->dlpi_tls_data, bytes / sizeof(uintptr_t)};
	return is_ruby;
}

static bool is_fiber_of(const uintptr_t *thread, uintptr_t word)
{
	const struct vm_fiber *fiber = (const struct vm_fiber *)word;

	for (size_t i = THREAD_OBJECT_WORD + 1; word && i < THREAD_POINTER_WORDS; i++)
		if (thread[i] == word)
			return vm_frame_is_on_stack(fiber, fiber->top) &&
			       fiber->catch_point > (uintptr_t)__builtin_frame_address(0);
	return false;
}

/* Returns the address of the thread's robust futex list, or 0. libc keeps that list inside its
 * pthread struct. */
static uintptr_t robust_list_of(uint32_t tid)
{
	uintptr_t list = 0;
	size_t size;

	raw_syscall(SYS_get_robust_list, tid, &list, &size);
	return list;
}

bool vm_find_layout(void)
{
	VALUE object = rb_thread_current();
	const uintptr_t *thread = rb_check_typeddata(object, RTYPEDDATA_TYPE(object));
	uintptr_t self = (uintptr_t)pthread_self();
	struct variables variables = {0};
	ptrdiff_t found = 0;

	if (VM_VERSION < VM_OLDEST_VERSION || VM_VERSION > VM_NEWEST_VERSION ||
	    thread[THREAD_OBJECT_WORD] != object)
		return false;
	dl_iterate_phdr(find_variables, &variables);
	for (size_t i = 0; i < variables.count; i++) {
		ptrdiff_t offset = (ptrdiff_t)((uintptr_t)&variables.words[i] - self);

		if (variables.words[i] == (uintptr_t)thread)
			thread_off = offset;
		else if (is_fiber_of(thread, variables.words[i]))
			found = offset;
	}
	for (size_t i = 0; i < SELF_POINTER_WORDS; i++)
		self_pointers[i] = &self_pointers[i];
	fiber_off = thread_off ? found : 0;
	return fiber_off != 0;
}

static const void *volatile *own_variable(ptrdiff_t offset)
{
	return (const void *volatile *)((uintptr_t)pthread_self() + offset);
}

/* A native thread that is waiting to be reused has no Ruby thread, but still points to a stale
 * fiber. */
const struct vm_fiber *vm_own_fiber(void)
{
	return fiber_off && *own_variable(thread_off) ? *own_variable(fiber_off) : NULL;
}

/* Finds the pthread_t of a thread that started before the collector, and is known only by its id.
 * The robust list lies at the same offset in every thread's pthread struct. */
static uintptr_t pthread_of(uint32_t tid)
{
	uintptr_t list = robust_list_of(tid);

	if (list && !robust_list_off) {
		uintptr_t own = robust_list_of(0);

		robust_list_off = own ? (ptrdiff_t)(own - (uintptr_t)pthread_self()) : 0;
	}
	return list && robust_list_off ? list - robust_list_off : 0;
}

const struct vm_fiber *vm_fiber_of(const struct interpreter_sample *sample)
{
	uintptr_t thread = 0;
	uintptr_t fiber = 0;

	if (sample->is_own_thread || !fiber_off)
		return vm_own_fiber();

	uintptr_t pthread = sample->pthread ? sample->pthread : pthread_of(sample->tid);
	if (!pthread || !collector->copy(&thread, pthread + thread_off, sizeof thread) || !thread ||
	    !collector->copy(&fiber, pthread + fiber_off, sizeof fiber))
		return NULL;
	return (const struct vm_fiber *)fiber;
}

const struct vm_fiber *vm_swap_current_fiber(const struct vm_fiber *fiber)
{
	const struct vm_fiber *previous = *own_variable(fiber_off);

	*own_variable(fiber_off) = fiber;
	return previous;
}

/* Ruby does not export its multi-Ractor flag. But rb_ractor_stdout() follows pointers from the
 * current fiber to its Ractor only when that flag is set. So we swap in the dummy fiber, and see
 * whether the result points into it. */
bool vm_lookups_lock(void)
{
	const struct vm_fiber *previous =
		vm_swap_current_fiber((const struct vm_fiber *)self_pointers);
	bool locks = rb_ractor_stdout() - (VALUE)self_pointers < sizeof self_pointers;

	vm_swap_current_fiber(previous);
	return locks;
}
