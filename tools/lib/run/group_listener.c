#include "tools/lib/run/group_listener.h"

#include "tools/lib/run/process.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROCESS_NAME "signal-witness"
#define ANSWER_SECONDS 2

struct question {
	int number;
	pid_t sender;
};

static void rename_process(char **arguments)
{
	char *start = program_invocation_name;
	char *end = start;

	for (; *arguments; arguments++)
		end = *arguments + strlen(*arguments);
	memset(start, 0, end - start);
	memcpy(start, PROCESS_NAME, strnlen(PROCESS_NAME, end - start));
	prctl(PR_SET_NAME, PROCESS_NAME);
}

/* The kernel signals a group's newest members first, so the listener's copy is already pending when
 * its parent asks. */
static _Noreturn void answer_questions(int socket)
{
	struct question question;

	while (recv(socket, &question, sizeof question, 0) == sizeof question) {
		siginfo_t pending;
		sigset_t only;

		sigemptyset(&only);
		sigaddset(&only, question.number);
		bool seen = sigtimedwait(&only, &pending, &(struct timespec){0}) > 0 &&
			    pending.si_pid == question.sender;
		send(socket, &seen, sizeof seen, MSG_NOSIGNAL);
	}
	_exit(0);
}

void group_listener_start(struct group_listener *listener, char **arguments)
{
	int sockets[2];

	*listener = (struct group_listener){.socket = -1};
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
		return;
	pid_t pid = fork();
	if (pid == 0) {
		close(sockets[0]);
		process_release_descriptors();
		close(STDERR_FILENO);
		rename_process(arguments);
		answer_questions(sockets[1]);
	}
	close(sockets[1]);
	if (pid < 0) {
		close(sockets[0]);
		return;
	}
	struct timeval timeout = {.tv_sec = ANSWER_SECONDS};
	setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
	*listener = (struct group_listener){.pid = pid, .socket = sockets[0]};
}

bool group_listener_received(struct group_listener *listener, const siginfo_t *received)
{
	struct question question = {received->si_signo, received->si_pid};
	bool seen = false;
	ssize_t size;

	if (!listener->pid)
		return false;
	send(listener->socket, &question, sizeof question, MSG_NOSIGNAL);
	do
		size = recv(listener->socket, &seen, sizeof seen, 0);
	while (size < 0 && errno == EINTR);
	if (size != sizeof seen)
		group_listener_stop(listener); /* a late answer would be taken for the next one */
	return seen;
}

void group_listener_stop(struct group_listener *listener)
{
	if (!listener->pid)
		return;
	close(listener->socket);
	kill(listener->pid, SIGKILL);
	waitpid(listener->pid, NULL, 0);
	*listener = (struct group_listener){.socket = -1};
}
