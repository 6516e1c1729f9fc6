/* The public calls that tag a thread from outside. */
#include "collector/base/kernel.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/control/launch.h"
#include "collector/sampling/registry.h"
#include "collector/sampling/self.h"
#include "collector/tags/assigned_tags.h"

/* The longest that we wait for a new thread to begin. */
#define START_WAITS 5000
#define START_WAIT_NS (NS_PER_MS / 5)

struct assignment {
	uintptr_t pthread;
	const struct thread *thread; /* NULL: not the caller */
	struct tag_change tag;
	bool adds;
};

static int assign(void *argument)
{
	const struct assignment *wanted = argument;
	const struct thread *thread =
		wanted->thread ? wanted->thread : registry_find_pthread(wanted->pthread);

	if (thread)
		return assigned_tags_change(thread->tid, &wanted->tag, wanted->adds);
	return wanted->adds ? -ESRCH : 0;
}

static int change(pthread_t pthread, const char *key, const char *value, bool adds)
{
	struct assignment wanted = {.pthread = (uintptr_t)pthread, .adds = adds};

	if (!launch_once() || !process_is_ours())
		return 0;
	if (!value)
		return last_error_set_fixed(-EINVAL, "a tag's value must not be NULL");
	int result = tag_change_from_text(&wanted.tag, key, value);
	if (result < 0)
		return result;

	if (wanted.pthread == (uintptr_t)pthread_self())
		wanted.thread = self_register();
	for (int waits = 0;; waits++) {
		bool may_be_starting = atomic_load(&self_threads_starting) > 0;

		result = lock_run(assign, &wanted);
		if (result != -ESRCH || !may_be_starting || waits == START_WAITS)
			break;
		kernel_sleep_ns(START_WAIT_NS);
	}
	if (result == -ESRCH)
		return last_error_set_fixed(result, "that thread has ended, or is not known");
	return result;
}

int ringprof_thread_tag_add(pthread_t thread, const char *key, const char *value)
{
	return change(thread, key, value, true);
}

int ringprof_thread_tag_remove(pthread_t thread, const char *key, const char *value)
{
	return change(thread, key, value, false);
}
