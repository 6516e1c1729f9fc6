/*
 * hastens FOLDER: wakes the helper thread while it is busy with a job, which is after it has
 * looked for work and before it sleeps. Exits with 0 if the job is then run again. The thread
 * waits on its socket in FOLDER, or on a futex if there is no such folder.
 */
#include "collector/base/process.h"
#include "collector/control/helper.h"
#include "collector/control/link.h"

#include <semaphore.h>
#include <time.h>
#include <unistd.h>

#define TIMEOUT_SECONDS 20

static sem_t is_running, may_return;

static uint64_t run(void)
{
	sem_post(&is_running);
	while (sem_wait(&may_return) < 0)
		;
	return 3600 * NS_PER_SECOND;
}

static void await_run(void)
{
	if (sem_timedwait(&is_running, &(struct timespec){time(NULL) + TIMEOUT_SECONDS, 0}) < 0)
		_exit(1);
}

int main(int argc, char **argv)
{
	static const struct helper_job job = {.run = run};

	if (argc != 2)
		return 2;
	sem_init(&is_running, 0, 0);
	sem_init(&may_return, 0, 0);
	process_claim();
	link_init(argv[1], (uint8_t[SEGMENT_ID_BYTES]){1}, false, (struct link_commands){0});
	helper_prepare();
	helper_add_job(&job);
	helper_start();
	await_run();
	if (!helper_run_job_now(&job))
		return 3;
	sem_post(&may_return);
	await_run();
	_exit(0);
}
