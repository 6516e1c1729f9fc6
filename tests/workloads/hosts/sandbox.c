/* A seccomp filter against perf events, ptrace and process_vm_readv, as containers have. */
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void install_filter(const char *reaction)
{
	unsigned action = strcmp(reaction, "kill") == 0   ? SECCOMP_RET_KILL_PROCESS
			  : strcmp(reaction, "trap") == 0 ? SECCOMP_RET_TRAP
							  : SECCOMP_RET_ERRNO | EPERM;
	struct sock_filter program[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_perf_event_open, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 1, 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET, action),
	};

	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
		      &(struct sock_fprog){COUNT_OF(program), program}) == 0);
}

/* around kill|trap|refuse COMMAND... */
static void around(char **arguments)
{
	install_filter(arguments[0]);
	CHECK(execvp(arguments[1], arguments + 1) == 0);
}

/* later kill|trap|refuse PLUGIN: installs the filter while it is being profiled. */
static NAMED void later(char **arguments)
{
	void *library = dlopen(arguments[1], RTLD_NOW);

	CHECK(library);
	install_filter(arguments[0]);
	((void (*)(unsigned long))dlsym(library, "plugin_entry"))(300000000);
	KEEP_FRAME();
}

SPINNER(work)

static NAMED void *confined_work(void *unused)
{
	spin_rounds(100000000);
	return unused;
}

/* allow_list prctl|seccomp: any call that the host itself doesn't make is fatal */
static void allow_list(char **arguments)
{
	struct sock_filter program[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_write, 1, 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {COUNT_OF(program), program};

	work(100);
	CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	if (strcmp(arguments[0], "prctl") == 0)
		CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
	else
		CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
	confined_work(NULL);
	exit(0);
}

SCENARIO_MAIN(SCENARIO(allow_list), SCENARIO(around), SCENARIO(later))
