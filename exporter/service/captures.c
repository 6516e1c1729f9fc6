#include "exporter/service/captures.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/base/worker.h"
#include "exporter/service/post_mortem.h"
#include "exporter/sink/recorder.h"
#include "shm/base/clock.h"
#include "shm/session/session.h"
#include "shm/settings/output_format.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <urcu/compiler.h>
#include <xxhash.h>

#define CUT_NS NS_PER_SECOND
#define EARLY_CUT_NS (CUT_NS / 10 * 9) /* so as to share a wake-up with a poll */
#define PATIENCE_NS NS_PER_SECOND
#define FLUSH_GRACE_NS (2 * NS_PER_SECOND) /* names are given up at the deadline itself */
#define SUCCESSOR_NS (2 * NS_PER_SECOND)
#define MAX_COPY_JOBS 32 /* each holds on to its rings' space */

/* A post-mortem, or with `done` a snapshot. */
struct copy_job {
	struct cds_wfcq_node node;
	struct ring_copy **copies;
	size_t count;
	int fd;
	snapshot_callback *done;
	void *context;
};

/* Where we can't see the process, only a ring that follows tells an exec from a kill. */
struct suspect {
	struct ring_copy *copy;
	uint64_t due_ns;
};

struct capture_stage {
	const struct settings *settings;
	struct rules *rules;
	struct host_tap tap;
	struct recorder **recorders;
	size_t recorder_count;
	uint64_t cut_ns;

	struct suspect suspects[MAX_COPY_JOBS];
	size_t suspect_count;
	struct work_thread copying; /* started with its first job */
	struct symbolizer *symbolizer;
	_Atomic int post_mortem_error; /* since the last flush */
};

bool capture_is_output(const char *path)
{
	return output_format_of(path) == OUTPUT_CAPTURE;
}

static void free_copies(struct ring_copy **copies, size_t count)
{
	for (size_t i = 0; i < count; i++)
		ring_copy_free(copies[i]);
	free(copies);
}

static void do_copy_job(void *context, struct cds_wfcq_node *node)
{
	struct capture_stage *stage = context;
	struct copy_job *job = caa_container_of(node, struct copy_job, node);
	struct capture_writer writer = {.symbolizer = stage->symbolizer, .rules = stage->rules};

	if (job->done) {
		if (capture_writer_attach(&writer, job->fd) == 0)
			ring_copies_write(job->copies, job->count, &writer);
		job->done(job->context, capture_writer_finish(&writer));
	} else {
		int result = post_mortem_write(stage->settings, stage->rules, stage->symbolizer,
					       job->copies[0]);

		if (result < 0)
			stage->post_mortem_error = result;
	}
	free_copies(job->copies, job->count);
	free(job);
}

static int submit_copies(struct capture_stage *stage, struct copy_job wanted)
{
	int result = stage->copying.started ? 0
					    : work_thread_start(&stage->copying, "ringprof-copy",
								do_copy_job, stage);

	if (result == 0 && work_thread_backlog(&stage->copying) >= MAX_COPY_JOBS)
		result = -EBUSY;
	if (result < 0) {
		free_copies(wanted.copies, wanted.count);
		return result;
	}

	struct copy_job *job = memory_zeroed(1, sizeof *job);
	*job = wanted;
	work_thread_submit(&stage->copying, &job->node);
	return 0;
}

static void submit_post_mortem(struct capture_stage *stage, struct ring_copy *copy)
{
	struct ring_copy **copies = memory_zeroed(1, sizeof(struct ring_copy *));
	uint32_t pid = copy->host->identity->pid;

	copies[0] = copy;
	if (submit_copies(stage, (struct copy_job){.copies = copies, .count = 1}) < 0)
		log_message(LOG_WARNING, "post-mortem: skipping pid %u: too many are waiting", pid);
}

static void judge_suspects(struct capture_stage *stage, const struct segment_identity *successor,
			   uint64_t now_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < stage->suspect_count; i++) {
		struct suspect suspect = stage->suspects[i];

		if (successor && exec_chain_follows(suspect.copy->host->identity, successor))
			ring_copy_free(suspect.copy);
		else if (suspect.due_ns <= now_ns)
			submit_post_mortem(stage, suspect.copy);
		else
			stage->suspects[kept++] = suspect;
	}
	stage->suspect_count = kept;
}

static void on_event(void *context, struct source *source, const struct tap_event *event,
		     const struct reader_record *record)
{
	struct capture_stage *stage = context;

	if (stage->suspect_count && source->identity->flags & SEGMENT_FROM_EXEC)
		judge_suspects(stage, source->identity, 0);
	for (size_t i = 0; i < stage->recorder_count; i++)
		recorder_add(stage->recorders[i], source, event, record);
}

static void on_memory(void *context, const struct segment_identity *identity,
		      const struct memory_reading *reading)
{
	struct capture_stage *stage = context;

	for (size_t i = 0; i < stage->recorder_count; i++)
		recorder_add_reading(stage->recorders[i], identity, reading);
}

static void on_ended(void *context, const struct host *host, int folder_fd, const char *name,
		     enum host_ending ending)
{
	struct capture_stage *stage = context;
	struct ring_copy *copy;

	(void)folder_fd, (void)name;
	if (!stage->settings->post_mortem || !post_mortem_is_due(host, ending))
		return;

	int result = ring_copy_of_host(host, RING_FROM_FILE, &copy);
	if (result < 0) {
		log_message(LOG_WARNING, "post-mortem: skipping pid %u: %s", host->identity->pid,
			    reader_error_text(result));
		return;
	}
	copy->was_killed = ending == ENDING_KILLED;
	if (copy->was_killed && !host->process.pid && stage->suspect_count < MAX_COPY_JOBS)
		stage->suspects[stage->suspect_count++] =
			(struct suspect){copy, clock_ns(CLOCK_MONOTONIC) + SUCCESSOR_NS};
	else
		submit_post_mortem(stage, copy);
}

int capture_stage_new(const struct settings *settings, struct symbol_service *symbols,
		      const char *folder, bool is_session, struct capture_stage **out)
{
	struct capture_stage *stage = memory_zeroed(1, sizeof *stage);
	int result = 0;

	stage->settings = settings;
	stage->rules = rules_new(settings);
	stage->symbolizer = symbolizer_new(symbols);
	stage->tap = (struct host_tap){
		.event = on_event, .ended = on_ended, .context = stage, .memory = on_memory};
	stage->recorders = memory_zeroed(settings->outputs.count, sizeof(struct recorder *));
	stage->cut_ns = clock_ns(CLOCK_MONOTONIC);
	for (size_t i = 0; i < settings->outputs.count && result == 0; i++) {
		struct recorder_config config = {
			.settings = settings,
			.rules = stage->rules,
			.symbols = symbols,
			.path = settings->outputs.items[i],
			.recording = XXH3_64bits(folder, strlen(folder)),
			.reuse = is_session ? CAPTURE_CONTINUE_OWN : CAPTURE_CONTINUE_ANY,
		};

		if (!capture_is_output(config.path))
			continue;
		result = recorder_new(&config, &stage->recorders[stage->recorder_count]);
		stage->recorder_count += result == 0;
	}
	if (result < 0) {
		log_message(LOG_ERROR, "can't start a capture's threads: %s", strerror(-result));
		capture_stage_free(stage);
		return result;
	}
	stage->tap.wants_interim_snapshots = stage->recorder_count > 0;
	*out = stage;
	return 0;
}

void capture_stage_free(struct capture_stage *stage)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;

	if (!stage)
		return;
	judge_suspects(stage, NULL, UINT64_MAX);
	symbolizer_set_deadline(stage->symbolizer, 0);

	bool stopped = work_thread_stop(&stage->copying, deadline_ns);
	for (size_t i = 0; i < stage->recorder_count; i++)
		stopped &= recorder_free(stage->recorders[i], deadline_ns);
	if (!stopped) {
		/* Its thread still uses the settings, which our caller is about to free. */
		log_message(LOG_ERROR, "giving up on a capture that takes no data");
		_Exit(SESSION_EXIT_FATAL);
	}
	symbolizer_free(stage->symbolizer);
	rules_free(stage->rules);
	free(stage->recorders);
	free(stage);
}

const struct host_tap *capture_stage_tap(struct capture_stage *stage)
{
	return stage->recorder_count || stage->settings->post_mortem ? &stage->tap : NULL;
}

static void cut(struct capture_stage *stage, bool forced)
{
	for (size_t i = 0; i < stage->recorder_count; i++)
		recorder_cut(stage->recorders[i], forced);
	stage->cut_ns = clock_ns(CLOCK_MONOTONIC);
}

uint64_t capture_stage_poll(struct capture_stage *stage)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t next_ns = UINT64_MAX;

	if (now_ns - stage->cut_ns >= EARLY_CUT_NS)
		cut(stage, false);
	for (size_t i = 0; i < stage->recorder_count; i++)
		if (recorder_has_uncut(stage->recorders[i]))
			next_ns = stage->cut_ns + CUT_NS;
	judge_suspects(stage, NULL, now_ns);
	if (stage->suspect_count && stage->suspects[0].due_ns < next_ns)
		next_ns = stage->suspects[0].due_ns;
	return next_ns;
}

void capture_stage_cut(struct capture_stage *stage, bool final)
{
	cut(stage, final);
	if (final)
		judge_suspects(stage, NULL, UINT64_MAX);
}

void capture_stage_check_files(struct capture_stage *stage)
{
	for (size_t i = 0; i < stage->recorder_count; i++)
		recorder_check_file(stage->recorders[i]);
}

int capture_stage_snapshot(struct capture_stage *stage, struct ring_copy **copies, size_t count,
			   int fd, snapshot_callback *done, void *context)
{
	return submit_copies(stage, (struct copy_job){.copies = copies,
						      .count = count,
						      .fd = fd,
						      .done = done,
						      .context = context});
}

void capture_stage_set_naming_deadline(struct capture_stage *stage, uint64_t deadline_ns)
{
	symbolizer_set_deadline(stage->symbolizer, deadline_ns);
	for (size_t i = 0; i < stage->recorder_count; i++)
		recorder_set_naming_deadline(stage->recorders[i], deadline_ns);
}

void capture_stage_sync(struct capture_stage *stage)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;

	for (size_t i = 0; i < stage->recorder_count; i++)
		recorder_sync(stage->recorders[i], deadline_ns);
}

static int flush_post_mortems(struct capture_stage *stage, uint64_t deadline_ns,
			      struct error *error)
{
	const char *folder = stage->settings->post_mortem;

	if (!work_thread_wait(&stage->copying, deadline_ns))
		return error_set(error, -ETIMEDOUT, "can't write the post-mortems in %s in time",
				 folder);

	int result = atomic_exchange(&stage->post_mortem_error, 0);
	return result == 0 ? 0
			   : error_set(error, result, "a post-mortem is missing from %s: %s",
				       folder, strerror(-result));
}

int capture_stage_flush(struct capture_stage *stage, uint64_t deadline_ns, const char *wrote_suffix,
			struct error *error)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int result = 0;

	deadline_ns = (deadline_ns > now_ns ? deadline_ns : now_ns) + FLUSH_GRACE_NS;
	for (size_t i = 0; i < stage->recorder_count; i++) {
		int own = recorder_flush(stage->recorders[i], deadline_ns, error);

		if (wrote_suffix)
			recorder_tell(stage->recorders[i], own, wrote_suffix);
		result = own < 0 ? own : result;
	}

	int own = stage->settings->post_mortem ? flush_post_mortems(stage, deadline_ns, error) : 0;
	return own < 0 ? own : result;
}
