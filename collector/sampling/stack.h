/* What every kind of sample is made of: a stack, with an interpreter's frames, and tags. Safe in a
 * handler and in an allocator's hook. */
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
	/* The thread's. On return, those that the sample should carry, perhaps in `scratch_tags`.
	 */
	const struct tag_set *tags;
	struct ringprof_saved_tags *scratch_tags;
	bool is_provisional; /* on return: the interpreter may know better later */
};

/* NULL while there is none. */
extern const struct interpreter *_Atomic stack_interpreter;
/* Under the lock, after a binding is attached and at each start. Our time in it is then told from
 * the host's, and its frames are left out. */
void stack_find_binding(void);

/* With the recording open. Needs THREAD_WORK_STACK_BYTES, less the caller's `trace->frames`. False
 * when an interpreter has taken a CPU sample over. */
bool stack_take(struct stack_request *request, struct stack_trace *trace);

/* A record's tags: the process's; the name of thread `tid`, if that is wanted and is the caller;
 * then, unless `own` is NULL, those assigned to it and `own`. Returns their size, or -EAGAIN when
 * the process's can't be read: better lost than under the wrong tags. */
int stack_join_tags(uint32_t tid, const struct tag_set *own, uint8_t out[STACK_MAX_TAG_BYTES]);
/* The same for any thread, which goes by `name` unless that is empty. */
int stack_join_named_tags(uint32_t tid, const char name[STACK_THREAD_NAME_BYTES],
			  const struct tag_set *own, uint8_t out[STACK_MAX_TAG_BYTES]);

#endif
