#include "tools/command/run/witness.h"

#include "tools/command/run/process.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define WITNESS_NAME "signal-witness"
#define ANSWER_SECONDS 2

struct question {
	int number;
	pid_t sender;
};

static void take_own_name(char **arguments)
{
	char *start = program_invocation_name;
	char *end = start;

	for (; *arguments; arguments++)
		end = *arguments + strlen(*arguments);
	memset(start, 0, end - start);
	memcpy(start, WITNESS_NAME, strnlen(WITNESS_NAME, end - start));
	prctl(PR_SET_NAME, WITNESS_NAME);
}

/* The kernel signals a group's newest members first, so ours is pending by the time of the
 * question. */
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

void witness_start(struct witness *witness, char **arguments)
{
	int sockets[2];

	*witness = (struct witness){.socket = -1};
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
		return;
	pid_t pid = fork();
	if (pid == 0) {
		close(sockets[0]);
		process_release_descriptors();
		close(STDERR_FILENO);
		take_own_name(arguments);
		answer_questions(sockets[1]);
	}
	close(sockets[1]);
	if (pid < 0) {
		close(sockets[0]);
		return;
	}
	struct timeval patience = {.tv_sec = ANSWER_SECONDS};
	setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
	*witness = (struct witness){.pid = pid, .socket = sockets[0]};
}

bool witness_saw(struct witness *witness, const siginfo_t *received)
{
	struct question question = {received->si_signo, received->si_pid};
	bool seen = false;
	ssize_t size;

	if (!witness->pid)
		return false;
	send(witness->socket, &question, sizeof question, MSG_NOSIGNAL);
	do
		size = recv(witness->socket, &seen, sizeof seen, 0);
	while (size < 0 && errno == EINTR);
	if (size != sizeof seen)
		witness_stop(witness); /* a late answer would be taken for the next one */
	return seen;
}

void witness_stop(struct witness *witness)
{
	if (!witness->pid)
		return;
	close(witness->socket);
	kill(witness->pid, SIGKILL);
	waitpid(witness->pid, NULL, 0);
	*witness = (struct witness){.socket = -1};
}
