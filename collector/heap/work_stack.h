/* Provides the stacks that heap samples are taken on, and spans written. We can't use the thread's
 * own: it may be nearly full, or the thread may be unknown to us, or exiting. */
#ifndef COLLECTOR_HEAP_WORK_STACK_H
#define COLLECTOR_HEAP_WORK_STACK_H

#include <stdbool.h>

/* Without it, only registered threads get a stack. Errors are those of own_region_new(). */
int work_stack_prepare(void);
/* Calls function(argument) on such a stack, with every signal blocked. Returns false when there is
 * no memory for one. */
bool work_stack_run(void (*function)(void *argument), void *argument);
/* In a forked child. Frees the stacks that were in use, since their threads don't exist there. */
void work_stack_release_all(void);

#endif
