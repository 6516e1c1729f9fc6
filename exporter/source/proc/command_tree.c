#include "exporter/source/proc/command_tree.h"
#include "exporter/base/memory.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_MEMBERS 65536

static void add_member(void *context, pid_t pid)
{
	struct command_tree *tree = context;
	struct tree_member member = {.pid = pid};

	if (tree->count < MAX_MEMBERS && process_read_usage(pid, &member.usage))
		*array_append(tree) = member;
}

static void add_owners_child(void *context, pid_t pid)
{
	struct command_tree *tree = context;
	size_t count = tree->count;

	if (pid == getpid())
		return;
	add_member(tree, pid);
	/* A child that is older than the command is not part of it. The margin of one tick lets in
	 * `ringprof run`'s signal-witness, which is idle. */
	if (tree->count > count && tree->items[count].usage.start_ticks + 1 < tree->start_ticks) {
		tree->count = count;
		tree->owner_has_other_children = true;
	}
}

static int compare_pids(const void *left, const void *right)
{
	return ((const struct tree_member *)left)->pid - ((const struct tree_member *)right)->pid;
}

/* A child is listed twice if its parent thread ends as we read. */
static void drop_duplicates(struct command_tree *tree)
{
	size_t kept = 0;

	if (tree->count)
		qsort(tree->items, tree->count, sizeof *tree->items, compare_pids);
	for (size_t i = 0; i < tree->count; i++)
		if (kept == 0 || tree->items[kept - 1].pid != tree->items[i].pid)
			tree->items[kept++] = tree->items[i];
	tree->count = kept;
}

static bool begin(struct command_tree *tree, const struct process_usage *owner)
{
	struct process_usage command;

	if (!process_own_pid_namespace() || !process_read_usage(tree->command, &command))
		return false;
	tree->start_ticks = command.start_ticks;
	tree->owners_other_ns = owner->children_ns;
	tree->was_read = true;
	return true;
}

bool command_tree_read(struct command_tree *tree)
{
	struct process_usage owner;

	if (getppid() != tree->owner || !process_read_usage(tree->owner, &owner) ||
	    (!tree->was_read && !begin(tree, &owner)))
		return false;

	/* Parents first: a child that is reaped meanwhile is then missed, and not counted twice. */
	tree->count = 0;
	if (tree->has_descendants)
		process_list_children_of(tree->owner, add_owners_child, tree);
	if (tree->count == 0) /* also where the kernel lists no children */
		add_member(tree, tree->command);
	for (size_t i = 0; tree->has_descendants && i < tree->count; i++)
		process_list_children_of(tree->items[i].pid, add_member, tree);
	drop_duplicates(tree);

	tree->cpu_ns = tree->has_descendants && !tree->owner_has_other_children
			       ? owner.children_ns - tree->owners_other_ns
			       : 0;
	for (size_t i = 0; i < tree->count; i++)
		tree->cpu_ns += tree->items[i].usage.own_ns +
				(tree->has_descendants ? tree->items[i].usage.children_ns : 0);
	return true;
}
