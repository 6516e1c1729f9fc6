/*
 * The allocation sites of live blocks, with the live objects and bytes of each. A site is a stack,
 * a thread and tags.
 *
 * The table is in private memory, which a forked child inherits and which outlasts a stop. It is
 * mirrored in the ring's live table for the exporter. Call these functions under live_lock().
 */
#ifndef COLLECTOR_HEAP_SITES_H
#define COLLECTOR_HEAP_SITES_H

#include "collector/heap/estimate.h"
#include "shm/ring/live_layout.h"
#include "shm/ring/writer.h"

/* A site is identified by the offset of its slot. This one is the placeholder for all sites that
 * did not fit. */
#define SITE_STACKLESS 0U

/* Begins an empty table. Errors are those of own_region_new(). */
int sites_init(uint32_t capacity_bytes);

/* SITE_STACKLESS when it is not there. */
uint32_t sites_find(const struct live_site *site, uint64_t checksum);
/* How many times the free space for a site of this size has halved. */
unsigned sites_pressure(const struct live_site *site);
/* Adds a site with no objects; call sites_credit() next. Returns SITE_STACKLESS when there is no
 * room. */
uint32_t sites_add(const struct live_site *site, uint64_t checksum, uint64_t time_ns);

void sites_credit(uint32_t offset, struct estimate estimate);
/* Removes the site when its last object is freed. */
void sites_debit(uint32_t offset, struct estimate estimate);

/* For repairing a change that a fork interrupted. With mirroring off, clear all totals, credit each
 * block again, and relink. */
void sites_clear_totals(void);
void sites_relink(void);

/* Copies the table into a new ring, and keeps that copy up to date. NULL turns mirroring off. */
void sites_mirror_to(struct segment_writer *writer);

#endif
