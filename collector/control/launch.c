#include "collector/control/launch.h"
#include "collector/base/last_error.h"
#include "collector/base/libc.h"
#include "collector/base/process.h"
#include "collector/control/interpreter_check.h"
#include "collector/control/notice.h"
#include "collector/control/profiler.h"
#include "collector/control/sibling.h"
#include "collector/heap/sampler.h"
#include "shm/session/refusal.h"
#include "shm/session/session.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* With subprocesses off, holds the PID of the one process to profile. That process stays profiled
 * across exec. */
#define ONLY_PID_VARIABLE SESSION_VARIABLE "_PID"

static pthread_mutex_t control = PTHREAD_MUTEX_INITIALIZER;
static bool is_turned_on;
static bool started_profiling;

int launch_lock_control(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&control);
	ringprof_heap_mute();
	return cancel_state;
}

void launch_unlock_control(int cancel_state)
{
	ringprof_heap_unmute();
	pthread_mutex_unlock(&control);
	pthread_setcancelstate(cancel_state, NULL);
}

static void reset_control_in_child(void)
{
	control = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

/* Because it is registered at load, it runs after the destructors of the program and its
 * libraries. */
static void at_exit(int status, void *unused)
{
	(void)unused;
	interpreter_check_at_exit();
	profiler_on_exit(status);
	/* When PID 1 exits, the kernel kills the exporter too, so wait for it to finish. Any other
	 * process may exit at once. */
	if (process_is_ours() && getpid() == 1 && sibling_is_owned() &&
	    pthread_mutex_trylock(&control) == 0) {
		sibling_stop();
		pthread_mutex_unlock(&control);
	}
}

#if LIBC_IS_MUSL
/* musl has no on_exit, and no other way to learn the exit status. */
static void at_exit_without_status(void)
{
	at_exit(0, NULL);
}
#endif

static bool is_the_one_to_profile(const struct settings *settings)
{
	const char *only = getenv(ONLY_PID_VARIABLE);
	char pid[16];

	if (settings->subprocesses)
		return true;
	snprintf(pid, sizeof pid, "%d", (int)getpid());
	return only ? strcmp(only, pid) == 0 : setenv(ONLY_PID_VARIABLE, pid, 1) == 0;
}

static bool start_for_sidecar(const struct settings *settings)
{
	int result = sibling_use_sidecar(settings, true);

	started_profiling = result == 0;
	/* Export it as an absolute path, for children that start in another folder. */
	if (started_profiling)
		setenv("RINGPROF_SIDECAR", settings->sidecar, 1);
	else if (result != -ELIBACC)
		session_refusal_leave(settings->sidecar, result);
	return started_profiling;
}

/* Returns false if the caller should report the last error. */
static bool start_as_preloaded(struct settings *settings, const char *session)
{
	struct error error;

	if (settings_load_environment(settings, SCOPE_HOST, &error) < 0 ||
	    (!session && !settings->sidecar &&
	     settings_load_environment(settings, SCOPE_EXPORTER | SCOPE_LAUNCHER, &error) < 0))
		return last_error_set(0, "%s", error.text);
	if (!is_the_one_to_profile(settings))
		return true;
	if (!session && settings->sidecar)
		return start_for_sidecar(settings);
	if (!session && !settings->server && !settings->listen && settings->outputs.count == 0)
		return last_error_set_fixed(
			0, "set RINGPROF_SERVER or RINGPROF_OUTPUT, or use `ringprof run`");

	int result = session ? sibling_join(settings, session) : sibling_start(settings, true);
	started_profiling = result == 0;
	if (started_profiling && !session)
		setenv(SESSION_VARIABLE, sibling_folder(), 1);
	/* So that children take their name and tags from the OTEL_* variables as we did. */
	if (started_profiling && settings->otlp_dialect == OTLP_DIALECT_OPENTELEMETRY)
		setenv("RINGPROF_OTLP_DIALECT", "opentelemetry", 1);
	/* A process that can't make its ring leaves a marker, so that the exporter reports the
	 * error once for all of them. */
	return started_profiling ||
	       (session && result != -ELIBACC && session_refusal_leave(session, result) == 0);
}

static void launch(void)
{
	int saved_errno = errno;
	const char *session = getenv(SESSION_VARIABLE);
	const char *preloads = getenv("LD_PRELOAD");
	bool is_preloaded =
		!getauxval(AT_SECURE) && (session || (preloads && strstr(preloads, "libringprof")));
	struct settings settings;

	heap_sampler_set_interval(0);
	ringprof_heap_mute();
	is_turned_on = profiler_init();
	if (!settings_disabled_by_environment())
		notice_init(is_preloaded);
	if (libc_is_foreign() && !settings_disabled_by_environment())
		notice_about_program("not profiling",
				     "it uses musl, and this collector is built for glibc");
	if (is_turned_on) {
		libc_at_fork(NULL, NULL, reset_control_in_child);
#if LIBC_IS_MUSL
		atexit(at_exit_without_status);
#else
		on_exit(at_exit, NULL);
#endif
	}
	if (is_turned_on && is_preloaded) {
		settings_init(&settings);
		if (!start_as_preloaded(&settings, session) && settings.log_level >= LOG_ERROR)
			notice_about_program("not profiling", ringprof_last_error());
		if (started_profiling)
			interpreter_check(settings.log_level >= LOG_WARNING);
		settings_fini(&settings);
	}
	ringprof_heap_unmute();
	errno = saved_errno;
}

bool launch_once(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, launch);
	return is_turned_on;
}

bool launch_started_profiling(void)
{
	return started_profiling;
}

__attribute__((constructor)) static void launch_at_load(void)
{
	launch_once();
}
