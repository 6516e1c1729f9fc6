/*
 * With no argument: a pool of idle threads, beside a main thread that waits for a lock and then
 * sleeps. pools.cc, pools.py, pools.rb and pools.rs do the same.
 * With "crowded": threads that never block share one CPU.
 */
#include <pthread.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

#define POOL_THREADS 24
#define CROWD_THREADS 4
#define WAIT_US 300000
#define WORK_NS 100000000

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_job = PTHREAD_COND_INITIALIZER;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t is_held;

static void take_job(void)
{
	pthread_cond_wait(&has_job, &queue_lock);
}

static void *serve(void *unused)
{
	pthread_mutex_lock(&queue_lock);
	for (;;)
		take_job();
	return unused;
}

static void *hold_lock(void *unused)
{
	pthread_mutex_lock(&lock);
	pthread_barrier_wait(&is_held);
	usleep(WAIT_US);
	pthread_mutex_unlock(&lock);
	return unused;
}

static void take_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void take_nap(void)
{
	usleep(WAIT_US);
}

static void *compute(void *unused)
{
	struct timespec used = {0};

	while (used.tv_nsec < WORK_NS && used.tv_sec == 0)
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return unused;
}

static int crowd_one_cpu(void)
{
	pthread_t threads[CROWD_THREADS];
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	if (sched_setaffinity(0, sizeof cpus, &cpus) < 0)
		return 1;
	for (int i = 0; i < CROWD_THREADS; i++)
		pthread_create(&threads[i], NULL, compute, NULL);
	for (int i = 0; i < CROWD_THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	(void)argv;
	if (argc > 1)
		return crowd_one_cpu();
	for (int i = 0; i < POOL_THREADS; i++)
		pthread_create(&thread, NULL, serve, NULL);
	pthread_barrier_init(&is_held, NULL, 2);
	pthread_create(&thread, NULL, hold_lock, NULL);
	pthread_barrier_wait(&is_held);
	take_lock();
	take_nap();
	return 0;
}
