/* One process as the aggregate stage knows it, whether its records come from a ring or a file. */
#ifndef EXPORTER_MODEL_HOST_H
#define EXPORTER_MODEL_HOST_H

#include "exporter/model/label_table.h"
#include "exporter/model/module.h"
#include "exporter/model/profile.h"
#include "shm/ring/names_layout.h"
#include "shm/settings/settings.h"

struct source_module {
	struct module *module; /* NULL until it is known */
	uint64_t bias;         /* in this process */
	/* Its place in the window that last met it. */
	uint64_t window_serial;
	uint32_t window_index;
};

/* Asked for a module that a frame names and the source lacks. It may call source_set_module. */
typedef void source_module_finder(void *context, uint32_t number);

/* What has gone into windows. */
struct source_tally {
	struct profile_values sampled, unsampled, lost;
};

struct source {
	uint64_t serial;                         /* never repeats within this process */
	const struct segment_identity *identity; /* borrowed */
	uint64_t period_ns;                      /* of its timers at present; 0 when unknown */
	/* Opaque, because a frame's module number is not an index: it comes from the host, and may
	 * be FRAME_MODULE_NAMED or any garbage. Use the functions below. */
	struct source_modules *modules;
	size_t module_capacity;            /* exceeds the number of every native module */
	source_module_finder *find_module; /* may be NULL */
	void *context;
	/* The label set of its samples without tags, in the window that last met one. */
	uint64_t untagged_window_serial;
	uint32_t untagged_label_set;
	bool has_stopped; /* so a new start may take over what it has in use */
	struct source_tally tallies[PROFILE_INUSE]; /* by type; kept by the windows' observer */
};

void source_init(struct source *source, const struct segment_identity *identity,
		 source_module_finder *find_module, void *context);
void source_fini(struct source *source);

/* These accept any module number. Number 0 stands for the code outside any module. */

/* Takes a reference, and drops it if no module can have that number. */
void source_set_module(struct source *source, uint32_t number, struct module *module,
		       uint64_t bias);
/* Gives `source` the module and bias that `from` has under that number, if any. */
void source_copy_module(struct source *source, const struct source *from, uint32_t number);
/* NULL when not set. */
struct module *source_module(const struct source *source, uint32_t number);
/* Calls find_module if the module is not set, and returns NULL if it still isn't. The result is
 * valid until the next module is set. */
struct source_module *source_find_module(struct source *source, uint32_t number);

/* Before any thread starts. Tags, borrowed, for every sample that has none of the same key. */
void source_set_common_tags(const struct setting_pairs *tags);
/* NULL when none were set. */
const struct setting_pairs *source_common_tags(void);
/* Appends the labels of a sample, for label_table_add. A `tid` of 0 is the whole process. */
void source_labels(const struct source *source, uint32_t tid, const uint8_t *tags, size_t tag_bytes,
		   struct label_buffer *labels);

#endif
