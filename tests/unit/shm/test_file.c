/* The ring as a file: its lock, and running out of space. */
#include "tests/unit/shm/ring.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(file, .init = ring_set_up, .fini = ring_tear_down);

static void expect_empty_folder(void)
{
	char pattern[PATH_MAX];
	glob_t found;

	snprintf(pattern, sizeof pattern, "%s/*", ring.folder);
	cr_assert_eq(glob(pattern, 0, NULL, &found), GLOB_NOMATCH);
}

/* Forks a child that creates the ring and stops. When continued, it calls `then`. */
static pid_t start_host(void (*then)(void))
{
	pid_t host = fork_child();

	if (host == 0) {
		if (writer_create(&ring.writer, &ring.config) == 0 && raise(SIGSTOP) == 0)
			then();
		_exit(1);
	}
	cr_assert(WIFSTOPPED(wait_for_child(host, WUNTRACED)));
	ring_open_reader();
	return host;
}

static void end_child(pid_t child)
{
	kill(child, SIGKILL);
	wait_for_child(child, 0);
}

static void exec_and_stop(void)
{
	execl("/bin/sh", "sh", "-c", "kill -STOP $$", NULL);
}

Test(file, a_stopped_host_is_alive_and_a_killed_one_is_not)
{
	pid_t host = start_host(exec_and_stop);

	cr_assert(reader_host_alive(ring.fd));
	end_child(host);
	cr_assert_not(reader_host_alive(ring.fd));
}

Test(file, exec_ends_the_ring_though_the_process_lives)
{
	pid_t host = start_host(exec_and_stop);

	kill(host, SIGCONT);
	cr_assert(WIFSTOPPED(wait_for_child(host, WUNTRACED)));
	cr_assert_not(reader_host_alive(ring.fd));
	end_child(host);
}

Test(file, a_forked_child_neither_keeps_nor_drops_the_lock)
{
	pid_t children[2];

	ring_create();
	for (int i = 0; i < 2; i++) {
		children[i] = fork_child();
		while (children[i] == 0)
			pause();
	}
	end_child(children[0]);
	cr_assert(reader_host_alive(ring.fd));
	writer_close(&ring.writer);
	cr_assert_not(reader_host_alive(ring.fd));
	end_child(children[1]);
}

Test(file, a_file_size_limit_gives_an_error_and_no_sigxfsz)
{
	struct rlimit earlier;

	getrlimit(RLIMIT_FSIZE, &earlier);
	cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, earlier.rlim_max}), 0);
	int result = writer_create(&ring.writer, &ring.config);
	setrlimit(RLIMIT_FSIZE, &earlier);
	cr_assert_eq(result, -EFBIG);
	expect_empty_folder();
}

Test(file, failure_leaves_errno_alone)
{
	ring_use_folder("/nonexistent");
	errno = EDOM;
	int result = writer_create(&ring.writer, &ring.config);
	int errno_after = errno;
	cr_assert_eq(result, -ENOENT);
	cr_assert_eq(errno_after, EDOM);
}

static bool write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	bool written = fd >= 0 && write(fd, text, strlen(text)) > 0;

	if (fd >= 0)
		close(fd);
	return written;
}

static bool enter_mount_namespace(void)
{
	char user_map[32];
	char group_map[32];

	snprintf(user_map, sizeof user_map, "0 %u 1", geteuid());
	snprintf(group_map, sizeof group_map, "0 %u 1", getegid());
	return unshare(CLONE_NEWNS) == 0 || (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
					     write_text("/proc/self/setgroups", "deny") &&
					     write_text("/proc/self/uid_map", user_map) &&
					     write_text("/proc/self/gid_map", group_map));
}

/* The mount lives in a child's namespace, which we reach through /proc, and ends with it. */
static void use_small_tmpfs(const char *options)
{
	char folder[PATH_MAX];
	pid_t holder = fork_child();

	if (holder == 0) {
		if (enter_mount_namespace() && mount("", "/", "", MS_REC | MS_PRIVATE, NULL) == 0 &&
		    mount("tmpfs", ring.folder, "tmpfs", 0, options) == 0)
			raise(SIGSTOP);
		_exit(1);
	}
	if (!WIFSTOPPED(wait_for_child(holder, WUNTRACED)))
		cr_skip_test("mounting a tmpfs needs root or user namespaces");
	snprintf(folder, sizeof folder, "/proc/%d/root%s", holder, ring.folder);
	ring_use_folder(folder);
}

Test(file, too_small_a_tmpfs_fails_the_start_and_keeps_no_file)
{
	use_small_tmpfs("size=512k");
	ring.config.lane_bytes = WRITER_LANE_BYTES;
	ring_use_lanes(WRITER_FIRST_LANES);
	cr_assert_eq(writer_create(&ring.writer, &ring.config), -ENOSPC);
	expect_empty_folder();
}

Test(file, a_full_tmpfs_stops_growth_but_not_the_host)
{
	struct module_entry entry = {.end = 1};
	struct reader_status status;

	use_small_tmpfs("size=1m");
	ring.config.lane_bytes = WRITER_LANE_BYTES;
	ring.config.lane_capacity = RING_MAX_LANES;
	ring_create();
	cr_assert_eq(writer_grow(&ring.writer, RECORD_CPU, RING_MAX_LANES), -ENOSPC);
	cr_assert_eq(writer_publish_module(&ring.writer, 1, WRITER_MODULES_BYTES / 2, &entry),
		     -ENOSPC);
	ring_write(10000);
	ring_expect_balance();
	cr_assert_gt(ring.tally.missed.records, 0, "every lane was written to its end");
	cr_assert_eq(reader_status(ring.reader, &status), 0);
	cr_assert(status.lanes > 1 && status.lanes < RING_MAX_LANES);
	cr_assert_eq(status.counters[COUNTER_LANES_REFUSED], 1);
}
