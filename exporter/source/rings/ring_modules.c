#include "exporter/source/rings/ring_modules.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "shm/base/clock.h"
#include "shm/ring/names_layout.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

/* How long naming waits for a placeholder's file. */
#define NAMING_GRACE_NS (2 * NS_PER_SECOND)
/* A host that has just started passes its files without being asked. */
#define FIRST_ASK_NS (100 * NS_PER_MS)
#define SHORTEST_PAUSE_NS (250 * NS_PER_MS)
#define LONGEST_PAUSE_NS (10 * NS_PER_SECOND)

static struct module *module_at(const struct ring_modules *modules, uint32_t number)
{
	return module_table_get(&modules->table, number);
}

static bool lacks_file(const struct module *module)
{
	return module && module->kind != MODULE_KIND_VDSO && module->fd < 0;
}

static void fill(struct module *placeholder, int fd)
{
	if (lacks_file(placeholder))
		placeholder->fd = file_duplicate(fd);
}

/* Returns a reference. `wanted` is NULL for the code outside any module. */
static struct module *new_placeholder(struct ring_modules *modules,
				      const struct reader_module *wanted)
{
	const struct ring *ring = modules->ring;

	if (wanted && wanted->entry.flags & MODULE_VDSO)
		return module_catalog_get_passed(&modules->files->catalog, wanted,
						 ring->process.user.uid, -1);

	struct module *module = wanted ? module_new(MODULE_KIND_FILE, &wanted->entry, wanted->path)
				       : module_new_generated(MODULE_KIND_JIT, ring->identity->id);
	module->is_confined = modules->is_confined;
	module->awaited_until_ns = clock_ns(CLOCK_MONOTONIC) + NAMING_GRACE_NS;
	modules->may_have_placeholders = true;
	modules->next_ask_ns = 0;
	return module;
}

/* A perf map from before this program began was left by another with the same PID. */
static uint64_t oldest_perf_map_ns(const struct segment_identity *identity)
{
	return identity->flags & SEGMENT_FROM_EXEC ? identity->start_time_ns : 0;
}

static void open_perf_map(const struct ring *ring, struct module *module)
{
	const struct process *process = &ring->process;
	const char *roots[] = {process->root, ""};
	struct stat file;
	char path[64];

	snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)process->pid);
	for (size_t i = 0; i < 2 && process->pid && module->fd < 0; i++) {
		AUTO_CLOSE int fd = file_open_as(&process->user, roots[i], path, O_NOFOLLOW, &file);

		if (fd >= 0 && file.st_uid == process->user.uid &&
		    timespec_ns(file.st_mtim) + NS_PER_SECOND >= oldest_perf_map_ns(ring->identity))
			fill(module, fd);
	}
}

static int load_module(struct ring_modules *modules, uint32_t number)
{
	const struct ring *ring = modules->ring;
	struct reader_module wanted;

	if (module_at(modules, number))
		return 0;

	int result = reader_module(ring->reader, number, &wanted);
	if (result < 0)
		return result;

	/* The PID of an ended host may be another program's by now. */
	struct process process = ring->process;
	if (ring->ended)
		process.pid = 0;

	struct module *module = modules->is_confined
					? NULL
					: module_catalog_get(&modules->files->catalog, &wanted,
							     &process, &modules->held);
	if (modules->files->socket && (!module || lacks_file(module))) {
		module_release(module);
		module = new_placeholder(modules, &wanted);
	}
	module_table_set(&modules->table, number, module, wanted.entry.bias);
	return 0;
}

/* A frame names a module that was published after the poll began, or code that has no file. */
static void find_module(void *context, uint32_t number)
{
	struct ring_modules *modules = context;
	const struct ring *ring = modules->ring;
	struct module *module;

	if (number == FRAME_MODULE_NAMED) {
		module = module_new_generated(MODULE_KIND_INTERPRETED, ring->identity->id);
		module->fd = file_duplicate(ring->fd);
	} else if (number == 0) {
		module = modules->files->socket
				 ? new_placeholder(modules, NULL)
				 : module_new_generated(MODULE_KIND_JIT, ring->identity->id);
		open_perf_map(ring, module);
	} else {
		load_module(modules, number);
		return;
	}
	module_table_set(&modules->table, number, module, 0);
}

void ring_modules_init(struct ring_modules *modules, struct ring *ring, struct module_files *files)
{
	uint64_t namespace = ring->identity->pid_namespace; /* 0 when unknown */
	bool is_elsewhere = namespace && namespace != process_own_pid_namespace();

	*modules = (struct ring_modules){
		.ring = ring, .files = files, .loaded_count = 1, .held.pool = &files->held};
	modules->table.find = find_module;
	modules->table.context = modules;
	/* Whoever can write to a folder that is ours alone has our rights already. */
	modules->is_confined =
		files->socket &&
		(!files->folder_is_private || ring->process.user.uid != geteuid() || is_elsewhere);
	if (modules->is_confined)
		ring_confine(ring);
	if (clock_ns(CLOCK_REALTIME) - ring->identity->start_time_ns < FIRST_ASK_NS)
		modules->next_ask_ns = clock_ns(CLOCK_MONOTONIC) + FIRST_ASK_NS;
}

void ring_modules_share(struct ring_modules *modules, const struct ring_modules *original)
{
	const struct ring *ring = modules->ring;
	struct reader_module wanted;

	module_table_copy(&modules->table, &original->table);
	if (!original->is_confined)
		return;
	modules->is_confined = true;
	for (uint32_t number = 1; number < original->ring->status.modules; number++) {
		if (module_at(modules, number) || reader_module(ring->reader, number, &wanted) < 0)
			continue;

		struct module *module = module_new(MODULE_KIND_FILE, &wanted.entry, wanted.path);
		module->is_confined = true;
		module_table_set(&modules->table, number, module, wanted.entry.bias);
	}
}

/* The host can't pass a library that has been deleted, but it may have done so when loading it. */
static void fill_from_loading(const struct ring_modules *modules, struct module *placeholder)
{
	uid_t uid = modules->ring->process.user.uid;
	int fd = offered_libraries_find_build(modules->files->held.offered, uid,
					      &placeholder->entry);

	if (fd >= 0 && uid != OVERFLOW_UID)
		fill(placeholder, fd);
}

/* The last resort is the same build from the same user, such as a forked worker's master. */
static void stop_waiting(struct ring_modules *modules)
{
	uid_t uid = modules->ring->process.user.uid;

	for (uint32_t number = 0;
	     modules->may_have_placeholders && number < modules->table.capacity; number++) {
		struct module *module = module_at(modules, number);

		if (!lacks_file(module))
			continue;
		if (modules->is_confined)
			fill_from_loading(modules, module);
		if (lacks_file(module) && module->entry.build_id_bytes)
			module_catalog_share_with(&modules->files->catalog, module, uid);
		module->awaited_until_ns = 0;
	}
}

void ring_modules_fini(struct ring_modules *modules)
{
	stop_waiting(modules);
	held_files_fini(&modules->held);
	module_table_fini(&modules->table);
}

int ring_modules_load_new(struct ring_modules *modules)
{
	/* A confined host keeps its own files open. */
	for (uint32_t number = modules->loaded_count;
	     !modules->is_confined && number < modules->ring->status.modules; number++) {
		int result = load_module(modules, number);

		if (result < 0 && result != -ENOENT)
			return result;
		if (result == 0 && number == modules->loaded_count)
			modules->loaded_count++;
	}
	return 0;
}

void ring_modules_hold_mapped(struct ring_modules *modules, uint64_t cpu_ns, bool is_new_ring)
{
	const struct ring *ring = modules->ring;

	/* Loading a library takes CPU time, so an idle host has no new ones. A host that is over
	 * within its first few polls is not worth the cost. */
	if (!ring->ended && ring->process.pid && cpu_ns != modules->held_at_cpu_ns &&
	    (modules->held.refreshed_ns || !is_new_ring) &&
	    held_files_poll(&modules->held, &ring->process))
		modules->held_at_cpu_ns = cpu_ns;
}

void ring_modules_find_perf_map(struct ring_modules *modules)
{
	if (module_at(modules, 0))
		open_perf_map(modules->ring, module_at(modules, 0));
}

/* The first module to ask for; past the last for the perf map alone; 0 when nothing is missing. */
static uint32_t first_missing(struct ring_modules *modules)
{
	if (!modules->has_passed_files && modules->is_confined)
		return 1;
	if (!modules->may_have_placeholders)
		return 0;
	for (uint32_t number = 1; number < modules->table.capacity; number++)
		if (lacks_file(module_at(modules, number)))
			return number;
	modules->may_have_placeholders = lacks_file(module_at(modules, 0));
	return modules->may_have_placeholders ? SEGMENT_MAX_MODULES : 0;
}

void ring_modules_ask(struct ring_modules *modules)
{
	const struct ring *ring = modules->ring;

	if (!modules->files->socket || ring->ended || modules->is_asked ||
	    ring->polled_ns < modules->next_ask_ns)
		return;

	uint32_t first = first_missing(modules);
	if (!first)
		return;

	int result = sidecar_socket_ask(modules->files->socket, ring->identity->id, first);
	if (result == -EAGAIN)
		return;
	modules->is_asked = result == 0;
	if (result < 0) {
		log_message(LOG_DEBUG, "can't ask %s (pid %u) for its files: %s",
			    ring->identity->app, ring->identity->pid,
			    host_socket_error_text(result));
		stop_waiting(modules);
	}
	modules->ask_pause_ns =
		MIN(MAX(2 * modules->ask_pause_ns, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS);
	modules->next_ask_ns = ring->polled_ns + modules->ask_pause_ns;
}

static bool take_perf_map(struct ring_modules *modules, int fd)
{
	uint64_t oldest_seconds = oldest_perf_map_ns(modules->ring->identity) / NS_PER_SECOND;
	struct passed_file file;

	if (!passed_file_check(fd, &file) || file.mtime_ns / NS_PER_SECOND + 1 < oldest_seconds)
		return false;
	if (!module_at(modules, 0))
		module_table_set(&modules->table, 0, new_placeholder(modules, NULL), 0);
	fill(module_at(modules, 0), fd);
	return true;
}

static bool take_module(struct ring_modules *modules, uint32_t number, int fd)
{
	const struct ring *ring = modules->ring;
	struct module *earlier = module_at(modules, number);
	struct reader_module wanted;

	if (earlier ? !lacks_file(earlier) : !modules->is_confined)
		return true;
	if (reader_module(ring->reader, number, &wanted) < 0)
		return false;
	/* A trusted host's placeholder stays, since a confined module may not use all debug files.
	 */
	if (!modules->is_confined) {
		bool is_usable = passed_file_check(fd, &(struct passed_file){0});

		if (is_usable)
			fill(earlier, fd);
		return is_usable;
	}

	struct module *module = module_catalog_get_passed(&modules->files->catalog, &wanted,
							  ring->process.user.uid, fd);
	if (!module)
		return false;
	fill(earlier, fd); /* for the windows that have the placeholder */
	module_table_set(&modules->table, number, module, wanted.entry.bias);
	return true;
}

void ring_modules_take_file(struct ring_modules *modules, uid_t uid, uint32_t number, int fd)
{
	const struct ring *ring = modules->ring;

	/* Not worth a warning: a host that has changed its user is asked again, and then matches.
	 */
	if (uid != ring->process.user.uid)
		log_message(LOG_DEBUG, "ignoring a file for %s (pid %u) from another user, %u",
			    ring->identity->app, ring->identity->pid, (unsigned)uid);
	else if (number ? take_module(modules, number, fd) : take_perf_map(modules, fd))
		modules->has_passed_files |= number != 0;
	else
		log_message(LOG_INFO, "can't use a file that %s (pid %u) offered",
			    ring->identity->app, ring->identity->pid);
	passed_file_discard(fd);
}

void ring_modules_end_answer(struct ring_modules *modules)
{
	modules->is_asked = false;
	/* Unless a placeholder was made since we asked, which the host has yet to hear of. */
	if (modules->next_ask_ns)
		stop_waiting(modules);
	ring_modules_ask(modules);
}
