/* Hosts that fork, exec and daemonize. */
#include "tests/workloads/hosts/scenario.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

SPINNER(parent_work)
SPINNER(worker_work)
SPINNER(link_work)

static void prefork(char **arguments)
{
	pid_t workers[3];

	(void)arguments;
	parent_work(200);
	for (size_t i = 0; i < COUNT_OF(workers); i++) {
		workers[i] = fork();
		if (workers[i] == 0) {
			worker_work(200);
			(i == 0 ? exit : _exit)(0);
		}
	}
	for (size_t i = 0; i < COUNT_OF(workers); i++)
		CHECK(wait_for(workers[i]) == 0);
}

/* exec_chain LINKS MILLISECONDS */
static void exec_chain(char **arguments)
{
	unsigned long links = strtoul(arguments[0], NULL, 10);
	char fewer[24];

	link_work(strtoul(arguments[1], NULL, 10));
	snprintf(fewer, sizeof fewer, "%lu", links - 1);
	if (links > 1)
		CHECK(execl("/proc/self/exe", "family", "exec_chain", fewer, arguments[1], NULL) ==
		      0);
}

/* A timer signal that is pending across exec must not kill a program that has no collector. */
static void exec_with_tick_pending(char **arguments)
{
	char *argv[] = {"family", "unblock_and_work", NULL};
	sigset_t all;

	(void)arguments;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	link_work(60);
	CHECK(execve("/proc/self/exe", argv, (char *[]){NULL}) == 0);
}

static void unblock_and_work(char **arguments)
{
	sigset_t none;

	(void)arguments;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	link_work(60);
}

/* is_clean DESCRIPTORS */
static void is_clean(char **arguments)
{
	sigset_t mask;

	sigemptyset(&mask); /* the kernel fills in only its first word */
	sigprocmask(SIG_BLOCK, NULL, &mask);
	CHECK(sigisemptyset(&mask) && count_descriptors() == strtoul(arguments[0], NULL, 10));
	_exit(0);
}

static NAMED pid_t vfork_and_exec(char **argv)
{
	/* NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): hosts use it */
	pid_t child = vfork();

	if (child == 0) {
		execv("/proc/self/exe", argv);
		_exit(1);
	}
	return child;
}

/* spawn_loop COUNT */
static void spawn_loop(char **arguments)
{
	static char descriptors[16];
	static char *argv[] = {"family", "is_clean", descriptors, NULL};

	snprintf(descriptors, sizeof descriptors, "%u", count_descriptors());
	for (volatile unsigned long i = strtoul(arguments[0], NULL, 10); i > 0; i--) {
		pid_t child = -1;

		if (i % 3 == 0) {
			CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, argv, environ) ==
			      0);
		} else {
			child = i % 3 == 1 ? vfork_and_exec(argv) : fork();
			if (child == 0)
				CHECK(execv("/proc/self/exe", argv) == 0);
		}
		CHECK(wait_for(child) == 0);
		parent_work(1);
	}
}

static atomic_bool is_over;

static void *allocating_thread(void *unused)
{
	while (!is_over) {
		void *volatile block = malloc(100000);
		free(block);
	}
	return unused;
}

static void *empty_thread(void *unused)
{
	return unused;
}

static void *churning_thread(void *unused)
{
	while (!is_over)
		join_thread(start_thread(empty_thread, NULL));
	return unused;
}

/* fork_storm COUNT [threads]: with `threads`, some of the children start a thread. */
static void fork_storm(char **arguments)
{
	pthread_t load[] = {start_thread(allocating_thread, NULL),
			    start_thread(churning_thread, NULL)};

	for (unsigned long i = strtoul(arguments[0], NULL, 10); i > 0; i--) {
		pid_t child = fork();

		if (child == 0) {
			if (arguments[1] && i % 16 == 0)
				join_thread(start_thread(empty_thread, NULL));
			_exit(0);
		}
		CHECK(wait_for(child) == 0);
	}
	is_over = true;
	join_thread(load[0]);
	join_thread(load[1]);
}

/* Maps so much memory that each fork takes several sampling periods. */
static NAMED void large_fork(char **arguments)
{
	const size_t size = 512UL << 20;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	(void)arguments;
	CHECK(memory != MAP_FAILED);
	madvise(memory, size, MADV_NOHUGEPAGE);
	memory[0] = 1;
	for (size_t offset = 0; offset < size; offset += 4096)
		(void)*(volatile char *)(memory + offset);
	for (int i = 0; i < 20; i++) {
		pid_t child = fork();

		if (child == 0)
			_exit(0);
		CHECK(wait_for(child) == 0);
	}
}

/* Forks by the clone system call, so no fork handler runs and the child has no ring mapped. */
static void bare_clone(char **arguments)
{
	(void)arguments;
	pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);

	if (child == 0) {
		signal(SIGPROF, SIG_IGN);
		worker_work(50);
		exit(0);
	}
	CHECK(wait_for(child) == 0);
	parent_work(100);
}

/* Daemonizes, closes every descriptor and reuses the numbers. Creates the folder "checks-passed" if
 * the collector has not touched them. */
static void daemonize(char **arguments)
{
	struct stat file;

	(void)arguments;
	if (fork() != 0)
		return;
	CHECK(setsid() > 0);
	if (fork() != 0)
		_exit(0);
	for (int fd = 0; fd < 1024; fd++)
		close(fd);
	for (int fd = 0; fd < 32; fd++)
		CHECK(open("untouched", O_RDWR | O_CREAT, 0600) == fd);
	/* The test creates this file once `ringprof run` has returned. */
	while (access("go", F_OK) < 0)
		usleep(10000);
	worker_work(300);
	join_thread(start_thread(empty_thread, NULL));
	for (int fd = 0; fd < 32; fd++)
		CHECK(fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_size == 0);
	CHECK(count_descriptors() == 32 && mkdir("checks-passed", 0700) == 0);
	exit(0);
}

/* Checks that the collector has added no thread. */
static void stays_single_threaded(char **arguments)
{
	(void)arguments;
	parent_work(50);
	CHECK(count_lines("/proc/self/status", "Threads:\t1\n") == 1);
}

static void *last_thread(void *unused)
{
	worker_work(200);
	printf("buffered 1\n");
	return unused;
}

static void first_thread_leaves(char **arguments)
{
	(void)arguments;
	start_thread(last_thread, NULL);
	pthread_exit(NULL);
}

/* sudden_end exit|kill */
static void sudden_end(char **arguments)
{
	parent_work(300);
	if (strcmp(arguments[0], "kill") == 0)
		raise(SIGKILL);
	_exit(3);
}

SCENARIO_MAIN(SCENARIO(prefork), SCENARIO(exec_chain), SCENARIO(exec_with_tick_pending),
	      SCENARIO(unblock_and_work), SCENARIO(is_clean), SCENARIO(spawn_loop),
	      SCENARIO(fork_storm), SCENARIO(large_fork), SCENARIO(bare_clone), SCENARIO(daemonize),
	      SCENARIO(stays_single_threaded), SCENARIO(first_thread_leaves), SCENARIO(sudden_end))
