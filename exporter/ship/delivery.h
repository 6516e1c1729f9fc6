/* What became of the requests that were made for the server. Any thread may count and read. */
#ifndef EXPORTER_SHIP_DELIVERY_H
#define EXPORTER_SHIP_DELIVERY_H

#include <stdint.h>

#define DELIVERY_ERROR_BYTES 448

/* Stored in spools: never renumber. */
enum drop_cause {
	DROP_REFUSED,    /* the server's answer rules out trying again */
	DROP_SPOOL_FULL, /* the oldest, at the spool's bound */
	DROP_TOO_OLD,    /* for the server to accept */
	DROP_DISK_FULL,  /* it could be neither written to the spool nor kept in memory */
	DROP_DAMAGED,    /* in a spool file that was set aside */
	DROP_AT_EXIT,    /* unsent when the exporter ended, with no spool to outlive it */
	DROP_CAUSE_COUNT,
};

struct delivery_amount {
	uint64_t requests;
	uint64_t bytes; /* of their bodies */
	uint64_t cpu_ns;
	uint64_t wall_requests;   /* a part of `requests` */
	uint64_t memory_requests; /* likewise */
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

struct delivery_text {
	char text[128];
};

/* What the requests hold, such as "1.50s of CPU time, 2 of memory". */
struct delivery_text delivery_describe(struct delivery_amount amount);

/* The latest counters, which the shipper publishes for other threads. All zeros until it does. */
struct delivery;

struct delivery *delivery_new(void);
void delivery_free(struct delivery *delivery);
/* Any thread. Both copy all the counters at once, so a reader sees totals that add up. */
void delivery_publish(struct delivery *delivery, const struct delivery_counters *counters);
void delivery_read(struct delivery *delivery, struct delivery_counters *out);

#endif
