/*
 * A copy on disk of the whole run's profile, from which the next exporter can finish the files if
 * this one is killed. A profile's tables only grow, so each record holds their new entries and the
 * values that changed. The exception is a timeline's cells, which start over when it coarsens.
 */
#ifndef EXPORTER_SHIP_RUN_JOURNAL_H
#define EXPORTER_SHIP_RUN_JOURNAL_H

#include "exporter/source/rings/checkpoint.h"
#include "exporter/symbolize/naming.h"

struct run_journal;

/* Fills `run`, which must be new, with the records up to `committed`, and forgets later ones.
 * `restored` is how far they reach. `folder_fd` and `run` are borrowed. */
struct run_journal *run_journal_open(int folder_fd, uint64_t max_bytes, struct naming_target *run,
				     const struct checkpoint_summary *committed,
				     struct checkpoint_summary *restored);
void run_journal_close(struct run_journal *journal);
void run_journal_remove(int folder_fd);

/* Before a window is committed. A failure is logged, and made up for by the next record. */
void run_journal_append(struct run_journal *journal, const struct checkpoint_summary *summary);
/* Its file is gone, so the next run_journal_compact writes a whole new one. */
void run_journal_note_removal(struct run_journal *journal);
/* After it is committed: replaces the records with one, when they have grown long. */
void run_journal_compact(struct run_journal *journal, const struct checkpoint_summary *summary);

#endif
