#include "collector/sampling/notifications.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/sampling/self.h"

typedef void notify_function(union sigval value);

/* A notification may still run after its timer is deleted, so we can't keep state per timer.
 * Instead each distinct function gets a permanent entry point, and the host's value passes through
 * unchanged. */
struct target {
	notify_function *function;
	size_t stack_bytes;
};

#define FOR_EACH_TARGET(apply)                                                                     \
	apply(0) apply(1) apply(2) apply(3) apply(4) apply(5) apply(6) apply(7) apply(8) apply(9)  \
		apply(10) apply(11) apply(12) apply(13) apply(14) apply(15)
#define TARGET_COUNT 16

static struct target targets[TARGET_COUNT];

static __attribute__((noinline)) notify_function *enter(const struct target *target,
							struct registers caller)
{
	/* musl has one thread for all notifications of a timer. */
	if (!self_thread)
		self_register_new((uintptr_t)target->function, target->stack_bytes, &caller);
	return target->function;
}

/* These end in a tail call, and so leave no frame. */
#define DEFINE_ENTRY(index)                                                                        \
	static void notify_##index(union sigval value)                                             \
	{                                                                                          \
		enter(&targets[index], REGISTERS_OF_CALLER())(value);                              \
	}
#define LIST_ENTRY(index) notify_##index,

FOR_EACH_TARGET(DEFINE_ENTRY)
static notify_function *const entries[TARGET_COUNT] = {FOR_EACH_TARGET(LIST_ENTRY)};

/* Returns the target's index, or -1 when all are taken. */
static int add_target(void *argument)
{
	const struct target *wanted = argument;

	for (int i = 0; i < TARGET_COUNT; i++) {
		if (!targets[i].function)
			targets[i] = *wanted;
		if (targets[i].function == wanted->function &&
		    targets[i].stack_bytes == wanted->stack_bytes)
			return i;
	}
	return -1;
}

struct sigevent *notifications_redirect(struct sigevent *event, struct sigevent *copy)
{
	if (!event || event->sigev_notify != SIGEV_THREAD || !event->sigev_notify_function ||
	    !process_is_ours())
		return event;

	int index = lock_run(add_target,
			     &(struct target){event->sigev_notify_function,
					      self_stack_bytes_of(event->sigev_notify_attributes)});
	if (index < 0)
		return event;
	*copy = *event;
	copy->sigev_notify_function = entries[index];
	return copy;
}
