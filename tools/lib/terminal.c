#include "tools/lib/terminal.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

/* Switch to the alternate screen, with no cursor and no line wrapping, and switch back. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[m\033[?7h\033[?25h\033[?1049l"
#define ESCAPE '\033'

/* These are global because the signal handler uses them. It calls only async-signal-safe functions.
 */
static struct termios original;
static _Atomic bool wants_full_screen, is_full_screen, needs_redraw;

static void send_codes(const char *codes)
{
	while (write(STDOUT_FILENO, codes, strlen(codes)) < 0 && errno == EINTR)
		;
}

static void enter(void)
{
	struct termios keys = original;

	keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	keys.c_cc[VMIN] = 1;
	keys.c_cc[VTIME] = 0;
	tcsetattr(STDIN_FILENO, TCSANOW, &keys);
	if (!atomic_exchange(&is_full_screen, true))
		send_codes(ENTER);
}

static void leave(void)
{
	if (!atomic_exchange(&is_full_screen, false))
		return;
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &original);
	send_codes(LEAVE);
}

static void on_signal(int number)
{
	int saved_errno = errno;

	if (number == SIGWINCH || number == SIGCONT) {
		needs_redraw = true;
	} else if (number == SIGTSTP) {
		leave();
		raise(SIGSTOP);
	} else {
		leave();
		sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
		raise(number);
	}
	errno = saved_errno;
}

bool terminal_is_usable(void)
{
	const char *type = getenv("TERM");

	return isatty(STDOUT_FILENO) && tcgetattr(STDIN_FILENO, &original) == 0 && type && *type &&
	       strcmp(type, "dumb") != 0;
}

void terminal_enter_full_screen(void)
{
	static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE, SIGALRM,
				      SIGUSR1, SIGUSR2, SIGXCPU, SIGABRT, SIGSEGV, SIGBUS,
				      SIGILL,  SIGFPE,  SIGTSTP, SIGCONT, SIGWINCH};
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};

	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
		sigaction(numbers[i], &action, NULL);
	atexit(terminal_restore);
	wants_full_screen = true;
	enter();
}

void terminal_restore(void)
{
	wants_full_screen = false;
	leave();
}

void terminal_size(int *rows, int *columns)
{
	struct winsize size = {0};

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	*rows = size.ws_row ? size.ws_row : 24;
	*columns = size.ws_col ? size.ws_col : 80;
}

static bool has_input(int timeout_ms)
{
	return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, timeout_ms) > 0;
}

int terminal_wait(int timeout_ms)
{
	bool readable = has_input(timeout_ms);
	unsigned char bytes[16];

	if (atomic_exchange(&needs_redraw, false)) {
		if (wants_full_screen)
			enter();
		return TERMINAL_REDRAW;
	}
	if (!readable)
		return TERMINAL_NOTHING;
	if (read(STDIN_FILENO, bytes, 1) != 1)
		return TERMINAL_GONE;
	/* Skip the escape sequence of an arrow or function key, so that its letters are not read as
	 * keys. */
	if (bytes[0] == ESCAPE && has_input(0) && read(STDIN_FILENO, bytes, sizeof bytes) > 0)
		return TERMINAL_NOTHING;
	return bytes[0];
}
