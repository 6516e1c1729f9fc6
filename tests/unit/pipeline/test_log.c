#include "exporter/base/log.h"
#include "tests/unit/pipeline/fixture.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int pipe_fds[2];
static int saved_stderr;

static void capture(void)
{
	cr_assert_eq(pipe2(pipe_fds, O_NONBLOCK), 0);
	saved_stderr = dup(STDERR_FILENO);
	dup2(pipe_fds[1], STDERR_FILENO);
	close(pipe_fds[1]);
}

static void restore(void)
{
	dup2(saved_stderr, STDERR_FILENO);
}

TestSuite(log, .init = capture, .fini = restore, .timeout = 120);

static const char *text_of(int fd)
{
	static char text[8192];
	ssize_t size = read(fd, text, sizeof text - 1);

	text[size > 0 ? size : 0] = '\0';
	return text;
}

Test(log, a_message_is_one_line_at_or_above_the_level)
{
	log_message(LOG_INFO, "hidden");
	log_message(LOG_WARNING, "%s", "a\nb\x1b[0m");
	cr_assert_str_eq(text_of(pipe_fds[0]), "ringprof: a\\x0ab\\x1b[0m\n");
}

Test(log, one_noisy_site_does_not_silence_another)
{
	for (int i = 0; i < 1000; i++)
		log_message(LOG_WARNING, "again");
	cr_assert_lt(strlen(text_of(pipe_fds[0])),
		     2 * LOG_BURST_LINES * strlen("ringprof: again\n"));
	log_message(LOG_WARNING, "other");
	cr_assert_str_eq(text_of(pipe_fds[0]), "ringprof: other\n");
}

Test(log, a_full_pipe_loses_the_message_and_blocks_nobody)
{
	while (write(STDERR_FILENO, "x", 1) == 1)
		;
	fcntl(STDERR_FILENO, F_SETFL, 0);
	log_message(LOG_ERROR, "dropped");
	for (const char *text; *(text = text_of(pipe_fds[0]));)
		cr_assert_null(strstr(text, "dropped"));
}

Test(log, a_borrowed_pipe_is_written_only_while_it_is_the_same)
{
	struct stat file;

	fstat(STDERR_FILENO, &file);
	log_use_stderr_of(getpid(), file.st_ino + 1);
	log_message(LOG_ERROR, "first");
	log_use_stderr_of(getpid(), file.st_ino);
	log_message(LOG_ERROR, "second");
	cr_assert_str_eq(text_of(pipe_fds[0]), "ringprof: second\n");
}

Test(log, a_file_gets_messages_with_their_times)
{
	fixture_init();
	log_set_level(LOG_ERROR);
	cr_assert_eq(log_open_file(fixture_path("log")), 0);
	log_message(LOG_ERROR, "kept");

	int fd = open(fixture_path("log"), O_RDONLY);
	cr_expect_str_eq(text_of(fd) + strlen("2000-01-01T00:00:00"), "Z ringprof: kept\n");
	close(fd);
	cr_expect_str_empty(text_of(pipe_fds[0]));
	fixture_fini();
}

Test(log, log_once_logs_only_the_first_call_of_each_call_site)
{
	for (int i = 0; i < 3; i++) {
		log_once(LOG_WARNING, "first %d", i);
		log_once(LOG_WARNING, "second %d", i);
	}
	cr_assert_str_eq(text_of(pipe_fds[0]), "ringprof: first 0\nringprof: second 0\n");
}
