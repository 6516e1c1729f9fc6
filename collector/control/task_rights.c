#include "collector/control/task_rights.h"
#include "collector/base/kernel.h"
#include "collector/sampling/self.h"
#include "shm/base/lines.h"
#include "shm/ring/memory_layout.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>

#define OWN_FOLDER "/proc/thread-self"
#define PATH_BYTES 64
#define LINE_BYTES 512

static bool starts_with(const char *line, const char *key)
{
	return strncmp(line, key, strlen(key)) == 0;
}

static void note_capabilities(char *line, void *has_some)
{
	if (starts_with(line, "CapPrm:"))
		*(bool *)has_some = lines_number(lines_next_field(line), 16) != 0;
}

bool task_rights_may_have_capabilities(void)
{
	char line[LINE_BYTES];
	bool has_some = true;

	lines_read(OWN_FOLDER "/status", line, sizeof line, note_capabilities, &has_some);
	return has_some;
}

bool task_rights_read_capabilities(uint32_t tid, struct capabilities *capabilities)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, (int)tid};
	struct __user_cap_data_struct halves[2] = {0};
	long result = raw_syscall(SYS_capget, &header, halves);

	capabilities->effective = (uint64_t)halves[1].effective << 32 | halves[0].effective;
	capabilities->permitted = (uint64_t)halves[1].permitted << 32 | halves[0].permitted;
	return result == 0;
}

bool task_rights_set_capabilities(struct capabilities capabilities)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct halves[2] = {
		{(uint32_t)capabilities.effective, (uint32_t)capabilities.permitted, 0},
		{capabilities.effective >> 32, capabilities.permitted >> 32, 0},
	};

	return raw_syscall(SYS_capset, &header, halves) == 0;
}

bool task_rights_is_root(void)
{
	uid_t users[3] = {0};

	raw_syscall(SYS_getresuid, &users[0], &users[1], &users[2]);
	return !users[0] || !users[1] || !users[2];
}

bool task_rights_host_has_one_thread(void)
{
	return kernel_count_threads() == 2; /* with the helper thread */
}

static uint32_t other_tid;

static void note_other_thread(uint32_t tid, int folder_fd)
{
	(void)folder_fd;
	if (other_tid == kernel_pid() && tid != kernel_tid())
		other_tid = tid;
}

uint32_t task_rights_other_thread(void)
{
	other_tid = kernel_pid();
	kernel_list_numbers("/proc/self/task", note_other_thread);
	return other_tid;
}

static void add_line(char *line, void *digest)
{
	/* Leave out the last of the four ids, the file system id. Servers change that one for each
	 * request, and may change it back. */
	if (starts_with(line, "Uid:") || starts_with(line, "Gid:"))
		*lines_next_field(lines_next_field(lines_next_field(lines_next_field(line)))) =
			'\0';
	else if (!starts_with(line, "Groups:") && !starts_with(line, "Seccomp"))
		return;
	*(uint64_t *)digest = memory_check(*(uint64_t *)digest, line, strlen(line));
}

/* A hash of a thread's ids, groups, seccomp state and namespaces. 0 when they can't be read. */
static uint64_t digest_of(const char *folder)
{
	static const char *const links[] = {"/ns/mnt", "/ns/net", "/ns/ipc", "/ns/uts",
					    "/ns/cgroup"};
	char path[PATH_BYTES];
	char line[LINE_BYTES];
	char *name = stpcpy(path, folder);
	uint64_t digest = 1;

	stpcpy(name, "/status");
	if (lines_read(path, line, sizeof line, add_line, &digest) < 0)
		return 0;
	for (size_t i = 0; i < sizeof links / sizeof *links; i++) {
		stpcpy(name, links[i]);
		long size = raw_syscall(SYS_readlinkat, AT_FDCWD, path, line, sizeof line);
		digest = memory_check(digest, line, size > 0 ? (size_t)size : 0);
	}
	return digest;
}

static uint64_t own_digest;
static bool has_match;

static void compare_thread(uint32_t tid, int folder_fd)
{
	char folder[PATH_BYTES];

	(void)folder_fd;
	if (has_match || tid == kernel_tid() ||
	    (tid == kernel_pid() && self_first_thread_has_ended()))
		return;
	lines_put_number(stpcpy(folder, "/proc/self/task/"), tid);
	has_match = digest_of(folder) == own_digest;
}

bool task_rights_match_a_host_thread(void)
{
	own_digest = digest_of(OWN_FOLDER);
	if (!own_digest ||
	    (!self_first_thread_has_ended() && digest_of("/proc/self") == own_digest))
		return true;
	has_match = false;
	return kernel_list_numbers("/proc/self/task", compare_thread) < 0 || has_match;
}
