#include "collector/control/sibling.h"
#include "collector/base/kernel.h"
#include "collector/base/last_error.h"
#include "collector/control/link.h"
#include "collector/control/notice.h"
#include "collector/control/profiler.h"
#include "collector/control/supervisor.h"
#include "shm/base/folder_group.h"
#include "shm/session/refusal.h"
#include "shm/session/session.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_NS NS_PER_MS
#define EXPORTER_START_NS (10 * NS_PER_SECOND)
/* Added to the stop-timeout, which the exporter observes, so that its answer has time to reach
 * us. */
#define ANSWER_MARGIN_NS NS_PER_SECOND
#define MAX_LINGERING 8

static char folder[PATH_MAX];
static uint64_t stop_timeout_ns;
static pid_t owner;
static bool is_sidecar;
static pid_t supervisor;
/* Supervisors that were still serving forked children when we stopped. */
static pid_t lingering[MAX_LINGERING];

/* Returns whether the child is gone. After a fork it is not our child, which counts as gone. */
static bool reap(pid_t child, int *status)
{
	return raw_syscall(SYS_wait4, child, status, WNOHANG | __WCLONE) != 0;
}

static void reap_lingering(pid_t newcomer)
{
	for (size_t i = 0; i < MAX_LINGERING; i++) {
		if (lingering[i] && reap(lingering[i], NULL))
			lingering[i] = 0;
		if (!lingering[i]) {
			lingering[i] = newcomer;
			newcomer = 0;
		}
	}
}

static void drop_variable(char **environment, const char *prefix)
{
	char **kept = environment;

	for (; *environment; environment++)
		if (strncmp(*environment, prefix, strlen(prefix)) != 0)
			*kept++ = *environment;
	*kept = NULL;
}

static pid_t start_supervisor(const struct settings *settings, const char *exporter)
{
	struct session_command command;
	char *argv[sizeof command.argv / sizeof *command.argv + 4] = {0};
	char inode[24];
	char **environment;
	struct stat stream;
	size_t count = 0;

	session_exporter_command(&command, exporter, folder, getpid(), false);
	for (; command.argv[count]; count++)
		argv[count] = command.argv[count];
	/* If standard error is a pipe, holding it open would keep its reader from seeing the end.
	 * So the exporter reopens it for each message. */
	bool is_open = notice_stderr_is_users() && fstat(STDERR_FILENO, &stream) == 0;
	bool is_pipe = is_open && S_ISFIFO(stream.st_mode);
	if (is_pipe) {
		snprintf(inode, sizeof inode, "%llu", (unsigned long long)stream.st_ino);
		memcpy(argv + count,
		       (char *[]){"--stderr-of", command.owner, "--stderr-inode", inode},
		       4 * sizeof *argv);
	}

	int result = settings_make_environment(settings, SCOPE_EXPORTER, environ, &environment);
	if (result < 0)
		return result;
	drop_variable(environment, "LD_PRELOAD=");
	drop_variable(environment, SESSION_VARIABLE);
	result = supervisor_start(argv, environment, is_open && !is_pipe);
	free(environment);
	return result;
}

static int start_exporter(const struct settings *settings, const char *exporter)
{
	uint64_t deadline_ns = kernel_clock_ns(CLOCK_MONOTONIC) + EXPORTER_START_NS;
	int status = 0;

	supervisor = start_supervisor(settings, exporter);
	if (supervisor < 0)
		return last_error_set(supervisor, "can't start %s: %s", exporter,
				      strerror(-supervisor));
	/* A timeout is not an error: a slow exporter finds the ring when it is ready. */
	while (!session_is_served(folder) && kernel_clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
		if (reap(supervisor, &status))
			return last_error_set(
				-ECHILD,
				"%s ended at once with status %d; run it with --version to see why",
				exporter, WEXITSTATUS(status));
		kernel_sleep_ns(POLL_NS);
	}
	return 0;
}

static void remember_session(const struct settings *settings, pid_t owned_by)
{
	stop_timeout_ns = settings->stop_timeout_ns + ANSWER_MARGIN_NS;
	owner = owned_by;
	is_sidecar = false;
}

/* The path of the file that contains the collector. If that is the program, the loader knows only
 * its argv[0]. */
static const char *own_file(char path[PATH_MAX])
{
	Dl_info own = {0};
	Dl_info program = {0};

	dladdr(folder, &own);
	dladdr((void *)getauxval(AT_PHDR), &program);
	return own.dli_fbase == program.dli_fbase ? realpath("/proc/self/exe", path)
						  : own.dli_fname;
}

int sibling_start(const struct settings *settings, bool from_exec)
{
	struct error error;
	char exporter[PATH_MAX];
	char program[PATH_MAX];

	reap_lingering(0);
	int result = session_find_exporter(settings, own_file(program), exporter, &error);
	if (result == 0)
		result = session_create(settings->runtime_dir, folder, &error);
	if (result < 0) {
		folder[0] = '\0';
		return last_error_set(result, "%s", error.text);
	}

	remember_session(settings, getpid());
	result = profiler_open(settings, folder, from_exec);
	if (result == 0)
		result = start_exporter(settings, exporter);
	if (result == 0)
		result = profiler_begin();
	if (result < 0) {
		profiler_end();
		session_remove(folder);
		folder[0] = '\0';
	}
	return result;
}

static int join(const struct settings *settings, const char *session, bool from_exec)
{
	int result = profiler_open(settings, session, from_exec);

	if (result == 0)
		result = profiler_begin();
	if (result < 0) {
		profiler_end();
		return result;
	}
	snprintf(folder, sizeof folder, "%s", session);
	remember_session(settings, 0);
	return 0;
}

int sibling_join(const struct settings *settings, const char *session)
{
	return join(settings, session, true);
}

int sibling_use_sidecar(const struct settings *settings, bool from_exec)
{
	int result = folder_make(settings->sidecar);

	if (result < 0)
		return last_error_set(result, "sidecar: can't make %s: %s", settings->sidecar,
				      strerror(-result));
	result = join(settings, settings->sidecar, from_exec);
	is_sidecar = result == 0;
	return result;
}

/* For when someone has removed the session's folder. The exporter creates it again if it can, and
 * we then return -EAGAIN. If it can't, it treats our stopped ring as a request to stop, and its
 * exit status is the answer. */
static int ask_without_folder(enum session_request_kind kind)
{
	uint64_t start_ns = kernel_clock_ns(CLOCK_MONOTONIC);
	uint64_t timeout_ns = SESSION_RESTORE_NS + (kind == REQUEST_FLUSH ? 0 : stop_timeout_ns);
	/* When PID 1 exits, its ring is not marked as stopped, and the kernel is about to kill the
	 * exporter. So signal the exporter to finish. */
	bool must_signal = kind != REQUEST_FLUSH && getpid() == 1;
	int status = 0;

	while (!reap(supervisor, &status)) {
		if (must_signal &&
		    kernel_clock_ns(CLOCK_MONOTONIC) - start_ns > SESSION_RESTORE_NS) {
			raw_syscall(SYS_kill, -supervisor, SIGTERM);
			must_signal = false;
		}
		if (access(folder, F_OK) == 0)
			return -EAGAIN;
		if (kernel_clock_ns(CLOCK_MONOTONIC) - start_ns > timeout_ns)
			return last_error_set(-EIO,
					      "can't ask the exporter, as %s was removed; it still "
					      "ships what it reads",
					      folder);
		kernel_sleep_ns(POLL_NS);
	}
	supervisor = 0;
	return status == 0
		       ? 0
		       : last_error_set(
				 -EIO,
				 "%s was removed, and the exporter could not deliver everything",
				 folder);
}

static int ask(enum session_request_kind kind)
{
	struct error error;

	if (is_sidecar)
		return link_flush(stop_timeout_ns);
	if (sibling_is_owned() && supervisor > 0 && reap(supervisor, NULL))
		supervisor = 0;
	if (sibling_is_owned() && supervisor == 0 && !session_is_served(folder))
		return last_error_set_fixed(
			-EIO, "the exporter is gone, so the last samples were not shipped");

	int result =
		sibling_is_owned() && supervisor > 0 && access(folder, F_OK) < 0 && errno == ENOENT
			? ask_without_folder(kind)
			: -EAGAIN;
	if (result != -EAGAIN)
		return result;
	result = session_request(folder, kind, stop_timeout_ns, &error);
	return result < 0 ? last_error_set(result, "%s", error.text) : 0;
}

int sibling_flush(void)
{
	return ask(REQUEST_FLUSH);
}

/* An exporter with no hosts left removes the folder and exits. Wait for that, so that no process of
 * ours remains. */
static void wait_for_supervisor(void)
{
	uint64_t deadline_ns = kernel_clock_ns(CLOCK_MONOTONIC) + ANSWER_MARGIN_NS;

	while (supervisor > 0 && !reap(supervisor, NULL)) {
		if (session_has_running_ring(folder) ||
		    kernel_clock_ns(CLOCK_MONOTONIC) > deadline_ns) {
			reap_lingering(supervisor);
			return;
		}
		kernel_sleep_ns(POLL_NS);
	}
}

int sibling_stop(void)
{
	profiler_end();
	int result = ask(sibling_is_owned() ? REQUEST_RELEASE : REQUEST_FLUSH);

	if (sibling_is_owned())
		wait_for_supervisor();
	folder[0] = '\0';
	/* The ring stays, for a sidecar that starts later. */
	return is_sidecar && result == -ENOTCONN ? 0 : result;
}

const char *sibling_folder(void)
{
	return folder[0] ? folder : NULL;
}

bool sibling_is_owned(void)
{
	return folder[0] && owner == getpid();
}
