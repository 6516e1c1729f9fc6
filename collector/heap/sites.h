/*
 * The sites of live blocks, and their totals. They are kept in private memory, which a forked child
 * inherits and which outlasts a stop, and mirrored in the ring's live table. Under live.c's lock.
 */
#ifndef COLLECTOR_HEAP_SITES_H
#define COLLECTOR_HEAP_SITES_H

#include "collector/heap/estimate.h"
#include "shm/ring/live_layout.h"
#include "shm/ring/writer.h"

/* A site goes by its slot's offset. This one stands for those that found no room. */
#define SITE_STACKLESS 0U

/* Begins an empty table. Errors are those of own_region_new(). */
int sites_init(uint32_t capacity_bytes);

/* SITE_STACKLESS when it is not there. */
uint32_t sites_find(const struct live_site *site, uint64_t checksum);
/* How often the space that is left for such a site has halved. */
unsigned sites_pressure(const struct live_site *site);
/* Follow it with sites_credit. SITE_STACKLESS when there is no room. */
uint32_t sites_add(const struct live_site *site, uint64_t checksum, uint64_t time_ns);

void sites_credit(uint32_t offset, struct estimate estimate);
/* A site ends with its last object. */
void sites_debit(uint32_t offset, struct estimate estimate);

/* To recover from a change that a fork cut short: without a mirror, clear all totals, credit each
 * block again, and relink. */
void sites_clear_totals(void);
void sites_relink(void);

/* Fills a new ring's table, and keeps it up to date from now on. NULL ends that. */
void sites_mirror_to(struct segment_writer *writer);

#endif
