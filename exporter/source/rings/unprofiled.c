#include "exporter/source/rings/unprofiled.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/source/proc/command_tree.h"
#include "exporter/source/rings/coverage.h"
#include "shm/base/clock.h"
#include "shm/ring/writer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

/* /proc counts the time of ended children in ticks of 10 ms, and a program that starts has used a
 * little before its ring appears. */
#define LEAST_NS (20 * NS_PER_MS)
/* With no program to blame, less than this may be the kernel's work as processes end. */
#define LEAST_UNEXPLAINED_NS (100 * NS_PER_MS)
/* What the loader and other libraries' constructors may use before the collector starts. */
#define LONGEST_LOADING_NS (2 * NS_PER_SECOND)
/* Timed scans grow rarer as the command goes on, and take a thousandth of a core at most. */
#define SHORTEST_PAUSE_NS (50 * NS_PER_MS)
#define LONGEST_PAUSE_NS (5 * NS_PER_SECOND)
#define AGE_PER_PAUSE 4
#define PAUSE_PER_COST 1000

/* The inode of no PID namespace. Our own rings have it, so that they pass for no process's. */
#define NO_PID_NAMESPACE 1

/* What the scans have found of one process. */
struct observation {
	pid_t pid;
	uint64_t start_ticks;
	uint64_t reach_ns; /* of its closed rings; the folder soon forgets them */
	uint64_t uncovered_ns;
};

struct unprofiled {
	const struct settings *settings;
	const char *folder;
	struct command_tree tree;
	uint64_t begun_ns;
	uint64_t next_scan_ns;
	uint64_t rings_at_scan; /* how many the folder had seen by the last scan */

	bool needs_baseline;
	uint64_t baseline_ns; /* what was missing before this exporter began */
	uint64_t accounted_ns;
	uint64_t loading_ns; /* of the processes that are yet to make their rings */
	/* The tree's total misses the children that nobody waits for, while their rings do count as
	 * covered. So the sum of what we have observed serves as a second lower bound. */
	uint64_t observed_ns;
	struct observation *observations; /* in the order of the tree's members */
	size_t observation_count;
	struct tree_member suspect; /* its pid is 0 while there is none */
	uint64_t suspect_ns;
	bool has_warned;
};

struct unprofiled *unprofiled_new(const struct settings *settings, const char *folder, pid_t owner,
				  pid_t command, bool is_resumed)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	struct unprofiled *unprofiled =
		MEMORY_NEW(unprofiled, .settings = settings, .folder = folder,
			   .tree = {owner, command, .has_descendants = settings->subprocesses},
			   .begun_ns = now_ns, .next_scan_ns = now_ns + SHORTEST_PAUSE_NS,
			   .needs_baseline = is_resumed);

	command_tree_read(&unprofiled->tree); /* before the owner reaps any orphan */
	return unprofiled;
}

void unprofiled_free(struct unprofiled *unprofiled)
{
	if (!unprofiled)
		return;
	free(unprofiled->tree.items);
	free(unprofiled->observations);
	free(unprofiled);
}

static int compare_observations(const void *left, const void *right)
{
	return ((const struct observation *)left)->pid - ((const struct observation *)right)->pid;
}

/* What the last scan knew of this process, which is nothing if it is new. */
static struct observation last_observation(const struct unprofiled *unprofiled,
					   const struct tree_member *member)
{
	struct observation fresh = {.pid = member->pid, .start_ticks = member->usage.start_ticks};
	const struct observation *last =
		unprofiled->observation_count
			? bsearch(&fresh, unprofiled->observations, unprofiled->observation_count,
				  sizeof fresh, compare_observations)
			: NULL;

	return last && last->start_ticks == fresh.start_ticks ? *last : fresh;
}

/* Updates `observation`. Returns the process's CPU time that no ring covers, and that none is about
 * to. */
static uint64_t observe(struct unprofiled *unprofiled, struct ring_folder *rings,
			const struct tree_member *member, bool counts_total,
			struct observation *observation)
{
	const struct process_usage *usage = &member->usage;
	struct process_id id;

	if (usage->own_ns + usage->children_ns < LEAST_NS || !process_read_id(member->pid, &id))
		return 0;
	/* No further time can be told from a pause. But what we have written must not count again,
	 * however late the process execs a profiled program. */
	if (ring_folder_has_chosen_gap(rings)) {
		ring_folder_renew_exclusion(rings, id, process_start_ns(usage));
		return 0;
	}

	struct process_rings found = ring_folder_rings_of(rings, id, process_start_ns(usage));
	if (found.has_open_ring)
		return 0;
	observation->reach_ns = MAX(observation->reach_ns, found.reach_ns);

	uint64_t uncovered_ns = found.may_have_open_ring
					? 0
					: usage->own_ns - MIN(usage->own_ns, observation->reach_ns);
	if (uncovered_ns < LONGEST_LOADING_NS && process_has_collector(member->pid)) {
		unprofiled->loading_ns += uncovered_ns;
		return 0;
	}
	if (usage->is_zombie)
		return uncovered_ns;
	/* The tree's total has this time even if another's ring passes for this process's. */
	if (uncovered_ns >= LEAST_NS || counts_total)
		ring_folder_exclude_time(rings, id, usage->own_ns);
	if (uncovered_ns >= LEAST_NS && uncovered_ns > observation->uncovered_ns) {
		unprofiled->observed_ns += uncovered_ns - observation->uncovered_ns;
		observation->uncovered_ns = uncovered_ns;
	}
	return uncovered_ns;
}

/* `counts_total`: what the tree has used beyond its rings is about to be written. */
static void find_suspect(struct unprofiled *unprofiled, struct ring_folder *rings,
			 bool counts_total)
{
	struct observation *observations =
		memory_zeroed(unprofiled->tree.count, sizeof *observations);

	unprofiled->loading_ns = 0;
	for (size_t i = 0; i < unprofiled->tree.count; i++) {
		const struct tree_member *member = &unprofiled->tree.items[i];
		const struct process_usage *usage = &member->usage;

		observations[i] = last_observation(unprofiled, member);

		uint64_t uncovered_ns =
			observe(unprofiled, rings, member, counts_total, &observations[i]);
		/* The children of a program without the collector seldom have it either, so their
		 * time counts against it. But only in part, since a process that we have observed
		 * ourselves is the better suspect. */
		if (uncovered_ns && !usage->is_zombie)
			uncovered_ns += usage->children_ns / 4;
		if (uncovered_ns >= LEAST_NS && uncovered_ns > unprofiled->suspect_ns) {
			unprofiled->suspect = *member;
			unprofiled->suspect_ns = uncovered_ns;
		}
	}
	free(unprofiled->observations);
	unprofiled->observations = observations;
	unprofiled->observation_count = unprofiled->tree.count;
}

uint64_t unprofiled_watch(struct unprofiled *unprofiled, struct ring_folder *rings)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t ring_count = ring_folder_status(rings)->seen;

	/* Scan before the folder forgets a closed ring whose process runs on. */
	if (now_ns >= unprofiled->next_scan_ns ||
	    ring_count - unprofiled->rings_at_scan >= COVERAGE_RECENT_ENDS / 2) {
		uint64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		uint64_t pause_ns = (now_ns - unprofiled->begun_ns) / AGE_PER_PAUSE;

		unprofiled->rings_at_scan = ring_count;
		if (!command_tree_read(&unprofiled->tree)) {
			unprofiled->next_scan_ns = UINT64_MAX;
			return UINT64_MAX;
		}
		find_suspect(unprofiled, rings, false);
		pause_ns = MIN(MAX(pause_ns, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS);

		uint64_t cost_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
		/* The first second is exempt, or the brief programs in it would go unnamed. */
		if (now_ns - unprofiled->begun_ns > NS_PER_SECOND)
			pause_ns = MAX(pause_ns, cost_ns * PAUSE_PER_COST);
		unprofiled->next_scan_ns = now_ns + pause_ns;
	}
	/* Rings are polled this often anyway, and an idle exporter stays idle. */
	return unprofiled->next_scan_ns - now_ns > RING_MAX_POLL_NS
		       ? MIN(unprofiled->next_scan_ns, UINT64_MAX - RING_MAX_POLL_NS) +
				 RING_MAX_POLL_NS
		       : unprofiled->next_scan_ns;
}

static void describe(const struct unprofiled *unprofiled, struct segment_identity *identity)
{
	const struct settings *settings = unprofiled->settings;
	AUTO(buffer) tags = {0};

	*identity = (struct segment_identity){
		.start_time_ns = clock_ns(CLOCK_REALTIME),
		.pid = (uint32_t)(unprofiled->suspect.pid ? unprofiled->suspect.pid
							  : unprofiled->tree.command),
		.pid_namespace = NO_PID_NAMESPACE,
		.unwinder = settings->unwinder,
		.max_depth = settings->max_depth,
		.profiles = SEGMENT_PROFILE_CPU,
	};
	snprintf(identity->app, sizeof identity->app, "%s", settings->app ? settings->app : "");
	for (size_t i = 0; i < settings->tags.count; i++)
		label_append_text(&tags, settings->tags.items[i].key,
				  settings->tags.items[i].value);
	identity->tag_bytes = (uint32_t)MIN(tags.size, sizeof identity->tags);
	if (tags.bytes)
		memcpy(identity->tags, tags.bytes, identity->tag_bytes);
}

static int write_ring(const struct unprofiled *unprofiled, uint64_t weight_ns)
{
	struct segment_identity identity;
	struct segment_writer writer;

	describe(unprofiled, &identity);
	if (getrandom(identity.id, sizeof identity.id, 0) < 0)
		return -errno;

	int result = writer_create(
		&writer, &(struct writer_config){
				 .folder = unprofiled->folder,
				 .identity = &identity,
				 .period_ns = NS_PER_SECOND / unprofiled->settings->rate_hz,
				 .lane_bytes = 2 * RECORD_MAX_BYTES,
				 .lane_capacity = 1,
				 .lanes = 1,
			 });
	if (result < 0)
		return result;
	result = writer_append(
		&writer,
		&(struct writer_record){.type = RECORD_CPU,
					.flags = RECORD_NOT_PROFILED | RECORD_UNSAMPLED,
					.time_ns = identity.start_time_ns,
					.weight = weight_ns},
		&(uint32_t){0});
	atomic_store(&writer.header->status.state, SEGMENT_EXITED);
	writer_close(&writer);
	return result;
}

static void warn(struct unprofiled *unprofiled, uint64_t missing_ns, uint64_t whole_ns)
{
	const struct measure *cpu = measure_weight(PROFILE_CPU);
	char culprit[128] = "programs that it started and that have ended";

	if (unprofiled->suspect.pid)
		snprintf(culprit, sizeof culprit, "%s (pid %d)", unprofiled->suspect.usage.name,
			 (int)unprofiled->suspect.pid);
	if (unprofiled->has_warned ||
	    (unprofiled->suspect.pid
		     ? missing_ns < MIN(whole_ns / 10, MAX(NS_PER_SECOND, whole_ns / 100))
		     : missing_ns < MAX(whole_ns / 5, LEAST_UNEXPLAINED_NS)))
		return;
	unprofiled->has_warned = true;
	log_message(
		LOG_WARNING,
		"%s of the command's %s of CPU time is [not profiled], probably that of %s. The "
		"collector gets into no static or set-user-ID program, nor past what resets "
		"its variables, as `env -i`, `su -` and `sudo` do; put `ringprof run` after those",
		measure_format(cpu, (double)missing_ns).text,
		measure_format(cpu, (double)whole_ns).text, culprit);
}

void unprofiled_account(struct unprofiled *unprofiled, struct ring_folder *rings)
{
	/* The tree is read before the rings, so that they cover all of their own time that it
	 * shows. */
	if (!command_tree_read(&unprofiled->tree))
		return;
	ring_folder_catch_up(rings, false);
	find_suspect(unprofiled, rings, true);

	/* Once a host has chosen to leave time out, the tree's total tells nothing. What we
	 * observed before that is still a lower bound. */
	bool has_gap = ring_folder_has_chosen_gap(rings);
	uint64_t covered_ns = has_gap ? 0 : ring_folder_covered_ns(rings);
	if (covered_ns == UINT64_MAX)
		return;
	/* Our own rings count as covering the time that they hold. */
	covered_ns += unprofiled->loading_ns;
	uint64_t rest_ns =
		has_gap ? 0 : unprofiled->tree.cpu_ns - MIN(unprofiled->tree.cpu_ns, covered_ns);
	if (unprofiled->needs_baseline) {
		unprofiled->baseline_ns = rest_ns;
		unprofiled->observed_ns = 0;
	}
	unprofiled->needs_baseline = false;
	rest_ns -= MIN(rest_ns, unprofiled->baseline_ns);
	if (unprofiled->observed_ns > unprofiled->accounted_ns + rest_ns)
		rest_ns = unprofiled->observed_ns - unprofiled->accounted_ns;
	if (rest_ns < LEAST_NS)
		return;
	if (!(unprofiled->settings->profiles & SEGMENT_PROFILE_CPU) ||
	    write_ring(unprofiled, rest_ns) < 0)
		unprofiled->baseline_ns += rest_ns;
	unprofiled->accounted_ns += rest_ns;
	if (!ring_folder_status(rings)->has_explained_gap)
		warn(unprofiled, unprofiled->accounted_ns,
		     MAX(unprofiled->tree.cpu_ns, covered_ns + rest_ns));
}
