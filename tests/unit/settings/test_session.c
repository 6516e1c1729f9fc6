#include "shm/base/clock.h"
#include "shm/session/request.h"
#include "tests/unit/settings/fixture.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>

#define NOBODY 65534

static char folder[PATH_MAX];

static void set_up_session(void)
{
	set_up();
	cr_assert_eq(session_create(scratch, folder, &error), 0, "%s", error.text);
	cr_assert_eq(chdir(folder), 0);
}

TestSuite(session, .init = set_up_session, .fini = tear_down);

static bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

static void start_another_session(void)
{
	char other[PATH_MAX];

	cr_assert_eq(session_create(scratch, other, &error), 0, "%s", error.text);
	cr_expect_str_neq(other, folder);
	session_remove(other);
}

static int make_running_ring(const char *name)
{
	int fd = open(name, O_RDWR | O_CREAT, 0600);

	cr_assert_eq(flock(fd, LOCK_EX), 0);
	return fd;
}

static void make_old(const char *path)
{
	struct timespec long_ago[2] = {{.tv_sec = 1}, {.tv_sec = 1}};

	cr_assert_eq(utimensat(AT_FDCWD, path, long_ago, 0), 0);
}

Test(session, the_mode_does_not_depend_on_the_umask)
{
	struct stat status;

	umask(0777);
	cr_assert_eq(session_create(scratch, folder, &error), 0);
	cr_assert_eq(stat(folder, &status), 0);
	cr_expect_eq(status.st_mode & 07777, geteuid() == 0 ? 01733 : 0700);
}

Test(session, a_new_session_is_kept_and_an_abandoned_one_is_removed)
{
	start_another_session();
	cr_assert(exists(folder));
	make_old(folder);
	start_another_session();
	cr_expect_not(exists(folder));
	cr_expect_eq(session_hold(folder), -ENOENT);
}

Test(session, ended_rings_are_kept_only_while_the_session_is_held)
{
	int first = session_hold(folder);
	int second = session_hold(folder);

	cr_assert(first >= 0 && second >= 0);
	write_file("dead.ring", "", 0);
	make_old(folder);
	close(first);
	start_another_session();
	cr_assert(exists("dead.ring"));
	close(second);
	start_another_session();
	cr_expect_not(exists(folder));
}

Test(session, with_a_running_host_ended_rings_are_kept_a_while_for_an_exporter)
{
	int live = make_running_ring("live.ring");

	write_file("dead.ring", "", 0);
	start_another_session();
	make_old("unserved");
	close(session_hold(folder));
	start_another_session();
	start_another_session();
	cr_assert(exists("dead.ring"));
	make_old("unserved");
	start_another_session();
	cr_expect(exists("live.ring") && !exists("dead.ring"));
	close(live);
}

Test(session, a_ring_that_is_being_created_counts_as_running)
{
	write_file("dead.ring", "", 0);
	write_file("new.draft", "", 0);
	start_another_session();
	cr_assert(exists("new.draft"));
	make_old("new.draft");
	start_another_session();
	cr_expect_not(exists(folder));
}

Test(session, a_sweep_touches_nothing_else_and_follows_no_link)
{
	cr_assert_eq(mkdir("../session-notes", 0700), 0);
	write_file("../session-notes/saved.ring", "", 0);
	write_file("../saved.ring", "", 0);
	cr_assert_eq(symlink("session-notes", "../session-0123456789abcdef0123456789abcdef"), 0);
	cr_assert_eq(symlink("../session-notes", "link"), 0);
	cr_assert_eq(mkfifo("pipe.ring", 0600), 0);
	cr_assert_eq(chdir(scratch), 0);
	start_another_session();
	cr_expect_not(exists(folder));
	cr_expect(exists("saved.ring") && exists("session-notes/saved.ring"));
}

Test(session, an_unusable_place_is_named)
{
	cr_expect_eq(session_create("/dev/null/rings", folder, &error), -ENOTDIR);
	expect_in_error("/dev/null/rings");
}

Test(session, a_request_is_listed_until_answered)
{
	struct session_pending pending[4];
	int request = session_request_send(folder, REQUEST_RELEASE, &error);

	write_file("request-flush-other", "", 0);
	for (int i = 0; i < 2; i++)
		cr_assert_eq(session_request_list(folder, pending, COUNT(pending)), 1);
	cr_expect_eq(pending[0].kind, REQUEST_RELEASE);
	cr_expect_eq(session_request_poll(request, &error), -EINPROGRESS);
	session_request_answer(folder, pending, NULL);
	cr_expect_eq(session_request_poll(request, &error), 0);
	cr_expect_eq(session_request_list(folder, pending, COUNT(pending)), 0);
}

static void *fail_and_end(void *unused)
{
	struct session_pending pending;

	while (session_request_list(folder, &pending, 1) == 0)
		usleep(1000);
	session_request_answer(folder, &pending, "the server said no");
	session_remove(folder);
	return unused;
}

Test(session, a_failed_request_is_reported_after_the_folder_is_removed)
{
	pthread_t exporter;

	cr_assert_eq(pthread_create(&exporter, NULL, fail_and_end, NULL), 0);
	cr_expect_eq(session_request(folder, REQUEST_FINISH, 20 * NS_PER_SECOND, &error), -EIO);
	cr_expect_str_eq(error.text, "the server said no");
	pthread_join(exporter, NULL);
	cr_expect_eq(session_request(folder, REQUEST_FLUSH, NS_PER_SECOND, &error), 0);
}

Test(session, an_unanswered_request_times_out_and_stays)
{
	struct session_pending pending;

	cr_expect_eq(session_request(folder, REQUEST_FINISH, NS_PER_MS, &error), -ETIMEDOUT);
	cr_expect_eq(session_request_list(folder, &pending, 1), 1);
}

Test(session, only_the_owners_requests_count)
{
	struct session_pending pending;

	close(session_request_send(folder, REQUEST_FINISH, &error));
	cr_assert_eq(session_request_list(folder, &pending, 1), 1);
	if (geteuid() != 0 || chown(pending.name, NOBODY, NOBODY) < 0)
		cr_skip_test("needs root");
	cr_expect_eq(session_request_list(folder, &pending, 1), 0);
}

static void make_program(const char *parent, const char *path)
{
	mkdir(parent, 0700);
	write_file(path, "", 0);
	cr_assert_eq(chmod(path, 0700), 0);
}

static void expect_exporter(const char *neighbour, const char *ending)
{
	char path[PATH_MAX];

	cr_assert_eq(session_find_exporter(&settings, neighbour, path, &error), 0, "%s",
		     error.text);
	cr_expect_str_eq(path + strlen(folder), ending);
}

Test(session, the_exporter_is_found_by_setting_then_neighbour_then_path)
{
	char path[PATH_MAX];

	setenv("PATH", folder, 1);
	make_program("collector", "collector/library");
	cr_expect_eq(session_find_exporter(&settings, "collector/library", path, &error), -ENOENT);
	expect_in_error("RINGPROF_EXPORTER");

	make_program(".", SESSION_EXPORTER_NAME);
	expect_exporter("collector/library", "/" SESSION_EXPORTER_NAME);
	mkdir("lib", 0700);
	make_program("lib/triplet", "lib/triplet/library");
	make_program("bin", "bin/" SESSION_EXPORTER_NAME);
	expect_exporter("lib/triplet/library", "/bin/" SESSION_EXPORTER_NAME);
	make_program("exporter", "exporter/" SESSION_EXPORTER_NAME);
	expect_exporter("collector/library", "/exporter/" SESSION_EXPORTER_NAME);

	set("exporter", "chosen");
	cr_expect_eq(session_find_exporter(&settings, "collector/library", path, &error), -ENOENT);
	make_program(".", "chosen");
	expect_exporter("collector/library", "/chosen");
}
