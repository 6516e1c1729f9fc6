/* Stacks for taking heap samples on. Any thread may allocate: one whose stack is nearly full, one
 * that we don't know, or one that has begun to end. */
#ifndef COLLECTOR_HEAP_WORK_STACK_H
#define COLLECTOR_HEAP_WORK_STACK_H

#include <stdbool.h>

/* Before the first sample. Errors are those of own_region_new(). */
int work_stack_prepare(void);
/* Calls function(argument) there, with every signal blocked. False when there is no memory. */
bool work_stack_run(void (*function)(void *argument), void *argument);
/* In a forked child, where the threads that were using them don't exist. */
void work_stack_release_all(void);

#endif
