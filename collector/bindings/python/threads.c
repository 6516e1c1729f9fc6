#include "collector/bindings/python/threads.h"

#define MAX_EARLIER_THREADS 512
#define MAX_LISTED_STATES 8192
#define SEARCH_CACHE_SLOTS 1024

/* The cached result of searching the interpreter's list for a thread's state. Only the helper
 * thread searches. */
struct cached_search {
	uint32_t tid;
	uintptr_t address; /* 0: the thread has no state */
	uint64_t id;       /* the state's id, or else the newest state's id at the time */
};

static struct earlier_thread earlier_threads[MAX_EARLIER_THREADS];
static _Atomic uint32_t earlier_count;
static struct cached_search search_cache[SEARCH_CACHE_SLOTS];

void threads_note_earlier(const struct earlier_thread *thread)
{
	uint32_t count = earlier_count;

	if (!thread) {
		earlier_count = 0;
	} else if (count < MAX_EARLIER_THREADS) {
		earlier_threads[count] = *thread;
		earlier_count = count + 1;
	}
}

bool threads_is_real(unsigned long ident)
{
	for (PyThreadState *state = PyInterpreterState_ThreadHead(PyInterpreterState_Get()); state;
	     state = PyThreadState_Next(state))
		if (state->thread_id == ident)
			return true;
	return false;
}

/* NULL for a thread that came later. */
static const struct earlier_thread *find_earlier(uint32_t tid)
{
	for (uint32_t i = 0, count = earlier_count; i < count; i++)
		if (earlier_threads[i].tid == tid)
			return &earlier_threads[i];
	return NULL;
}

static bool copy_state(struct python_thread *thread, uintptr_t address)
{
	thread->address = address;
	thread->state = &thread->copy;
	return address && collector->copy(&thread->copy, address, sizeof thread->copy);
}

/* Whether the state's thread has taken it over. A new thread's state is made by its parent, and may
 * have the parent's `thread_id` at first. */
static bool is_bound(const PyThreadState *state)
{
	return state->thread_id != 0 && state->gilstate_counter > 0;
}

static bool belongs_to(const PyThreadState *state, const struct interpreter_sample *sample)
{
	const struct earlier_thread *earlier = sample->pthread ? NULL : find_earlier(sample->tid);
	uintptr_t pthread = earlier ? earlier->pthread : sample->pthread;

#if PYTHON_MINOR >= 11
	if (!pthread)
		return is_bound(state) && state->native_thread_id == sample->tid;
#endif
	return is_bound(state) && state->thread_id == pthread;
}

static bool find_other(const struct interpreter_sample *sample, struct python_thread *thread)
{
	struct cached_search *last = &search_cache[sample->tid % SEARCH_CACHE_SLOTS];
	PyInterpreterState *interpreter = PyInterpreterState_Main();
	bool was_seen = last->tid == sample->tid;

	if (was_seen && copy_state(thread, last->address) && thread->copy.id == last->id &&
	    belongs_to(&thread->copy, sample))
		return true;
	if (!interpreter ||
	    !copy_state(thread, (uintptr_t)PyInterpreterState_ThreadHead(interpreter)))
		return false;

	uint64_t newest_id = thread->copy.id;
	bool all_bound = true;
	if (was_seen && !last->address && last->id == newest_id)
		return false;
	for (int i = 0; i < MAX_LISTED_STATES; i++) {
		if (belongs_to(&thread->copy, sample)) {
			*last = (struct cached_search){sample->tid, thread->address,
						       thread->copy.id};
			return true;
		}
		all_bound &= is_bound(&thread->copy);
		/* An unbound state may yet become this thread's, so cache no miss past one. */
		if (!thread->copy.next && all_bound)
			*last = (struct cached_search){sample->tid, 0, newest_id};
		if (!copy_state(thread, (uintptr_t)thread->copy.next))
			break;
	}
	return false;
}

bool threads_find(const struct interpreter_sample *sample, struct python_thread *thread)
{
	if (!sample->is_own_thread)
		return find_other(sample, thread);
	thread->state = PyGILState_GetThisThreadState();
	thread->address = (uintptr_t)thread->state;
	return thread->state != NULL;
}

bool threads_holds_gil(const struct python_thread *thread)
{
#if PYTHON_MINOR >= 12
	return thread->state->_status.active;
#else
	return (uintptr_t)_PyThreadState_UncheckedGet() == thread->address;
#endif
}
