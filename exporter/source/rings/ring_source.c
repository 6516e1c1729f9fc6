#include "exporter/source/rings/ring_source.h"
#include "exporter/base/memory.h"
#include "exporter/source/rings/ring_lanes.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Above what ring-max allows. Reading a larger one could keep us from the others. */
#define MAX_RING_BYTES ((off_t)576 << 20)
#define MAX_RESIDENT_BYTES (UINT64_C(256) << 10)

static int load_module(struct host *host, uint32_t number)
{
	struct reader_module wanted;

	if (source_module(&host->source, number))
		return 0;

	int result = reader_module(host->reader, number, &wanted);
	if (result < 0)
		return result;
	/* The PID of an ended host may be another program's by now. */
	struct process process = host->process;
	if (host->ended)
		process.pid = 0;
	struct module *module = host->offers.is_confined
					? NULL
					: module_catalog_get(&host->commons->catalog, &wanted,
							     &process, &host->held);
	if (host->commons->sidecar.calls &&
	    (!module || (module->kind == MODULE_KIND_FILE && module->fd < 0))) {
		module_release(module);
		module = host_offers_stand_in(host, &wanted);
	}
	source_set_module(&host->source, number, module, wanted.entry.bias);
	return 0;
}

/* A frame names a module that was published after the poll began, or lies outside any. */
static void find_module(void *context, uint32_t number)
{
	struct host *host = context;

	if (number == FRAME_MODULE_NAMED) {
		struct module *interpreted = module_new(MODULE_KIND_INTERPRETED,
							&(struct module_entry){0}, "[interpreted]");

		interpreted->fd = fcntl(host->fd, F_DUPFD_CLOEXEC, 0);
		source_set_module(&host->source, number, interpreted, 0);
		return;
	}
	if (number) {
		load_module(host, number);
		return;
	}
	struct module *jit =
		host->commons->sidecar.calls
			? host_offers_stand_in(host, NULL)
			: module_new(MODULE_KIND_JIT, &(struct module_entry){0}, "[jit]");
	module_open_perf_map(jit, &host->process, host->identity);
	source_set_module(&host->source, 0, jit, 0);
}

static int load_new_modules(struct host *host)
{
	for (uint32_t number = host->modules_loaded; number < host->status.modules; number++) {
		int result = load_module(host, number);

		if (result < 0 && result != -ENOENT)
			return result;
		if (result == 0 && number == host->modules_loaded)
			host->modules_loaded++;
	}
	return 0;
}

/* Takes `fd`. */
static int open_file(int fd, const struct stat *file, struct host_commons *commons,
		     struct host_progress *progress, struct host **out)
{
	struct segment_reader *reader;
	int result = file->st_size > MAX_RING_BYTES ? -EFBIG : reader_open(fd, &reader);
	if (result < 0) {
		close(fd);
		return result;
	}

	struct host *host = memory_zeroed(1, sizeof *host);
	*host = (struct host){
		.commons = commons,
		.progress = progress,
		.fd = fd,
		.reader = reader,
		.identity = reader_identity(reader),
		.poll_interval_ns = HOST_MIN_POLL_NS,
		.held.pool = &commons->held_pool,
		.modules_loaded = 1,
	};
	process_init(&host->process, host->identity,
		     (struct file_user){file->st_uid, file->st_gid});
	host_offers_init(host);
	source_init(&host->source, host->identity, find_module, host);
	if (memcmp(progress->totals.id, host->identity->id, SEGMENT_ID_BYTES) != 0) {
		progress->totals = (struct host_totals){0};
		memcpy(progress->totals.id, host->identity->id, SEGMENT_ID_BYTES);
	}
	*out = host;
	return 0;
}

int host_open(int folder_fd, const char *name, struct host_commons *commons,
	      struct host_progress *progress, struct host **out)
{
	struct stat file;
	int fd = file_open_regular(folder_fd, name, O_NOFOLLOW, &file);

	return fd < 0 ? fd : open_file(fd, &file, commons, progress, out);
}

int host_open_again(const struct host *host, struct host_commons *commons,
		    struct host_progress *progress, struct host **out)
{
	struct stat file;
	int fd = fstat(host->fd, &file) < 0 ? -1 : fcntl(host->fd, F_DUPFD_CLOEXEC, 0);

	return fd < 0 ? -errno : open_file(fd, &file, commons, progress, out);
}

void host_close(struct host *host)
{
	if (!host)
		return;
	host_offers_fini(host);
	source_fini(&host->source);
	held_files_fini(&host->held);
	host_dump_fini(&host->dump);
	host_memory_fini(&host->memory);
	reader_close(host->reader);
	close(host->fd);
	free(host->window_lane_bytes);
	free(host);
}

bool host_records(const struct host *host, enum profile_type type)
{
	return profile_types_recorded(host->identity->profiles) & TYPE_BIT(type);
}

/* After an exec, the next ring takes a moment to appear, and a static program makes none. */
static bool process_lives_on(const struct host *host)
{
	pid_t pid = host->process.pid;

	return pid && !host->exit_cpu_ns &&
	       !process_is_exiting(pid, host->identity->start_time_ns) && !process_has_ended(pid);
}

enum host_ending host_ending(const struct host *host, bool has_successor)
{
	if (host->status.state == SEGMENT_EXITED)
		return ENDING_EXITED;
	if (host->status.state == SEGMENT_STOPPED)
		return ENDING_STOPPED;
	return has_successor || process_lives_on(host) ? ENDING_EXECUTED : ENDING_KILLED;
}

static uint64_t since_base(const struct host *host, uint64_t cpu_ns)
{
	return cpu_ns > host->status.cpu_base_ns ? cpu_ns - host->status.cpu_base_ns : 0;
}

/* Learns the host's state and CPU time. Draining comes after, so that no record for time within
 * the target can be overlooked. */
static int observe(struct host *host)
{
	struct ledger *ledger = &host->progress->totals.ledger;
	struct reader_status *status = &host->status;
	struct reader_status before;
	int result = reader_status(host->reader, &before);

	if (result < 0)
		return result;

	uint64_t cpu_ns = before.state == SEGMENT_RUNNING ? process_cpu_ns(&host->process) : 0;
	/* A ring never comes back to life, so if it is live now, that was its own process. */
	bool alive = reader_host_alive(host->fd);
	result = reader_status(host->reader, status);
	if (result < 0)
		return result;
	host->source.period_ns = status->period_ns;
	host->ended = !alive || status->state == SEGMENT_STOPPED;

	bool was_counting = status->state == SEGMENT_RUNNING || status->state == SEGMENT_EXITED;
	if (!alive && was_counting && host->process.pid &&
	    process_is_exiting(host->process.pid, host->identity->start_time_ns))
		host->exit_cpu_ns = process_cpu_ns(&host->process);
	if (alive && status->state == SEGMENT_RUNNING && status->cpu_base_ns == before.cpu_base_ns)
		ledger_raise_target(ledger, since_base(host, cpu_ns));

	if (status->cpu_seen_ns > ledger->target_ns + HOST_MAX_STEP ||
	    host->identity->cpu_at_start_ns > INT64_MAX)
		return -EBADMSG;
	ledger_raise_target(ledger, status->cpu_seen_ns);
	return 0;
}

int host_poll(struct host *host, struct window *window)
{
	const struct ledger *ledger = &host->progress->totals.ledger;
	int result = observe(host);

	/* Only to have the files open before they can be deleted, which a confined host sees to. */
	if (result == 0 && !host->offers.is_confined)
		result = load_new_modules(host);
	if (result == 0)
		result = host_drain_lanes(host, window);
	if (result < 0)
		return result;

	window->types |= profile_types_recorded(host->identity->profiles);
	window->period_ns = MAX(window->period_ns, host->status.period_ns);
	if (host_records(host, PROFILE_ALLOC))
		window->heap_interval_bytes =
			MAX(window->heap_interval_bytes, host->identity->heap_interval_bytes);
	host_task_files_keep_up(host);
	host_notices_say(host);
	host_memory_poll(host, window);
	host_heap_poll(host);
	if (host->unreleased_bytes > MAX_RESIDENT_BYTES) {
		reader_release_pages(host->reader);
		host->unreleased_bytes = 0;
	}
	/* Loading a library takes CPU time, so an idle host needs no look. Nor does one that is
	 * over within its first few polls. */
	if (!host->ended && host->process.pid && ledger->target_ns != host->held_at_cpu_ns &&
	    (host->held.refreshed_ns || host->poll_interval_ns > 4 * HOST_MIN_POLL_NS) &&
	    held_files_keep_up(&host->held, &host->process))
		host->held_at_cpu_ns = ledger->target_ns;
	host_offers_keep_up(host);
	return 0;
}

static void add_unsampled(struct host *host, struct window *window, enum tap_lane lane,
			  uint64_t weight)
{
	uint64_t *booked_ns = &host->progress->totals.unsampled_ns;
	struct tap_event event = {
		.kind = TAP_UNSAMPLED, .lane = lane, .size = {1, weight}, .booked_weight = weight};

	if (lane == TAP_LANE_UNSAMPLED) {
		event.before = (struct tap_totals){*booked_ns, *booked_ns};
		event.size.records = weight;
		*booked_ns += weight;
	}
	window_add_marker(window, &host->source, PROFILE_CPU, MARKER_UNSAMPLED,
			  (struct profile_values){.weight = weight});
	host_tap_booking(host, event);
}

void host_book_start(struct host *host, struct window *window, uint64_t covered_ns)
{
	uint64_t start_ns = host->identity->cpu_at_start_ns;

	if (host_records(host, PROFILE_CPU) && !host->progress->totals.start_booked &&
	    host->identity->flags & SEGMENT_FROM_EXEC && start_ns > covered_ns &&
	    start_ns - covered_ns < HOST_MAX_STEP)
		add_unsampled(host, window, TAP_LANE_START, start_ns - covered_ns);
	host->progress->totals.start_booked = true;
}

void host_settle(struct host *host, struct window *window, bool in_full)
{
	struct module *jit = source_module(&host->source, 0);
	uint64_t threads = host->status.threads ? host->status.threads : 1;
	uint64_t slack_ns = threads * ledger_thread_slack_ns(host->status.period_ns);

	if (in_full || host->status.state == SEGMENT_PAUSED)
		slack_ns = 0;
	if (host_records(host, PROFILE_CPU))
		add_unsampled(host, window, TAP_LANE_UNSAMPLED,
			      ledger_book_unsampled(&host->progress->totals.ledger, slack_ns));
	if (jit)
		module_open_perf_map(jit, &host->process, host->identity);
}

void host_claim_exit(struct host *host)
{
	struct ledger *ledger = &host->progress->totals.ledger;
	uint64_t cpu_ns = since_base(host, host->exit_cpu_ns);
	uint64_t slack_ns =
		(host->status.threads + 1UL) * ledger_thread_slack_ns(host->status.period_ns);
	struct process_usage usage;

	/* It ended in good order and the ring never heard: it had exec'd a program without one. */
	if (host->status.state != SEGMENT_EXITED &&
	    cpu_ns > MAX(ledger->target_ns, ledger->accounted_ns) + slack_ns &&
	    process_read_usage(host->process.pid, &usage) && !usage.was_killed)
		return;
	ledger_raise_target(ledger, cpu_ns);
}

uint64_t host_covered_ns(const struct host *host)
{
	return host->status.cpu_base_ns + host->progress->totals.ledger.accounted_ns;
}
