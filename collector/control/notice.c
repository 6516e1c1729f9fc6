#include "collector/control/notice.h"
#include "collector/base/kernel.h"
#include "collector/base/process.h"
#include "collector/sampling/recording.h"
#include "shm/session/notice_link.h"
#include "shm/session/session.h"
#include "shm/session/user_stderr.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TEXT_BYTES 1200

static char users_stderr[USER_STDERR_ID_BYTES] = USER_STDERR_NONE;

void notice_init(bool is_preloaded)
{
	const char *inherited = getenv(USER_STDERR_VARIABLE);

	if (inherited)
		snprintf(users_stderr, sizeof users_stderr, "%s", inherited);
	else if (!getenv(SESSION_VARIABLE)) /* with a session, we are not the first process */
		user_stderr_identify(users_stderr);
	if (is_preloaded && !inherited)
		setenv(USER_STDERR_VARIABLE, users_stderr, 1);
}

void notice_after_change_of_user(const char *folder)
{
	char *inherited = getenv(USER_STDERR_VARIABLE);

	if (!folder || !process_is_ours() ||
	    raw_syscall(SYS_faccessat, AT_FDCWD, folder, W_OK | X_OK) != -EACCES ||
	    !recording_notice(
		    "has changed to a user that can't write to the folder of rings, so any "
		    "process that it starts runs unprofiled; share the folder by a group"))
		return;
	/* Spoil the variable, so that those processes don't each repeat the notice on standard
	 * error. It is changed in place, since other threads may be reading the environment. */
	if (inherited && *inherited)
		*inherited = '-';
}

bool notice_stderr_is_users(void)
{
	char present[USER_STDERR_ID_BYTES];

	user_stderr_identify(present);
	return strcmp(present, users_stderr) == 0 && strcmp(present, USER_STDERR_NONE) != 0;
}

/* If standard error is a closed pipe, our write must not send the host a SIGPIPE. */
static void write_to_stderr(const char *text)
{
	const uint64_t pipe_signal = SIGNAL_BIT(SIGPIPE);
	const struct timespec no_wait = {0};
	char line[TEXT_BYTES + sizeof "ringprof: \n"];
	int length = snprintf(line, sizeof line, "ringprof: %.*s\n", TEXT_BYTES, text);
	uint64_t mask = kernel_change_mask(SIG_BLOCK, pipe_signal);

	if (raw_syscall(SYS_write, STDERR_FILENO, line, length) == -EPIPE)
		raw_syscall(SYS_rt_sigtimedwait, &pipe_signal, 0, &no_wait, sizeof pipe_signal);
	kernel_change_mask(SIG_SETMASK, mask);
}

static bool leave_in_folder(const char *folder, const char *text)
{
	return folder && notice_link_leave(folder, text) == 0;
}

void notice_report(const char *text)
{
	if (process_is_disowned() || recording_notice(text) ||
	    leave_in_folder(getenv(SESSION_VARIABLE), text))
		return;
	/* A sidecar's folder is the last resort: the user is less likely to see its log, and it may
	 * never start. */
	if (notice_stderr_is_users())
		write_to_stderr(text);
	else
		leave_in_folder(getenv("RINGPROF_SIDECAR"), text);
}

void notice_about_program(const char *problem, const char *reason)
{
	char text[TEXT_BYTES];

	snprintf(text, sizeof text, "%s %.64s: %s", problem, program_invocation_short_name, reason);
	notice_report(text);
}
