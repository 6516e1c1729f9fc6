/* Builds the parts that every kind of sample has: a stack, including an interpreter's frames, and
 * tags. Safe in a handler and in an allocator's hook. */
#ifndef COLLECTOR_SAMPLING_STACK_H
#define COLLECTOR_SAMPLING_STACK_H

#include "collector/interpreter.h"
#include "collector/sampling/thread.h"

#define STACK_THREAD_NAME_BYTES 16
#define STACK_MAX_TAG_BYTES                                                                        \
	(3 * RINGPROF_TAGS_MAX_BYTES + sizeof(struct tag_header) + STACK_THREAD_NAME_BYTES)

struct stack_request {
	enum record_type type;
	uint64_t weight;
	const struct thread *thread;
	const struct registers *registers; /* NULL when there is no native stack to be had */
	struct stack_bounds bounds; /* what may be read directly; zeros for another thread's */
	const ucontext_t *context;  /* NULL outside a handler */
	bool is_own_thread;
	bool is_in_kernel; /* for a CPU sample */
	/* On entry, the thread's tags. On return, the tags for the sample, which may be in
	 * `scratch_tags`. */
	const struct tag_set *tags;
	struct ringprof_saved_tags *scratch_tags;
	bool is_provisional; /* on return: a later try may give a better stack */
};

/* The attached binding, or NULL. */
extern const struct interpreter *_Atomic stack_interpreter;
/* Under the lock, after a binding is attached and at each start. Locates the binding's code, so
 * that time in it counts as ours and its frames are left out. */
void stack_find_binding(void);

/* With the recording open. Needs THREAD_WORK_STACK_BYTES of stack, less the size of the caller's
 * `trace->frames`. False when an interpreter has deferred a CPU sample, and will write it
 * itself. */
bool stack_take(struct stack_request *request, struct stack_trace *trace);

/* Joins a record's tags: first the process's; then the name of thread `tid`, if names are wanted
 * and it is the caller; then, unless `own` is NULL, the tags assigned to the thread and `own`.
 * Returns their size, or -EAGAIN when they can't be read. The caller then drops the sample, which
 * is better than giving it the wrong tags. */
int stack_join_tags(uint32_t tid, const struct tag_set *own, uint8_t out[STACK_MAX_TAG_BYTES]);
/* The same for any thread. `name` is used as its name, unless it is empty. */
int stack_join_named_tags(uint32_t tid, const char name[STACK_THREAD_NAME_BYTES],
			  const struct tag_set *own, uint8_t out[STACK_MAX_TAG_BYTES]);

#endif
