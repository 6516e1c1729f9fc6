#include "shm/base/lines.h"
#include "shm/memory/kernel_figures.h"

#include <limits.h>
#include <string.h>

/* Version 1 writes "no limit" as a number just under 2^63. */
#define NO_LIMIT_FROM (UINT64_C(1) << 62)

static const struct figure_key v2_keys[] = {
	{"anon", CGROUP_ANON},
	{"file", CGROUP_FILE},
	{"active_anon", CGROUP_ACTIVE_ANON},
	{"inactive_anon", CGROUP_INACTIVE_ANON},
	{"active_file", CGROUP_ACTIVE_FILE},
	{"inactive_file", CGROUP_INACTIVE_FILE},
	{"file_mapped", CGROUP_FILE_MAPPED},
	{"shmem", CGROUP_SHMEM},
	{"kernel", CGROUP_KERNEL},
	{"kernel_stack", CGROUP_KERNEL_STACK},
	{"pagetables", CGROUP_PAGETABLES},
	{"percpu", CGROUP_PERCPU},
	{"sock", CGROUP_SOCK},
	{"slab", CGROUP_SLAB},
	{"slab_reclaimable", CGROUP_SLAB_RECLAIMABLE},
	{"slab_unreclaimable", CGROUP_SLAB_UNRECLAIMABLE},
	{"pgfault", CGROUP_PGFAULT},
	{"pgmajfault", CGROUP_PGMAJFAULT},
	{"workingset_refault_anon", CGROUP_REFAULT_ANON},
	{"workingset_refault_file", CGROUP_REFAULT_FILE},
	{"workingset_activate_anon", CGROUP_ACTIVATE_ANON},
	{"workingset_activate_file", CGROUP_ACTIVATE_FILE},
	{"workingset_restore_anon", CGROUP_RESTORE_ANON},
	{"workingset_restore_file", CGROUP_RESTORE_FILE},
	{0},
};

/* The totals include the cgroups below, as the usage and all of version 2's figures do. */
static const struct figure_key v1_keys[] = {
	{"total_rss", CGROUP_ANON},
	{"total_cache", CGROUP_FILE},
	{"total_active_anon", CGROUP_ACTIVE_ANON},
	{"total_inactive_anon", CGROUP_INACTIVE_ANON},
	{"total_active_file", CGROUP_ACTIVE_FILE},
	{"total_inactive_file", CGROUP_INACTIVE_FILE},
	{"total_mapped_file", CGROUP_FILE_MAPPED},
	{"total_shmem", CGROUP_SHMEM},
	{"total_swap", CGROUP_SWAP},
	{"total_pgfault", CGROUP_PGFAULT},
	{"total_pgmajfault", CGROUP_PGMAJFAULT},
	{"total_workingset_refault_anon", CGROUP_REFAULT_ANON},
	{"total_workingset_refault_file", CGROUP_REFAULT_FILE},
	{"hierarchical_memory_limit", CGROUP_LIMIT}, /* includes ancestors that we can't see */
	{0},
};

static const struct figure_key event_keys[] = {{"oom_kill", CGROUP_OOM_KILLS}, {0}};

static const struct cgroup_files {
	const char *usage, *limit, *peak, *events;
	const struct figure_key *keys;
} versions[] = {
	[1] = {"memory.usage_in_bytes", "memory.limit_in_bytes", "memory.max_usage_in_bytes",
	       "memory.oom_control", v1_keys},
	[2] = {"memory.current", "memory.max", "memory.peak", "memory.events", v2_keys},
};

struct cgroup_path {
	unsigned version;
	char name[PATH_MAX];       /* as /proc gives it */
	char folder[PATH_MAX];     /* where it is mounted */
	size_t mount_point_length; /* the length of the mount point */
	size_t root;               /* how much of `name` the mount point represents */
};

static bool lists_memory(const char *list)
{
	for (const char *at = list; (at = strstr(at, "memory")); at++)
		if ((at == list || at[-1] == ',') && strchr(", ", at[strlen("memory")]))
			return true;
	return false;
}

/* Parses "id:controllers:name". Where both cgroup versions are in use, version 1 has the memory
 * controller if one of its lines lists it. */
static void take_membership(char *line, void *context)
{
	struct cgroup_path *path = context;
	char *controllers = strchr(line, ':');
	char *name = controllers ? strchr(++controllers, ':') : NULL;

	if (!name || path->version == 1)
		return;
	*name++ = '\0';
	if (*controllers && !lists_memory(controllers))
		return;
	path->version = *controllers ? 1 : 2;
	stpcpy(path->name, strcmp(name, "/") == 0 ? "" : name);
}

/* Terminates the field with a NUL, and undoes its octal escapes. */
static void unescape(char *field)
{
	char *to = field;

	for (const char *at = field; *at && *at != ' '; at++) {
		if (*at == '\\' && at[1] && at[2] && at[3]) {
			*to++ = (char)((at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0'));
			at += 3;
		} else {
			*to++ = *at;
		}
	}
	*to = '\0';
}

/* "id parent device root point options... - type source options" */
static void take_mount(char *line, void *context)
{
	struct cgroup_path *path = context;
	char *tail = strstr(line, path->version == 1 ? " - cgroup " : " - cgroup2 ");

	if (!tail || (path->version == 1 &&
		      !lists_memory(lines_next_field(lines_next_field(tail + strlen(" - "))))))
		return;

	char *root = lines_next_field(lines_next_field(lines_next_field(line)));
	char *point = lines_next_field(root);
	unescape(root);
	unescape(point);

	size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
	const char *rest = path->name + length;
	/* Skip mounts that don't contain the cgroup; a name outside our cgroup namespace starts
	 * with "/..". Of the others, keep the one that shows the most ancestors. */
	if (strncmp(path->name, root, length) != 0 || (*rest && *rest != '/') ||
	    (strncmp(rest, "/..", 3) == 0 && strchr("/", rest[3])) ||
	    (path->mount_point_length && length > path->root) ||
	    strlen(point) + strlen(rest) >= PATH_MAX)
		return;
	stpcpy(stpcpy(path->folder, point), rest);
	path->mount_point_length = strlen(point);
	path->root = length;
}

static bool go_up(struct cgroup_path *path)
{
	char *slash = strrchr(path->folder + path->mount_point_length, '/');

	if (slash)
		*slash = '\0';
	return slash;
}

struct number {
	bool is_known;
	uint64_t value;
};

static void take_number(char *line, void *context)
{
	if (strcmp(line, "max") == 0)
		*(struct number *)context = (struct number){true, NO_LIMIT_FROM};
	else if (*line >= '0' && *line <= '9')
		*(struct number *)context = (struct number){true, lines_number(line, 10)};
}

static struct number read_number(const struct cgroup_path *path, const char *name)
{
	struct number number = {0};

	figures_read_lines(path->folder, name, take_number, &number);
	return number;
}

static bool read_figure(const struct cgroup_path *path, const char *name, enum cgroup_figure figure,
			struct memory_figures *figures)
{
	struct number number = read_number(path, name);

	if (number.is_known && number.value < NO_LIMIT_FROM)
		figures_set(figures, figure, number.value);
	return number.is_known;
}

static void forget(struct memory_figures *figures, enum cgroup_figure figure)
{
	figures->known &= ~(UINT64_C(1) << figure);
	figures->values[figure] = 0;
}

/* Finds the lowest limit of this cgroup and its ancestors. Of equal limits the outermost counts,
 * since it is reached first. */
static void find_limit(struct cgroup_path *path, struct memory_figures *figures)
{
	const struct cgroup_files *files = &versions[path->version];
	bool has_seen_any = figures_have(figures, CGROUP_LIMIT);
	uint64_t lowest = has_seen_any ? figures->values[CGROUP_LIMIT] : NO_LIMIT_FROM;

	forget(figures, CGROUP_LIMIT);
	do {
		struct number limit = read_number(path, files->limit);

		has_seen_any |= limit.is_known;
		if (limit.is_known && limit.value <= lowest && limit.value < NO_LIMIT_FROM) {
			lowest = limit.value;
			forget(figures, CGROUP_LIMIT_USAGE);
			read_figure(path, files->usage, CGROUP_LIMIT_USAGE, figures);
		}
	} while (go_up(path));
	if (lowest < NO_LIMIT_FROM)
		figures_set(figures, CGROUP_LIMIT, lowest);
	else if (has_seen_any)
		figures->flags |= MEMORY_UNLIMITED;
}

void cgroup_figures_read(const char *folder, const char *mounts, struct memory_figures *figures)
{
	struct cgroup_path path = {0};
	char line[PATH_MAX];

	figures_read_lines(folder, "cgroup", take_membership, &path);
	if (path.version)
		lines_read(mounts, line, sizeof line, take_mount, &path);
	if (!path.mount_point_length)
		return;

	const struct cgroup_files *files = &versions[path.version];
	/* In version 2, a cgroup without the memory controller is charged to its nearest ancestor
	 * that has it. */
	while (!read_figure(&path, files->usage, CGROUP_USAGE, figures))
		if (path.version == 1 || !go_up(&path))
			return;
	figures->kind = path.version;
	figures_read_keyed(path.folder, "memory.stat", files->keys, figures);
	figures_read_keyed(path.folder, files->events, event_keys, figures);
	read_figure(&path, files->peak, CGROUP_PEAK, figures);
	if (path.version == 2) {
		read_figure(&path, "memory.high", CGROUP_HIGH, figures);
		read_figure(&path, "memory.swap.current", CGROUP_SWAP, figures);
	} else if (read_figure(&path, "memory.kmem.usage_in_bytes", CGROUP_KERNEL, figures) &&
		   figures->values[CGROUP_KERNEL] == 0) {
		forget(figures, CGROUP_KERNEL); /* the kernel's own memory is not being counted */
	}

	uint64_t usage = figures->values[CGROUP_USAGE];
	uint64_t inactive = figures->values[CGROUP_INACTIVE_FILE];
	if (figures_have(figures, CGROUP_USAGE) && figures_have(figures, CGROUP_INACTIVE_FILE))
		figures_set(figures, CGROUP_WORKING_SET, usage > inactive ? usage - inactive : 0);
	find_limit(&path, figures);
}
