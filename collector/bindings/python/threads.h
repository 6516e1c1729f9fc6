/* Finds the PyThreadState of a sampled thread. */
#ifndef COLLECTOR_BINDINGS_PYTHON_THREADS_H
#define COLLECTOR_BINDINGS_PYTHON_THREADS_H

#include "collector/bindings/python/binding.h"

/* A thread that was already running when profiling started, and so can't register itself. */
struct earlier_thread {
	uint32_t tid;
	uintptr_t pthread;
};

struct python_thread {
	uintptr_t address;
	const PyThreadState *state; /* the real one, or `copy` for another thread's */
	PyThreadState copy;
};

/* With the GIL, while nothing is sampled. Remembers a thread that was running before profiling
 * began, up to MAX_EARLIER_THREADS of them. NULL forgets them all. */
void threads_note_earlier(const struct earlier_thread *thread);
/* With the GIL. Whether `ident` belongs to a real thread, and not to one of gevent's greenlets. */
bool threads_is_real(unsigned long ident);

/* These two are safe in a handler. The first is false for a thread that Python doesn't know. */
bool threads_find(const struct interpreter_sample *sample, struct python_thread *thread);
bool threads_holds_gil(const struct python_thread *thread);

#endif
