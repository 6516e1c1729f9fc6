/* A profiled process as events describe it, whether they come from a ring or from a file. */
#ifndef EXPORTER_MODEL_HOST_H
#define EXPORTER_MODEL_HOST_H

#include "exporter/model/label_table.h"
#include "exporter/model/module.h"
#include "shm/base/clock.h"
#include "shm/memory/reading.h"
#include "shm/ring/profile_type.h"
#include "shm/ring/reader.h"
#include "shm/settings/settings.h"

struct loaded_module {
	struct module *module; /* NULL until it is known */
	uint64_t bias;
};

/* Asked for a module that a frame names and the table lacks. It may call module_table_set. */
typedef void module_finder(void *context, uint32_t number);

/* The modules behind the numbers in a host's frames. Number 0 stands for the code outside any
 * module. A number comes from the host, so it may be garbage: the functions below accept any. All
 * zeros is an empty table. */
struct module_table {
	ARRAY(struct loaded_module); /* the native ones, by number */
	struct loaded_module interpreted;
	module_finder *find; /* may be NULL */
	void *context;
};

void module_table_fini(struct module_table *table);
/* Takes a reference, and drops it if no module can have that number. */
void module_table_set(struct module_table *table, uint32_t number, struct module *module,
		      uint64_t bias);
/* Gives `table` the same native modules as `from`. */
void module_table_copy(struct module_table *table, const struct module_table *from);
/* NULL when the number has no module. */
struct module *module_table_get(const struct module_table *table, uint32_t number);
/* Like module_table_get, but asks the finder first for a module that is missing. The result is
 * valid until the next module is set. */
const struct loaded_module *module_table_find(struct module_table *table, uint32_t number);

/* What it points to is borrowed. */
struct host {
	/* Tells the hosts of one source apart. 0 when damage to a file has left the host unknown.
	 */
	uint64_t serial;
	const struct segment_identity *identity;
	uint64_t period_ns; /* of its timers at present; 0 when unknown */
	struct module_table *modules;
	/* A sidecar's own tags, for the samples that have none of the same key. May be NULL. */
	const struct setting_pairs *default_tags;
};

static inline bool host_records(const struct host *host, enum profile_type type)
{
	return profile_types_recorded(host->identity->profiles) & TYPE_BIT(type);
}

/* Appends the labels of a sample with these tags, for label_table_add. A `tid` of 0 stands for the
 * whole process. */
void host_labels(const struct host *host, uint32_t tid, const uint8_t *tags, size_t tag_bytes,
		 struct buffer *labels);

/* What `ringprof status` and /metrics tell of a running host. */
struct host_state {
	uint64_t serial; /* as in its events */
	struct segment_identity identity;
	struct reader_status status;
	struct memory_reading memory;
	bool has_dumps; /* its heap profile is jemalloc's */
};

/* The CPU time that one sampled thread may have used without a record for it yet. Timers fire only
 * on the kernel's ticks, which may be 10 ms apart. */
static inline uint64_t cpu_thread_slack_ns(uint64_t period_ns)
{
	return 2 * period_ns + 20 * NS_PER_MS;
}

#endif
