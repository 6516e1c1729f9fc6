/*
 * A sink that keeps one capture growing while the exporter runs. Each step has a thread of its own,
 * so that neither a slow disk nor slow symbols hold up the step before:
 *
 *   drain thread        writing thread           naming thread
 *   events -> batch --> chunks of samples -----> chunks of names
 */
#ifndef EXPORTER_SINK_RECORDER_H
#define EXPORTER_SINK_RECORDER_H

#include "exporter/capture/capture_file.h"
#include "exporter/capture/event_batch.h"
#include "exporter/symbolize/rules/rules.h"

/* Past this many bytes on their way to the disk, samples are recorded only as [lost]. */
#define RECORDER_MAX_BACKLOG_BYTES ((size_t)32 << 20)

struct recorder;

/* What it points to is borrowed. */
struct recorder_config {
	const struct settings *settings;
	const struct rules *rules;
	struct symbol_service *symbols;
	const char *path;
	uint64_t recording;
	enum capture_reuse reuse;
};

int recorder_new(const struct recorder_config *config, struct recorder **out);
/* False when the disk holds it up past the deadline; it then goes on using its configuration. */
bool recorder_free(struct recorder *recorder, uint64_t deadline_ns);

/* For the drain thread. They never wait. */

/* Takes the kinds of event_batch_kinds(). */
void recorder_add(struct recorder *recorder, const struct event *event);
/* Passes the events so far to the writing thread. While the disk lags, only a `forced` cut does. */
void recorder_cut(struct recorder *recorder, bool forced);
/* Like a forced cut, but even with nothing to write, so that a file that is gone is made again. */
void recorder_submit(struct recorder *recorder);
bool recorder_has_uncut(const struct recorder *recorder);

/* For any other thread. Deadlines are on CLOCK_MONOTONIC. */
void recorder_set_naming_deadline(struct recorder *recorder, uint64_t deadline_ns);
/* Waits until all that was cut is in the file, and starts another try at the missing names. */
void recorder_sync(struct recorder *recorder, uint64_t deadline_ns);
/* Waits for the names too. Fails if any samples did not reach the file since the last flush. */
int recorder_flush(struct recorder *recorder, uint64_t deadline_ns, struct error *error);
/* After a flush with this result: prints "wrote FILE" and the suffix, or what the file lacks. */
void recorder_report(const struct recorder *recorder, int flush_result, const char *suffix);

#endif
