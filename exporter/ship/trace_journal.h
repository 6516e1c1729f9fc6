/*
 * A copy on disk of the run's trace, from which the next exporter can finish a trace file if this
 * one is killed. It is a file apart from the run's journal, so that a long trace can't cost the
 * other outputs their copy.
 */
#ifndef EXPORTER_SHIP_TRACE_JOURNAL_H
#define EXPORTER_SHIP_TRACE_JOURNAL_H

#include "exporter/model/profile.h"

struct trace_journal;

/* Fills the trace of `run` with the windows that ended by `committed_ns`, and forgets later ones.
 * The run's samples must have been restored. `folder_fd` and `run` are borrowed. */
struct trace_journal *trace_journal_open(int folder_fd, uint64_t max_bytes, struct profile *run,
					 uint64_t committed_ns);
void trace_journal_close(struct trace_journal *journal);
void trace_journal_remove(int folder_fd);

/* Before a window is committed. A failure is logged, and made up for by trace_journal_compact. */
void trace_journal_append(struct trace_journal *journal, uint64_t window_end_ns);
/* After it is committed: if the file is full or gone, writes a new one with the latest entries. */
void trace_journal_compact(struct trace_journal *journal, uint64_t window_end_ns);

#endif
