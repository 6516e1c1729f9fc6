#include "tools/lib/run/supervisor.h"
#include "shm/settings/output_format.h"

#include "shm/base/clock.h"
#include "shm/session/request.h"
#include "tools/lib/print.h"
#include "tools/lib/run/process.h"
#include "tools/lib/run/sibling.h"
#include "tools/lib/run/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Added to stop-timeout, for symbolizing the last window's addresses and writing the files. */
#define ANSWER_ALLOWANCE_NS (60 * NS_PER_SECOND)
/* How long to wait for processes that are ending with the command, as after Ctrl-C. */
#define STRAGGLER_NS (200 * NS_PER_MS)
#define POLL_NS (5 * NS_PER_MS)

struct supervisor {
	const struct run_plan *plan;
	struct signal_relay relay;
	struct sibling exporter;
	struct child_list older_children; /* those of a shell that exec'd us */
	pid_t command;
};

static _Noreturn void become_command(const struct supervisor *supervisor, pid_t parent, int report)
{
	const struct run_plan *plan = supervisor->plan;

	/* We can't forward SIGKILL, so have the kernel send it when we die. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(1);
	signals_restore(&supervisor->relay);
	execvpe(plan->program, plan->argv, plan->command_environment);
	int error = errno;
	_exit(write(report, &error, sizeof error) < 0 ? 2 : 1);
}

static int start_command(struct supervisor *supervisor)
{
	pid_t self = getpid();
	int report[2];
	int error = 0;

	if (pipe2(report, O_CLOEXEC) < 0)
		return -errno;
	supervisor->command = fork();
	if (supervisor->command == 0)
		become_command(supervisor, self, report[1]);
	if (supervisor->command < 0)
		error = errno;
	close(report[1]);
	if (!error && read(report[0], &error, sizeof error) > 0)
		waitpid(supervisor->command, NULL, 0);
	close(report[0]);
	return -error;
}

/* Reaps every ended child but the command. That stays a zombie, so that the exporter can still read
 * its CPU clock.
 */
static bool command_has_ended(struct supervisor *supervisor, siginfo_t *ending)
{
	for (;;) {
		*ending = (siginfo_t){0};
		if (waitid(P_ALL, 0, ending, WEXITED | WNOHANG | WNOWAIT) < 0 || !ending->si_pid)
			return false;
		if (ending->si_pid == supervisor->command)
			return true;
		if (ending->si_pid == supervisor->exporter.pid)
			sibling_poll(&supervisor->exporter, true);
		else if (ending->si_pid == supervisor->relay.listener.pid)
			group_listener_stop(&supervisor->relay.listener);
		else
			waitpid(ending->si_pid, NULL, 0);
	}
}

static void wait_for_command(struct supervisor *supervisor, siginfo_t *ending)
{
	siginfo_t received;

	while (!command_has_ended(supervisor, ending)) {
		signals_follow_stop(&supervisor->relay, supervisor->command);
		if (signals_wait(&received, SIGNALS_FOREVER))
			signals_relay(&supervisor->relay, &received, supervisor->command);
	}
	group_listener_stop(&supervisor->relay.listener);
}

static size_t count_descendants(const struct supervisor *supervisor, const struct child_list *now)
{
	const struct child_list *older = &supervisor->older_children;
	size_t others = supervisor->exporter.pid != 0;

	for (size_t i = 0; i < now->count; i++)
		for (size_t j = 0; j < older->count; j++)
			others += now->pids[i] == older->pids[j];
	return now->count > others ? now->count - others : 0;
}

/* We are the subreaper, so whatever the command left running is our child by now. Returns 1 if
 * there is such a process, 0 if not, or -errno if we can't tell. */
static int descendants_remain(struct supervisor *supervisor)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + STRAGGLER_NS;
	struct child_list children;
	siginfo_t received;

	do {
		sibling_poll(&supervisor->exporter, true);
		int result = process_list_children(&children);
		/* If a child forks and exits while we read /proc, we may miss both it and its own
		 * child, so read twice.
		 */
		if (result == 0 && count_descendants(supervisor, &children) == 0)
			result = process_list_children(&children);
		if (result < 0 || count_descendants(supervisor, &children) == 0)
			return result;
		signals_wait(&received, STRAGGLER_NS / 4);
	} while (clock_ns(CLOCK_MONOTONIC) < deadline_ns);
	return 1;
}

/* Sleeps briefly. Fails after the timeout, or on Ctrl-C. */
static int pause_for_exporter(const struct supervisor *supervisor, uint64_t start_ns,
			      struct error *error)
{
	uint64_t timeout_ns = supervisor->plan->settings->stop_timeout_ns + ANSWER_ALLOWANCE_NS;
	siginfo_t received;

	if (clock_ns(CLOCK_MONOTONIC) - start_ns > timeout_ns)
		return error_set(error, -ETIMEDOUT,
				 "the exporter has not finished after %u s; leaving it to it",
				 (unsigned)(timeout_ns / NS_PER_SECOND));
	if (signals_wait(&received, POLL_NS) && received.si_signo == SIGINT &&
	    received.si_code == SI_KERNEL)
		return error_set(error, -EINTR, "interrupted; the exporter finishes on its own");
	return 0;
}

static int await_answer(struct supervisor *supervisor, int request, struct error *error)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);

	for (;;) {
		int result = session_request_poll(request, error);

		if (result != -EINPROGRESS)
			return result;
		if (!supervisor->exporter.pid)
			return error_set(error, -ESRCH, "the exporter ended without an answer");
		result = pause_for_exporter(supervisor, start_ns, error);
		if (result < 0)
			return result;
		sibling_poll(&supervisor->exporter, true);
	}
}

/* Sends a request. If the folder was removed, retries while the exporter recreates it. */
static int send_when_restored(struct supervisor *supervisor, enum session_request_kind kind,
			      struct error *error)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + SESSION_RESTORE_NS;
	siginfo_t received;

	for (;;) {
		int request = session_request_send(supervisor->plan->folder, kind, error);

		if (request != -ENOENT || kind == REQUEST_FINISH || !supervisor->exporter.pid ||
		    clock_ns(CLOCK_MONOTONIC) > deadline_ns)
			return request;
		signals_wait(&received, POLL_NS);
		sibling_poll(&supervisor->exporter, true);
	}
}

static int ask_exporter(struct supervisor *supervisor, enum session_request_kind kind,
			struct error *error)
{
	int request = send_when_restored(supervisor, kind, error);

	if (request == -ENOENT && kind == REQUEST_RELEASE && supervisor->exporter.pid)
		return error_set(error, request,
				 "the runtime folder is gone, so the exporter can't be asked "
				 "for the files now; it writes them on its own");
	if (request < 0)
		return request == -ENOENT ? 0 : request;
	int result = await_answer(supervisor, request, error);
	close(request);
	return result;
}

/* A request that was removed with its folder looks answered, and without a folder none can be sent.
 * So the exporter also gets SIGTERM, and only its exit shows that it is done. */
static int await_exporter_exit(struct supervisor *supervisor, struct error *error)
{
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	int result = 0;

	if (supervisor->exporter.pid)
		kill(supervisor->exporter.pid, SIGTERM);
	while (supervisor->exporter.pid && result == 0) {
		result = pause_for_exporter(supervisor, start_ns, error);
		sibling_poll(&supervisor->exporter, false);
	}
	return result;
}

/* Whether an exporter that has ended has already logged the cause of a failed push to our standard
 * error. */
static bool exporter_logged_failure(const struct settings *settings)
{
	for (size_t i = 0; i < settings->outputs.count; i++)
		if (output_format_of(settings->outputs.items[i]) == OUTPUT_CAPTURE)
			return false; /* a capture's failure is not always logged */
	return settings->server && !settings->log_file && settings->log_level >= LOG_WARNING;
}

static void end_session(struct supervisor *supervisor)
{
	const struct settings *settings = supervisor->plan->settings;
	struct error error;
	/* When PID 1 exits, the kernel kills every other process, so none can remain. */
	int remain = getpid() == 1 || !settings->subprocesses ? 0 : descendants_remain(supervisor);
	siginfo_t received;

	while (signals_wait(&received, 0))
		; /* the Ctrl-C that ended the command is not meant for this wait */

	int result = ask_exporter(supervisor, remain ? REQUEST_RELEASE : REQUEST_FINISH, &error);
	if (!remain && (result == 0 || result == -EIO)) {
		int own = await_exporter_exit(supervisor, &error);

		result = own < 0 ? own : result;
	}
	if (!supervisor->exporter.pid)
		session_remove(supervisor->plan->folder);
	if (supervisor->exporter.failed && result != -EIO)
		return;
	if (result < 0 && !(result == -EIO && !remain && exporter_logged_failure(settings)))
		print_message("%s", error.text);
	if (!settings->quiet && remain > 0 && supervisor->exporter.pid)
		print_message("%s left processes running; the exporter (pid %d) profiles them "
			      "until the last "
			      "is gone",
			      supervisor->plan->argv[0], (int)supervisor->exporter.pid);
}

int supervise(const struct run_plan *plan, siginfo_t *ending)
{
	struct supervisor supervisor = {
		.plan = plan,
		.exporter = {.folder = plan->folder, .environment = plan->exporter_environment},
	};

	signals_block_all(&supervisor.relay);
	if (waitid(P_ALL, 0, ending, WEXITED | WNOHANG | WNOWAIT) == 0)
		process_list_children(&supervisor.older_children);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	group_listener_start(&supervisor.relay.listener, plan->argv);
	int result = start_command(&supervisor);
	if (result < 0) {
		group_listener_stop(&supervisor.relay.listener);
		signals_restore(&supervisor.relay);
		return result;
	}

	/* Samples wait in the rings, so the command may start before its exporter. */
	process_release_descriptors();
	const struct settings *settings = plan->settings;
	/* For a server alone, the exporter keeps no profile of the whole run. */
	bool summary = !settings->quiet && (!settings->server || settings->outputs.count);
	session_exporter_command(&supervisor.exporter.command, plan->exporter, plan->folder,
				 getpid(), summary);
	session_exporter_watch(&supervisor.exporter.command, supervisor.command);
	sibling_start(&supervisor.exporter);
	wait_for_command(&supervisor, ending);
	end_session(&supervisor);
	waitpid(supervisor.command, NULL, 0);
	return 0;
}
