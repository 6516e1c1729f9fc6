#include "exporter/source/rings/ring_modules.h"
#include "exporter/base/log.h"
#include "exporter/source/rings/ring_source.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define NAMING_PATIENCE_NS (2 * NS_PER_SECOND)
/* A host that has just started offers unasked. */
#define FIRST_ASK_NS (100 * NS_PER_MS)
#define SHORTEST_PAUSE_NS (250 * NS_PER_MS)
#define LONGEST_PAUSE_NS (10 * NS_PER_SECOND)

void host_offers_init(struct host *host)
{
	const struct sidecar *sidecar = &host->commons->sidecar;
	uint64_t namespace = host->identity->pid_namespace; /* 0 when unknown */
	bool is_elsewhere = namespace && namespace != process_own_pid_namespace();

	/* Whoever can write to a folder that is ours alone has our rights already. */
	host->offers.is_confined =
		sidecar->calls && (!sidecar->folder_is_private ||
				   host->process.user.uid != geteuid() || is_elsewhere);
	if (host->offers.is_confined)
		host->process = (struct process){.user = host->process.user};
	if (clock_ns(CLOCK_REALTIME) - host->identity->start_time_ns < FIRST_ASK_NS)
		host->offers.next_ask_ns = clock_ns(CLOCK_MONOTONIC) + FIRST_ASK_NS;
}

static bool lacks_file(const struct module *module)
{
	return module && module->kind != MODULE_KIND_VDSO && module->fd < 0;
}

static void fill(struct module *stand_in, int fd)
{
	if (lacks_file(stand_in))
		stand_in->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

/* Its helper thread can't offer a library that is gone, but it was handed over before that. */
static void take_offered_library(struct host *host, struct module *stand_in)
{
	uid_t uid = host->process.user.uid;
	int fd = offered_libraries_find_build(host->commons->held_pool.offered, uid,
					      &stand_in->entry);

	if (fd >= 0 && uid != OVERFLOW_UID)
		fill(stand_in, fd);
}

/* The last resort is the same build from the same user, such as a forked worker's master. */
static void stop_waiting(struct host *host)
{
	for (uint32_t number = 0;
	     host->offers.has_stand_ins && number < host->source.module_capacity; number++) {
		struct module *module = source_module(&host->source, number);

		if (!lacks_file(module))
			continue;
		if (host->offers.is_confined)
			take_offered_library(host, module);
		if (lacks_file(module) && module->entry.build_id_bytes && host->offers.is_confined)
			offer_catalog_lend_to(&host->commons->sidecar.catalog, module,
					      host->process.user.uid);
		else if (lacks_file(module) && module->entry.build_id_bytes)
			module_catalog_lend_to(&host->commons->catalog, module,
					       host->process.user.uid);
		module->awaited_until_ns = 0;
	}
}

void host_offers_fini(struct host *host)
{
	stop_waiting(host);
}

struct module *host_offers_stand_in(struct host *host, const struct reader_module *wanted)
{
	if (wanted && wanted->entry.flags & MODULE_VDSO)
		return offer_catalog_get(&host->commons->sidecar.catalog, wanted,
					 host->process.user.uid, -1);

	struct module *module =
		wanted ? module_new(MODULE_KIND_FILE, &wanted->entry, wanted->path)
		       : module_new(MODULE_KIND_JIT, &(struct module_entry){0}, "[jit]");
	module->is_confined = host->offers.is_confined;
	module->awaited_until_ns = clock_ns(CLOCK_MONOTONIC) + NAMING_PATIENCE_NS;
	host->offers.has_stand_ins = true;
	host->offers.next_ask_ns = 0;
	return module;
}

/* The first module to ask for; past the last for the perf map alone; 0 when nothing is missing. */
static uint32_t first_missing(struct host *host)
{
	if (!host->offers.has_offered && host->offers.is_confined)
		return 1;
	if (!host->offers.has_stand_ins)
		return 0;
	for (uint32_t number = 1; number < host->source.module_capacity; number++)
		if (lacks_file(source_module(&host->source, number)))
			return number;
	host->offers.has_stand_ins = lacks_file(source_module(&host->source, 0));
	return host->offers.has_stand_ins ? SEGMENT_MAX_MODULES : 0;
}

void host_offers_keep_up(struct host *host)
{
	struct host_offers *offers = &host->offers;
	struct host_calls *calls = host->commons->sidecar.calls;

	if (!calls || host->ended || offers->is_asked || host->polled_ns < offers->next_ask_ns)
		return;
	uint32_t first = first_missing(host);
	if (!first)
		return;

	int result = host_calls_ask(calls, host->identity->id, first);
	if (result == -EAGAIN)
		return;
	offers->is_asked = result == 0;
	if (result < 0) {
		log_message(LOG_DEBUG, "can't ask %s (pid %u) for its files: %s",
			    host->identity->app, host->identity->pid,
			    host_socket_error_text(result));
		stop_waiting(host);
	}
	offers->ask_pause_ns = offers->ask_pause_ns ? 2 * offers->ask_pause_ns : SHORTEST_PAUSE_NS;
	if (offers->ask_pause_ns > LONGEST_PAUSE_NS)
		offers->ask_pause_ns = LONGEST_PAUSE_NS;
	offers->next_ask_ns = host->polled_ns + offers->ask_pause_ns;
}

static bool take_perf_map(struct host *host, int fd)
{
	struct statx file;
	/* A map from before this program began was left by another with the same PID. */
	uint64_t oldest_seconds = host->identity->flags & SEGMENT_FROM_EXEC
					  ? host->identity->start_time_ns / NS_PER_SECOND
					  : 0;

	if (!offer_is_readable_file(fd) ||
	    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MTIME, &file) < 0 ||
	    (uint64_t)file.stx_mtime.tv_sec + 1 < oldest_seconds)
		return false;
	if (!source_module(&host->source, 0))
		source_set_module(&host->source, 0, host_offers_stand_in(host, NULL), 0);
	fill(source_module(&host->source, 0), fd);
	return true;
}

static bool take_module(struct host *host, uint32_t number, int fd)
{
	struct module *earlier = source_module(&host->source, number);
	struct reader_module wanted;

	if (earlier ? !lacks_file(earlier) : !host->offers.is_confined)
		return true;
	if (reader_module(host->reader, number, &wanted) < 0)
		return false;

	if (!host->offers.is_confined) { /* it keeps its right to debug files */
		bool is_fit = offer_is_readable_file(fd);

		if (is_fit)
			fill(earlier, fd);
		return is_fit;
	}
	struct module *module = offer_catalog_get(&host->commons->sidecar.catalog, &wanted,
						  host->process.user.uid, fd);
	if (!module)
		return false;
	fill(earlier, fd); /* for the windows that have it */
	source_set_module(&host->source, number, module, wanted.entry.bias);
	return true;
}

void host_offers_take_file(struct host *host, uid_t uid, uint32_t number, int fd)
{
	/* Not worth a warning: a host that has changed its user is asked again, and then heard. */
	if (uid != host->process.user.uid)
		log_message(LOG_DEBUG, "ignoring a file for %s (pid %u) from another user, %u",
			    host->identity->app, host->identity->pid, (unsigned)uid);
	else if (number ? take_module(host, number, fd) : take_perf_map(host, fd))
		host->offers.has_offered |= number != 0;
	else
		log_message(LOG_INFO, "can't use a file that %s (pid %u) offered",
			    host->identity->app, host->identity->pid);
	host_calls_discard(fd);
}

void host_offers_take_answer(struct host *host)
{
	host->offers.is_asked = false;
	/* A stand-in that was made meanwhile has yet to be asked for. */
	if (host->offers.next_ask_ns)
		stop_waiting(host);
	host_offers_keep_up(host);
}
