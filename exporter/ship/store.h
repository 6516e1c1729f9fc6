/*
 * All that outlives a killed exporter: the spool, the checkpoint and the run's journal. A window is
 * committed by the rename of its file in the spool, which holds its checkpoint too; or, if it has
 * no such file, by the rename of the checkpoint beside the rings.
 */
#ifndef EXPORTER_SHIP_STORE_H
#define EXPORTER_SHIP_STORE_H

#include "exporter/ship/spool.h"
#include "exporter/source/rings/checkpoint.h"
#include "exporter/symbolize/naming.h"

struct store;

/* Comes before the folder's checkpoint is loaded, because it finishes a commit that was cut short.
 * All is borrowed. Logs why it failed. */
int store_open(const struct settings *settings, int folder_fd, const char *folder, bool is_session,
	       struct store **out);
/* `run_is_over`: the files are written, and the checkpoint says so. */
void store_close(struct store *store, bool run_is_over);

/* NULL without a server, or when no spool could be made. */
struct spool *store_spool(const struct store *store);
/* Fills `run`, which is new, with what earlier exporters committed, and from now on keeps a copy
 * of it. Returns how far it could restore it. */
struct checkpoint_summary store_keep_run(struct store *store, struct naming_target *run,
					 const struct checkpoint_summary *committed);

/* Commits a window, once it has been added to the run. `batch` may be NULL. If it can't be
 * spooled, it stays in memory. */
void store_commit(struct store *store, const struct checkpoint *checkpoint, bool has_samples,
		  struct batch *batch);

#endif
