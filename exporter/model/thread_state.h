/* What a thread was doing during a wall sample, as its label tells. */
#ifndef EXPORTER_MODEL_THREAD_STATE_H
#define EXPORTER_MODEL_THREAD_STATE_H

#include <string.h>

#define LABEL_THREAD_STATE "thread_state"

enum thread_state {
	THREAD_RUNNING,
	THREAD_RUNNABLE,
	THREAD_BLOCKED,
	THREAD_UNKNOWN,
	THREAD_STATE_COUNT,
};

static inline const char *thread_state_name(enum thread_state state)
{
	return (const char *const[]){"running", "runnable", "blocked", "unknown"}[state];
}

static inline enum thread_state thread_state_named(const void *name, size_t size)
{
	enum thread_state state = 0;

	while (state < THREAD_UNKNOWN && (strlen(thread_state_name(state)) != size ||
					  memcmp(thread_state_name(state), name, size) != 0))
		state++;
	return state;
}

#endif
