/* From a sampled thread to its Python state. */
#ifndef COLLECTOR_BINDINGS_PYTHON_THREADS_H
#define COLLECTOR_BINDINGS_PYTHON_THREADS_H

#include "collector/bindings/python/binding.h"

#define THREAD_NAME_TAG "thread_name"

/* A thread that was running before the start, and so can't introduce itself. */
struct earlier_thread {
	uint32_t tid;
	uintptr_t pthread;
	char name[64]; /* empty when names are not wanted */
};

struct python_thread {
	uintptr_t address;
	const PyThreadState *state; /* the real one, or `copy` for another thread's */
	PyThreadState copy;
};

/* With the GIL, while nothing is sampled. NULL forgets them all. Past a limit it does nothing. */
void threads_note_earlier(const struct earlier_thread *thread);

/* These are safe in a handler. The first gives NULL for a thread that came later. */
const struct earlier_thread *threads_find_earlier(uint32_t tid);
/* False for a thread that Python doesn't know. */
bool threads_find(const struct interpreter_sample *sample, struct python_thread *thread);
bool threads_holds_gil(const struct python_thread *thread);

#endif
