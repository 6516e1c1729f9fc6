#include "exporter/source/proc/process.h"
#include "exporter/base/file.h"
#include "shm/base/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Fields of /proc/PID/stat, as proc(5) counts them. */
enum {
	STAT_STATE = 3,
	STAT_PARENT = 4,
	STAT_FLAGS = 9,
	STAT_CHILDREN_USER_TICKS = 16,
	STAT_CHILDREN_SYSTEM_TICKS = 17,
	STAT_THREADS = 20,
	STAT_START_TICKS = 22,
	STAT_EXIT_CODE = 52
};
#define KERNEL_PF_EXITING 4

uint64_t process_own_pid_namespace(void)
{
	char self[32] = "";
	struct stat file;

	/* /proc may be that of an outer namespace, where PIDs mean other processes. */
	if (readlink("/proc/self", self, sizeof self - 1) < 0 ||
	    strtol(self, NULL, 10) != getpid() || stat("/proc/self/ns/pid", &file) < 0)
		return 0;
	return file.st_ino;
}

struct process_id process_id_of(const struct segment_identity *identity)
{
	return (struct process_id){identity->pid_namespace, identity->pid};
}

bool process_read_id(pid_t pid, struct process_id *id)
{
	static const char key[] = "NSpid:\t";
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;
	struct stat file;
	char path[32];

	snprintf(path, sizeof path, "/proc/%d/ns/pid", (int)pid);
	*id = (struct process_id){stat(path, &file) < 0 ? 0 : file.st_ino, (uint32_t)pid};
	snprintf(path, sizeof path, "/proc/%d/status", (int)pid);

	FILE *status = fopen(path, "re");
	if (!status)
		return false;
	/* The line has a PID for each namespace, from that of /proc down to the process's own.
	 * Anyone may read it, while the link above is closed to us for a set-user-ID program. */
	while (getline(&line, &capacity, status) > 0) {
		if (strncmp(line, key, strlen(key)) != 0)
			continue;

		const char *last = strrchr(line, '\t') + 1;
		id->pid = (uint32_t)strtoul(last, NULL, 10);
		if (!id->pid_namespace && last == line + strlen(key))
			id->pid_namespace = process_own_pid_namespace();
		break;
	}

	/* A process that is reaped as we read gives an error, or the PID 0. */
	bool is_there = !ferror(status) && id->pid;
	fclose(status);
	return is_there;
}

bool process_id_equals(struct process_id a, struct process_id b)
{
	return a.pid == b.pid && a.pid_namespace && a.pid_namespace == b.pid_namespace;
}

bool process_id_may_equal(struct process_id a, struct process_id b)
{
	return a.pid == b.pid &&
	       (a.pid_namespace == b.pid_namespace || !a.pid_namespace || !b.pid_namespace);
}

void process_init(struct process *process, const struct segment_identity *identity,
		  struct file_user user)
{
	struct stat folder;
	char path[32];

	*process = (struct process){.user = user};
	if (identity->pid == 0 || identity->pid > INT32_MAX || identity->pid_namespace == 0 ||
	    identity->pid_namespace != process_own_pid_namespace())
		return;
	snprintf(path, sizeof path, "/proc/%u", identity->pid);
	if (!file_user_is_trusted(&user) && (stat(path, &folder) < 0 || folder.st_uid != user.uid))
		return;
	process->pid = (pid_t)identity->pid;
	snprintf(process->root, sizeof process->root, "/proc/%u/root", identity->pid);
}

uint64_t process_cpu_ns(const struct process *process)
{
	clockid_t clock;

	return process->pid && clock_getcpuclockid(process->pid, &clock) == 0 ? clock_ns(clock) : 0;
}

static bool read_text(pid_t pid, const char *name, char *text, size_t capacity)
{
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);

	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, text, capacity - 1);
	text[size > 0 ? size : 0] = '\0';
	return size > 0;
}

static const char *stat_field(const char *text, int number)
{
	const char *at = strrchr(text, ')'); /* the name before it may hold anything */

	for (int field = 2; at && field < number; field++)
		at = strchr(at + 1, ' ');
	return at ? at + 1 : "";
}

static uint64_t stat_number(const char *text, int number)
{
	return strtoull(stat_field(text, number), NULL, 10);
}

static uint64_t tick_ns(void)
{
	return NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
}

bool process_is_exiting(pid_t pid, uint64_t time_ns)
{
	char text[1024];

	if (!read_text(pid, "stat", text, sizeof text) ||
	    !(stat_number(text, STAT_FLAGS) & KERNEL_PF_EXITING))
		return false;

	uint64_t boot_ns = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
	return boot_ns + stat_number(text, STAT_START_TICKS) * tick_ns() <= time_ns + NS_PER_SECOND;
}

/* A process whose first thread has ended looks like a zombie too. */
static bool is_dead(const char *stat_text)
{
	return *stat_field(stat_text, STAT_STATE) == 'Z' &&
	       stat_number(stat_text, STAT_THREADS) <= 1;
}

bool process_is_running_child(pid_t pid, pid_t parent)
{
	char text[1024];

	return read_text(pid, "stat", text, sizeof text) &&
	       stat_number(text, STAT_PARENT) == (uint64_t)parent && !is_dead(text);
}

bool process_has_ended(pid_t pid)
{
	char text[1024];

	if (kill(pid, 0) < 0 && errno == ESRCH)
		return true;
	return process_own_pid_namespace() && read_text(pid, "stat", text, sizeof text) &&
	       is_dead(text);
}

bool process_read_usage(pid_t pid, struct process_usage *usage)
{
	char text[1024];

	if (!read_text(pid, "stat", text, sizeof text) || !strchr(text, '(') || !strchr(text, ')'))
		return false;

	const char *name = strchr(text, '(') + 1;
	*usage = (struct process_usage){
		.own_ns = process_cpu_ns(&(struct process){.pid = pid}),
		.children_ns = tick_ns() * (stat_number(text, STAT_CHILDREN_USER_TICKS) +
					    stat_number(text, STAT_CHILDREN_SYSTEM_TICKS)),
		.start_ticks = stat_number(text, STAT_START_TICKS),
		.is_zombie = *stat_field(text, STAT_STATE) == 'Z',
		.was_killed = WIFSIGNALED(stat_number(text, STAT_EXIT_CODE)),
	};
	snprintf(usage->name, sizeof usage->name, "%.*s", (int)(strrchr(text, ')') - name), name);
	return true;
}

uint64_t process_start_ns(const struct process_usage *usage)
{
	return usage->start_ticks * tick_ns();
}

void process_list_children_of(pid_t pid, void (*callback)(void *context, pid_t child),
			      void *context)
{
	size_t capacity = 0;
	AUTO_FREE char *word = NULL;
	char path[PATH_MAX];

	snprintf(path, sizeof path, "/proc/%d/task", (int)pid);

	AUTO_CLOSEDIR DIR *threads = opendir(path);
	/* Each thread lists those that it has started. */
	for (struct dirent *entry; threads && (entry = readdir(threads));) {
		snprintf(path, sizeof path, "/proc/%d/task/%s/children", (int)pid, entry->d_name);
		FILE *children = entry->d_name[0] == '.' ? NULL : fopen(path, "re");

		while (children && getdelim(&word, &capacity, ' ', children) > 0)
			callback(context, (pid_t)strtol(word, NULL, 10));
		if (children)
			fclose(children);
	}
}

uint64_t process_library_kib(const struct process *process)
{
	static const char key[] = "\nVmLib:";
	char text[4096];

	if (!process->pid || !read_text(process->pid, "status", text, sizeof text))
		return 0;

	const char *line = strstr(text, key);
	return line ? strtoull(line + sizeof key - 1, NULL, 10) : 0;
}

/* "start-end r-xp offset major:minor inode   path" */
static bool parse_code_mapping(char *line, struct process_mapping *mapping)
{
	static const char deleted[] = " (deleted)";
	char *at;

	mapping->start = strtoull(line, &at, 16);
	if (*at != '-')
		return false;
	mapping->end = strtoull(at + 1, &at, 16);
	if (strnlen(at, 6) < 6 || at[3] != 'x')
		return false;
	at = strchr(at + 6, ' ');
	if (!at)
		return false;
	mapping->device = strtoull(at, &at, 16) << 32;
	if (*at != ':')
		return false;
	mapping->device |= strtoull(at + 1, &at, 16);
	mapping->inode = strtoull(at, &at, 10);
	at += strspn(at, " ");

	size_t size = strcspn(at, "\n");
	at[size] = '\0';
	mapping->deleted =
		size >= sizeof deleted && strcmp(at + size - strlen(deleted), deleted) == 0;
	if (mapping->deleted)
		at[size - strlen(deleted)] = '\0';
	mapping->path = at;
	return mapping->inode && *at == '/';
}

void process_list_code(const struct process *process, process_mapping_callback *callback,
		       void *context)
{
	struct process_mapping mapping;
	size_t capacity = 0;
	char *line = NULL;
	char path[64];

	snprintf(path, sizeof path, "/proc/%d/maps", (int)process->pid);
	FILE *maps = process->pid ? fopen(path, "re") : NULL;
	if (!maps)
		return;
	while (getline(&line, &capacity, maps) > 0)
		if (parse_code_mapping(line, &mapping))
			callback(context, &mapping);
	free(line);
	fclose(maps);
}

static void note_collector(void *is_found, const struct process_mapping *mapping)
{
	*(bool *)is_found |= strstr(mapping->path, "/libringprof.so") != NULL;
}

bool process_has_collector(pid_t pid)
{
	bool is_found = false;

	process_list_code(&(struct process){.pid = pid}, note_collector, &is_found);
	return is_found;
}
