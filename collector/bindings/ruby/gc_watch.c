#include "collector/bindings/ruby/gc_watch.h"
#include "collector/bindings/ruby/vm.h"

#include <pthread.h>
#include <ruby/vm.h>
#include <stdatomic.h>
#include <time.h>

#define WAIT_STEP_NS 20000
#define WAIT_STEPS 50000

/* All sequentially consistent. A reader increments `readers` and then reads the other fields; the
 * garbage collector changes the other fields and then reads `readers`. So at least one sees the
 * other. */
static struct {
	_Atomic uint32_t readers;
	_Atomic uint32_t collections;
	_Atomic uint32_t major_collections;
	/* The last major collection that a reader has seen paused or ended after its marking. From
	 * then on it can't compact. */
	_Atomic uint32_t last_paused_major;
	_Atomic uintptr_t major_thread;
	_Atomic bool is_gone;
} watch __attribute__((aligned(32)));

static VALUE major_by;

static void wait_for_readers(void)
{
	for (int step = 0; watch.readers && step < WAIT_STEPS; step++)
		nanosleep(&(struct timespec){.tv_nsec = WAIT_STEP_NS}, NULL);
}

/* Our object has no write barriers, so Ruby marks it in the final marking step of every collection,
 * before anything is freed or moved. */
static void on_mark(void *unused)
{
	(void)unused;
	if (!rb_during_gc())
		return;
	watch.collections++;
	if (NIL_P(rb_gc_latest_gc_info(major_by)))
		return;
	watch.major_thread = (uintptr_t)pthread_self();
	watch.major_collections++;
	wait_for_readers();
}

/* Runs after the last at_exit block, and before the interpreter is torn down. */
static void on_free(void *unused)
{
	(void)unused;
	watch.is_gone = true;
	wait_for_readers();
}

static void on_vm_end(ruby_vm_t *vm)
{
	on_free(vm);
}

void gc_watch_start(void)
{
	static const rb_data_type_t type = {
		.wrap_struct_name = "ringprof/gc_watch",
		.function = {.dmark = on_mark, .dfree = on_free},
		.flags = RUBY_TYPED_FREE_IMMEDIATELY,
	};

	major_by = ID2SYM(rb_intern("major_by"));
	rb_gc_latest_gc_info(major_by); /* the first call allocates */
	rb_gc_register_mark_object(TypedData_Wrap_Struct(0, &type, &watch));
	ruby_vm_at_exit(on_vm_end);
}

void gc_watch_after_fork(void)
{
	watch.readers = 0;
}

enum gc_state gc_watch_enter(struct gc_epochs *epochs)
{
	watch.readers++;
	if (watch.is_gone)
		return GC_VM_GONE;

	uint32_t majors = watch.major_collections;
	*epochs = (struct gc_epochs){.young = watch.collections * 2, .old = majors * 2 + 1};
	if (!rb_during_gc()) {
		if (watch.last_paused_major != majors)
			watch.last_paused_major = majors;
		return GC_IDLE;
	}
	return watch.last_paused_major == majors || watch.major_thread == (uintptr_t)pthread_self()
		       ? GC_RUNNING
		       : GC_MAY_COMPACT;
}

void gc_watch_leave(void)
{
	watch.readers--;
}
