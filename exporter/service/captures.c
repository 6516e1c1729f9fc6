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
#include <xxhash.h>

#define CUT_NS NS_PER_SECOND
#define EARLY_CUT_NS (CUT_NS / 10 * 9) /* so as to share a wake-up with a poll */
#define DISK_TIMEOUT_NS NS_PER_SECOND
#define FLUSH_GRACE_NS (2 * NS_PER_SECOND) /* names are given up at the deadline itself */
#define MAX_COPY_JOBS 32                   /* each holds on to its rings' space */

/* A snapshot, or without a message the post-mortem of one ring. */
struct copy_job {
	struct job job;
	struct captures *captures;
	struct ring_copies copies;
	struct message *message;
};

/* A host that seems to have been killed. We can't see its process, so it may only have called exec,
 * in which case another ring will follow. */
struct suspect {
	struct ring_copy *copy;
	uint64_t due_ns;
};

struct captures {
	const struct settings *settings;
	struct rules *rules;
	struct sink sink;
	struct recorder **recorders;
	size_t recorder_count;
	uint64_t cut_ns;

	struct suspect suspects[MAX_COPY_JOBS];
	size_t suspect_count;
	struct worker_thread copying; /* started with its first job */
	struct symbolizer *symbolizer;
	_Atomic int post_mortem_error; /* since the last flush */
};

static void end_copy_job(struct copy_job *job, int result)
{
	if (job->message) {
		job->message->result = result;
		message_answer(job->message);
	}
	ring_copies_fini(&job->copies);
	free(job);
}

static void run_copy_job(struct job *base)
{
	struct copy_job *job = (struct copy_job *)base;
	struct captures *captures = job->captures;
	struct capture_writer writer = {.symbolizer = captures->symbolizer,
					.rules = captures->rules};
	int result;

	if (job->message) {
		if (capture_writer_attach(&writer, job->message->fd) == 0)
			ring_copies_write(&job->copies, &writer);
		result = capture_writer_finish(&writer);
	} else {
		result = post_mortem_write(captures->settings, &writer, job->copies.items[0]);
		if (result < 0)
			captures->post_mortem_error = result;
	}
	end_copy_job(job, result);
}

/* Takes the job, even when it fails. */
static int submit_copies(struct captures *captures, struct copy_job *job)
{
	int result = captures->copying.started
			     ? 0
			     : worker_thread_start(&captures->copying, "ringprof-copy");

	job->captures = captures;
	if (result == 0 && worker_thread_backlog(&captures->copying) >= MAX_COPY_JOBS)
		result = -EBUSY;
	if (result < 0)
		end_copy_job(job, result);
	else
		worker_thread_submit(&captures->copying, &job->job, run_copy_job);
	return result;
}

static void submit_post_mortem(struct captures *captures, struct ring_copy *copy)
{
	struct copy_job *job = memory_zeroed(1, sizeof *job);
	uint32_t pid = ring_copy_identity(copy)->pid;

	*array_append(&job->copies) = copy;
	if (submit_copies(captures, job) < 0)
		log_message(LOG_WARNING, "post-mortem: skipping pid %u: too many are waiting", pid);
}

/* Clears the suspect that `successor`, which may be NULL, follows. Writes those that are due. */
static void review_suspects(struct captures *captures, const struct segment_identity *successor,
			    uint64_t now_ns)
{
	size_t kept = 0;

	for (size_t i = 0; i < captures->suspect_count; i++) {
		struct suspect suspect = captures->suspects[i];

		if (successor && exec_chain_follows(ring_copy_identity(suspect.copy), successor))
			ring_copy_free(suspect.copy);
		else if (suspect.due_ns <= now_ns)
			submit_post_mortem(captures, suspect.copy);
		else
			captures->suspects[kept++] = suspect;
	}
	captures->suspect_count = kept;
}

static void on_host_ended(struct captures *captures, const struct event *end)
{
	bool was_killed = end->ended.how == ENDING_KILLED;
	struct ring_copy *copy;

	if (!captures->settings->post_mortem || !end->ended.has_samples ||
	    !(was_killed || end->ended.exit_status))
		return;

	int result = ring_copy_of_ended(end, &copy);
	if (result < 0)
		log_message(LOG_WARNING, "post-mortem: skipping pid %u: %s",
			    end->host->identity->pid, reader_error_text(result));
	else if (was_killed && end->ended.is_out_of_sight &&
		 captures->suspect_count < MAX_COPY_JOBS)
		captures->suspects[captures->suspect_count++] =
			(struct suspect){copy, clock_ns(CLOCK_MONOTONIC) + EXEC_GRACE_NS};
	else
		submit_post_mortem(captures, copy);
}

static void take(void *context, const struct event *event)
{
	struct captures *captures = context;

	if (captures->suspect_count && event->host->identity->flags & SEGMENT_FROM_EXEC)
		review_suspects(captures, event->host->identity, 0);
	for (size_t i = 0; i < captures->recorder_count; i++)
		recorder_add(captures->recorders[i], event);
	if (event->kind == EVENT_HOST_ENDED)
		on_host_ended(captures, event);
}

int captures_new(const struct settings *settings, struct symbol_service *symbols,
		 const char *folder, bool is_session, struct captures **out)
{
	struct captures *captures = MEMORY_NEW(
		captures, .settings = settings, .rules = rules_new(settings),
		.symbolizer = symbolizer_new(symbols),
		.recorders = memory_zeroed(settings->outputs.count, sizeof(struct recorder *)),
		.cut_ns = clock_ns(CLOCK_MONOTONIC));
	int result = 0;

	for (size_t i = 0; i < settings->outputs.count && result == 0; i++) {
		struct recorder_config config = {
			.settings = settings,
			.rules = captures->rules,
			.symbols = symbols,
			.path = settings->outputs.items[i],
			.recording = XXH3_64bits(folder, strlen(folder)),
			.reuse = is_session ? CAPTURE_CONTINUE_OWN : CAPTURE_CONTINUE_ANY,
		};

		if (output_format_of(config.path) != OUTPUT_CAPTURE)
			continue;
		result = recorder_new(&config, &captures->recorders[captures->recorder_count]);
		captures->recorder_count += result == 0;
	}
	if (result < 0) {
		log_message(LOG_ERROR, "can't start a capture's threads: %s", strerror(-result));
		captures_free(captures);
		return result;
	}
	captures->sink = (struct sink){take, captures,
				       captures->recorder_count ? EVENTS_INTERIM_READINGS : 0};
	if (captures->recorder_count || settings->post_mortem)
		captures->sink.kinds |= event_batch_kinds();
	*out = captures;
	return 0;
}

void captures_free(struct captures *captures)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + DISK_TIMEOUT_NS;

	if (!captures)
		return;
	review_suspects(captures, NULL, UINT64_MAX);
	symbolizer_set_deadline(captures->symbolizer, 0);

	bool stopped = worker_thread_stop(&captures->copying, deadline_ns);
	for (size_t i = 0; i < captures->recorder_count; i++)
		stopped &= recorder_free(captures->recorders[i], deadline_ns);
	if (!stopped) {
		/* Its thread still uses the settings, which our caller is about to free. */
		log_message(LOG_ERROR, "giving up on a capture that takes no data");
		_Exit(SESSION_EXIT_FATAL);
	}
	symbolizer_free(captures->symbolizer);
	rules_free(captures->rules);
	free(captures->recorders);
	free(captures);
}

const struct sink *captures_sink(struct captures *captures)
{
	return &captures->sink;
}

static void cut(struct captures *captures, bool forced)
{
	for (size_t i = 0; i < captures->recorder_count; i++)
		recorder_cut(captures->recorders[i], forced);
	captures->cut_ns = clock_ns(CLOCK_MONOTONIC);
}

uint64_t captures_poll(struct captures *captures)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	uint64_t next_ns = UINT64_MAX;

	if (now_ns - captures->cut_ns >= EARLY_CUT_NS)
		cut(captures, false);
	for (size_t i = 0; i < captures->recorder_count; i++)
		if (recorder_has_uncut(captures->recorders[i]))
			next_ns = captures->cut_ns + CUT_NS;
	review_suspects(captures, NULL, now_ns);
	if (captures->suspect_count && captures->suspects[0].due_ns < next_ns)
		next_ns = captures->suspects[0].due_ns;
	return next_ns;
}

void captures_cut(struct captures *captures, bool final)
{
	cut(captures, final);
	if (final)
		review_suspects(captures, NULL, UINT64_MAX);
}

void captures_check_files(struct captures *captures)
{
	for (size_t i = 0; i < captures->recorder_count; i++)
		recorder_submit(captures->recorders[i]);
}

void captures_snapshot(struct captures *captures, const struct ring_folder *rings,
		       struct message *message)
{
	struct copy_job *job = MEMORY_NEW(copy_job, .message = message);

	ring_copies_add_folder(&job->copies, rings);
	submit_copies(captures, job);
}

void captures_set_naming_deadline(struct captures *captures, uint64_t deadline_ns)
{
	symbolizer_set_deadline(captures->symbolizer, deadline_ns);
	for (size_t i = 0; i < captures->recorder_count; i++)
		recorder_set_naming_deadline(captures->recorders[i], deadline_ns);
}

void captures_sync(struct captures *captures)
{
	uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + DISK_TIMEOUT_NS;

	for (size_t i = 0; i < captures->recorder_count; i++)
		recorder_sync(captures->recorders[i], deadline_ns);
}

static int flush_post_mortems(struct captures *captures, uint64_t deadline_ns, struct error *error)
{
	const char *folder = captures->settings->post_mortem;

	if (!worker_thread_wait(&captures->copying, deadline_ns))
		return error_set(error, -ETIMEDOUT, "can't write the post-mortems in %s in time",
				 folder);

	int result = atomic_exchange(&captures->post_mortem_error, 0);
	return result == 0 ? 0
			   : error_set(error, result, "a post-mortem is missing from %s: %s",
				       folder, strerror(-result));
}

int captures_flush(struct captures *captures, uint64_t deadline_ns, const char *wrote_suffix,
		   struct error *error)
{
	uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
	int result = 0;

	deadline_ns = (deadline_ns > now_ns ? deadline_ns : now_ns) + FLUSH_GRACE_NS;
	for (size_t i = 0; i < captures->recorder_count; i++) {
		int own = recorder_flush(captures->recorders[i], deadline_ns, error);

		if (wrote_suffix)
			recorder_report(captures->recorders[i], own, wrote_suffix);
		result = own < 0 ? own : result;
	}

	int own = captures->settings->post_mortem ? flush_post_mortems(captures, deadline_ns, error)
						  : 0;
	return own < 0 ? own : result;
}
