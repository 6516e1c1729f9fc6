/*
 * Hosts that drop privileges, or check how many threads they have. Each must print the same whether
 * or not it is profiled. With LOAD_COLLECTOR set they load that library by dlopen, as the bindings
 * do.
 */
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#define NOBODY 65534
#define LIMIT_OF_TASKS 40
#define CATCH_UP_POLLS 6000

SPINNER(work)

/* Whether changes of privileges bypass our interposers, as a script's do through ctypes. */
static bool is_unseen;

__attribute__((constructor)) static void load_collector(void)
{
	const char *path = getenv("LOAD_COLLECTOR");
	void *library = path ? dlopen(path, RTLD_NOW) : NULL;

	CHECK(!path || (library && ((int (*)(void *))dlsym(library, "ringprof_start"))(NULL) == 0));
}

static void read_field(const char *path, const char *key, char value[256])
{
	FILE *file = fopen(path, "re");
	char line[256];

	*value = '\0';
	while (file && fgets(line, sizeof line, file))
		if (strncmp(line, key, strlen(key)) == 0)
			snprintf(value, 256, "%s", line + strlen(key));
	if (file)
		fclose(file);
}

/* The name of a credential in which another thread exceeds the calling one, or NULL. */
static const char *find_greater_right(void)
{
	static const char *const keys[] = {
		"CapPrm:", "CapEff:", "CapBnd:",  "CapAmb:",         "Uid:",
		"Gid:",    "Groups:", "Seccomp:", "Seccomp_filters:"};
	const char *found = NULL;
	char own[256], other[256];
	glob_t files;

	CHECK(glob("/proc/self/task/*/status", 0, NULL, &files) == 0);
	for (size_t i = 0; i < files.gl_pathc; i++) {
		for (size_t key = 0; key < COUNT_OF(keys); key++) {
			read_field("/proc/thread-self/status", keys[key], own);
			read_field(files.gl_pathv[i], keys[key], other);
			if (*other && (keys[key][0] == 'C' ? strtoull(other, NULL, 16) &
								     ~strtoull(own, NULL, 16)
							   : strcmp(own, other) != 0))
				found = keys[key];
		}
	}
	globfree(&files);
	return found;
}

/* The helper thread follows a change that bypassed the interposers a little later, so wait. */
static void check_rights(void)
{
	for (int i = 0; is_unseen && i < CATCH_UP_POLLS && find_greater_right(); i++)
		usleep(10000);
	printf("greater right: %s\n", find_greater_right() ? find_greater_right() : "none");
}

static long set_capabilities(uint32_t effective, uint32_t permitted)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct sets[2] = {{effective, permitted, 0}};

	return is_unseen ? raw_syscall(SYS_capset, &header, sets)
			 : syscall(SYS_capset, &header, sets);
}

/* Changes the user of every thread, through libc's setresuid. */
static int set_user(uid_t user)
{
	__typeof__(setresuid) *set =
		is_unseen ? dlsym(dlopen("libc.so.6", RTLD_NOW), "setresuid") : setresuid;

	return set(user, user, user);
}

/* Continues in a forked child with every signal blocked. The child then starts its helper thread
 * after the sampler has taken the signal that libc uses for setuid. */
static void go_on_masked_in_child(void)
{
	sigset_t all;

	sigfillset(&all);
	CHECK(sigprocmask(SIG_BLOCK, &all, NULL) == 0);

	pid_t child = fork();
	if (child != 0)
		_exit(wait_for(child) != 0);
	usleep(300000);
}

static void set_up_variant(const char *variant)
{
	if (strcmp(variant, "masked") == 0)
		go_on_masked_in_child();
	is_unseen = strcmp(variant, "unseen") == 0;
}

static void becomes_nobody(char **arguments)
{
	set_up_variant(arguments[0]);
	CHECK(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && set_user(NOBODY) == 0);
	check_rights();
	CHECK(setuid(0) < 0 && errno == EPERM && setgid(0) < 0);
	work(50);
}

/* Changes user but keeps some capabilities, as time and name servers do. */
static void keeps_capabilities(char **arguments)
{
	uint32_t kept = 1U << CAP_SETGID | 1U << CAP_NET_BIND_SERVICE;

	set_up_variant(arguments[0]);
	CHECK(prctl(PR_SET_KEEPCAPS, 1) == 0 && set_user(NOBODY) == 0);
	CHECK(setresgid(NOBODY, NOBODY, NOBODY) < 0 && errno == EPERM);
	CHECK(set_capabilities(kept, kept) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0);
	check_rights();
	CHECK(set_capabilities(0, 1U << CAP_NET_BIND_SERVICE) == 0 && setgid(0) < 0);
	check_rights();
}

static void root_without_capabilities(char **arguments)
{
	set_up_variant(arguments[0]);
	for (int capability = 0; capability <= CAP_SYS_ADMIN; capability++)
		CHECK(capability == CAP_SETPCAP || prctl(PR_CAPBSET_DROP, capability) == 0);
	CHECK(set_capabilities(0, 0) == 0 && set_user(NOBODY) < 0 && errno == EPERM);
	check_rights();
}

/* Switches the effective user many times a second, as mail and file servers do. */
static void *switch_users(void *unused)
{
	for (int i = 0; i < 500; i++)
		CHECK(setegid(NOBODY) == 0 && seteuid(NOBODY) == 0 && seteuid(0) == 0 &&
		      setegid(0) == 0);
	CHECK(setgid(NOBODY) == 0 && set_user(NOBODY) == 0);
	return unused;
}

static void switches_users(char **arguments)
{
	set_up_variant(arguments[0]);
	if (strcmp(arguments[1], "first") == 0)
		switch_users(NULL);
	else
		join_thread(start_thread(switch_users, NULL));
	check_rights();
}

static void changes_user_by_syscall(char **arguments)
{
	set_up_variant(arguments[0]);
	CHECK(syscall(SYS_setgroups, 1, (gid_t[]){NOBODY}) == 0);
	CHECK(syscall(SYS_setresgid, NOBODY, NOBODY, NOBODY) == 0);
	CHECK((is_unseen ? raw_syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY)
			 : syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY)) == 0);
	check_rights();
}

/* filters prctl|seccomp|unseen CALL: from then on that call is fatal. */
static void filters(char **arguments)
{
	bool forbids_threads = strcmp(arguments[1], "clone") == 0;
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, forbids_threads ? SYS_clone : SYS_ptrace, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, forbids_threads ? 435 /* clone3 */ : SYS_ptrace, 1, 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog filter = {COUNT_OF(rules), rules};

	set_up_variant(arguments[0]);

	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	if (strcmp(arguments[0], "prctl") == 0)
		CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
	else if (!is_unseen)
		CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
	else
		CHECK(raw_syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
	check_rights();
	/* Wait past the first memory reading. TSYNC then fails if the threads' filters differ. */
	usleep(400000);
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) ==
	      0);
	work(50);
}

static NAMED void wait_inside(void)
{
	usleep(400000);
	KEEP_FRAME();
}

/* Checks that it has one thread and then enters new namespaces, as Chromium does. */
static void enters_namespaces(char **arguments)
{
	struct stat tasks;

	(void)arguments;
	CHECK(fstatat(open("/proc", O_DIRECTORY), "self/task/", &tasks, 0) == 0 &&
	      tasks.st_nlink == 3);
	CHECK(stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink == 3);
	for (int i = 0; i < 200; i++)
		CHECK(unshare(CLONE_THREAD | CLONE_VM) == 0); /* fails with a second thread */
	CHECK(unshare(-1) < 0 && errno == EINVAL);
	CHECK(syscall(SYS_unshare, CLONE_NEWUSER | CLONE_NEWNS) == 0);
	CHECK(setns(open("/proc/self/ns/mnt", O_RDONLY), CLONE_NEWNS) == 0);
	CHECK(set_capabilities(0, 0) == 0);
	check_rights();
	wait_inside();
}

static void *wait_for_good(void *unused)
{
	pause();
	return unused;
}

static bool start_task(const char *how, const int ends[2])
{
	static char *const reader[] = {"cat", NULL};
	posix_spawn_file_actions_t actions;
	pthread_t thread;
	pid_t child;
	char byte;

	if (strcmp(how, "threads") == 0)
		return pthread_create(&thread, NULL, wait_for_good, NULL) == 0;
	if (strcmp(how, "forks") == 0) {
		if ((child = fork()) == 0)
			_exit(close(ends[1]) || read(ends[0], &byte, 1));
		return child > 0;
	}
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
	int error = posix_spawnp(&child, "cat", &actions, NULL, reader, environ);
	posix_spawn_file_actions_destroy(&actions);
	return error == 0;
}

/* fills_limit threads|forks|spawns USER: starts tasks up to RLIMIT_NPROC. USER must have no other
 * process. */
static void fills_limit(char **arguments)
{
	int ends[2];
	int count = 0;

	CHECK(setuid((uid_t)strtol(arguments[1], NULL, 10)) == 0 && pipe2(ends, O_CLOEXEC) == 0);
	CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){LIMIT_OF_TASKS, LIMIT_OF_TASKS}) == 0);
	while (start_task(arguments[0], ends))
		count++;
	report("started", count);
	close(ends[1]);
	for (int status; wait(&status) > 0;)
		CHECK(status == 0);
}

/* forks_as_file_user USER: forks at RLIMIT_NPROC, with a file-system uid that differs from its
 * effective one. */
static void forks_as_file_user(char **arguments)
{
	uid_t user = (uid_t)strtol(arguments[0], NULL, 10);

	CHECK(setresuid(user, user, NOBODY) == 0);
	setfsuid(NOBODY);
	CHECK(setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}) == 0);
	CHECK(fork() < 0 && errno == EAGAIN);
}

static void unmounts_proc(char **arguments)
{
	(void)arguments;
	CHECK(mount("proc", "/proc", "proc", 0, NULL) == 0);
	pthread_t thread = start_thread(wait_for_good, NULL);
	wait_inside();
	CHECK(umount("/proc") == 0 && pthread_detach(thread) == 0);
}

static size_t count_threads(void)
{
	glob_t threads;

	CHECK(glob("/proc/self/task/*", 0, NULL, &threads) == 0);
	size_t count = threads.gl_pathc;
	globfree(&threads);
	return count;
}

static sem_t has_started;

static void *announce_and_wait(void *unused)
{
	sem_post(&has_started);
	return wait_for_good(unused);
}

/* Resets ns_last_pid in its own PID namespace, to imitate a host that runs until thread ids wrap
 * around. */
static void reuses_thread_id(char **arguments)
{
	FILE *last_id = fopen("/proc/sys/kernel/ns_last_pid", "we");

	(void)arguments;
	CHECK(sem_init(&has_started, 0, 0) == 0);
	report("threads", count_threads());
	fflush(stdout);
	while (count_threads() > 1)
		usleep(10000);
	CHECK(last_id && fputs("1", last_id) >= 0 && fclose(last_id) == 0);
	for (int i = 0; i < 100; i++)
		start_thread(announce_and_wait, NULL);
	for (int i = 0; i < 100; i++)
		CHECK(sem_wait(&has_started) == 0);
	report("threads_without_timer", count_threads() - count_lines("/proc/self/timers", "ID:"));
	CHECK(unshare(CLONE_FS) == 0);
}

SCENARIO_MAIN(SCENARIO(forks_as_file_user), SCENARIO(unmounts_proc), SCENARIO(reuses_thread_id),
	      SCENARIO(becomes_nobody), SCENARIO(keeps_capabilities),
	      SCENARIO(root_without_capabilities), SCENARIO(switches_users),
	      SCENARIO(changes_user_by_syscall), SCENARIO(filters), SCENARIO(enters_namespaces),
	      SCENARIO(fills_limit))
