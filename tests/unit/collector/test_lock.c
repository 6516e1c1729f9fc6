#include "collector/base/kernel.h"
#include "collector/base/lock.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdatomic.h>

#define ROUNDS 20

static _Atomic bool is_coming, had_turn;

static int take_turn(void *unused)
{
	(void)unused;
	return atomic_exchange(&had_turn, true);
}

static void *come_once_held(void *is_held)
{
	while (!*(_Atomic bool *)is_held)
		kernel_sleep_ns(NS_PER_MS);
	is_coming = true;
	lock_run(take_turn, NULL);
	return NULL;
}

static int hold_until_waited_for(void *is_held)
{
	*(_Atomic bool *)is_held = true;
	while (!is_coming)
		kernel_sleep_ns(NS_PER_MS);
	kernel_sleep_ns(2 * NS_PER_MS);
	return 0;
}

Test(lock, a_long_job_yields_to_a_waiter_between_its_parts, .timeout = 120)
{
	int overtaken = 0;

	for (int round = 0; round < ROUNDS; round++) {
		_Atomic bool is_held = false;
		pthread_t waiter;

		is_coming = had_turn = false;
		cr_assert_eq(pthread_create(&waiter, NULL, come_once_held, (void *)&is_held), 0);
		lock_run(hold_until_waited_for, (void *)&is_held);
		lock_yield();
		overtaken += !lock_run(take_turn, NULL);
		pthread_join(waiter, NULL);
	}
	/* Yielding waits only for a limited time, which a thread that gets no CPU may exceed. */
	cr_assert_leq(overtaken, ROUNDS / 4);
}
