/* Counts the requests for the server: how many were delivered, are waiting, or were dropped. */
#ifndef EXPORTER_SHIP_DELIVERY_H
#define EXPORTER_SHIP_DELIVERY_H

#include "shm/ring/profile_type.h"

#include <pthread.h>

#define DELIVERY_ERROR_BYTES 448

/* Stored in spools: never renumber. */
enum drop_cause {
	DROP_REFUSED,    /* the server's response rules out a retry */
	DROP_SPOOL_FULL, /* it was the oldest when the spool reached its size limit */
	DROP_TOO_OLD,    /* older than spool-max-age, so the server would refuse it */
	DROP_DISK_FULL,  /* it could be neither written to the spool nor kept in memory */
	DROP_DAMAGED,    /* in a spool file that was set aside */
	DROP_AT_EXIT,    /* unsent when the exporter ended, with no spool to outlive it */
	DROP_CAUSE_COUNT,
};

struct delivery_amount {
	uint64_t requests;
	uint64_t bytes; /* of their bodies */
	uint64_t cpu_ns;
	/* `requests` by series, each at the index of the first type of its series. The last entry
	 * is for types from a later release, which a spool may hold. */
	uint64_t by_series[PROFILE_TYPE_COUNT + 1];
};

struct delivery_counters {
	struct delivery_amount delivered;
	struct delivery_amount waiting;
	struct delivery_amount dropped[DROP_CAUSE_COUNT];
	uint64_t failed_attempts;
	uint64_t spool_write_failures;
	uint64_t spool_bytes; /* what the waiting files take */
	uint64_t spool_max_bytes;
	uint64_t last_delivery_ns;             /* CLOCK_REALTIME; 0 for never */
	uint64_t last_error_ns;                /* likewise */
	char last_error[DELIVERY_ERROR_BYTES]; /* one printable line that holds no secret */
};

/* A word such as "spool_full", fit for a label or a key. */
const char *drop_cause_name(enum drop_cause cause);

/* `type` may be one from a later release. */
struct delivery_amount delivery_of_request(enum profile_type type, uint64_t bytes, uint64_t cpu_ns);
void delivery_add(struct delivery_amount *sum, const struct delivery_amount *part);
void delivery_subtract(struct delivery_amount *sum, const struct delivery_amount *part);
/* What reports call the requests in by_series[type], such as "wall time". NULL if they have no
 * count of their own: for CPU, which is reported in seconds, and for all but the first type of a
 * series. */
const char *delivery_series_words(enum profile_type type);

struct delivery_text {
	char text[256];
};

/* What the requests hold, such as "1.50s of CPU time, 2 of memory". */
struct delivery_text delivery_describe(struct delivery_amount amount);

/* The latest counters, which the shipper publishes for other threads. Initialize `lock` alone. */
struct delivery {
	pthread_mutex_t lock;
	struct delivery_counters counters;
};

/* Any thread. Both copy all the counters at once, so a reader sees totals that add up. */
void delivery_publish(struct delivery *delivery, const struct delivery_counters *counters);
void delivery_read(struct delivery *delivery, struct delivery_counters *out);

#endif
