/*
 * Distinct sets of labels, bounded. A set travels as TAG_TEXT entries (shm/ring/tag_bytes.h), and
 * is kept sorted by key, each key once. Past the bounds a set is folded into one that says so, in
 * steps that each give up as little as they can:
 *
 *   too many with a span    the span and trace ids give way to ringprof_folded="spans"
 *   too many without        values not seen before become "[other]"
 *   still too many          only service_name stays, with ringprof_folded="tags"
 *   too many services       service_name becomes "[other]" too
 *
 * The bounds are for each owner, so that one host's tags never fold another's. When many owners
 * together crowd the table, those that have LABELS_RESERVED_SETS already are folded first.
 */
#ifndef EXPORTER_MODEL_LABEL_TABLE_H
#define EXPORTER_MODEL_LABEL_TABLE_H

#include "exporter/base/buffer.h"
#include "exporter/base/interner.h"
#include "shm/ring/tag_bytes.h"

#define LABEL_SPAN_ID "span_id"
#define LABEL_TRACE_ID "trace_id"
#define LABEL_FOLDED "ringprof_folded"
#define LABEL_OTHER_VALUE "[other]"

#define LABELS_MAX_KEYS 512 /* in one set */
#define LABELS_MAX_SETS 10000
#define LABELS_MAX_SPAN_SETS 50000
#define LABELS_MAX_FOLDED_SETS 2000 /* for each step of folding */
#define LABELS_RESERVED_SETS 100
#define LABELS_CROWDED_SETS 100000 /* of all owners; at twice this, all are folded */

struct label_budget {
	uint32_t sets;
	size_t bytes;
};

struct label_owner {
	struct label_budget plain, spans, folded, services;
};

/* All zeros is an empty table. */
struct label_table {
	struct interner sets;
	struct interner known_labels; /* the single entries of the sets that were not folded */
	MAP(struct label_owner) owners;
};

void label_table_fini(struct label_table *table);
/* Of two entries with one key the later wins, and an empty value unsets. */
uint32_t label_table_add(struct label_table *table, uint64_t owner_key, const uint8_t *tags,
			 size_t size);
/* For sets whose host is no longer known: each service_name is an owner. */
uint32_t label_table_add_by_service(struct label_table *table, const uint8_t *tags, size_t size);
const uint8_t *label_table_get(const struct label_table *table, uint32_t id, size_t *size);

bool label_has_key(const struct tag_view *label, const char *key);
/* These append one entry to a set that is being built. */
void label_append(struct buffer *buffer, const void *key, uint8_t key_bytes, const void *value,
		  uint16_t value_bytes);
void label_append_text(struct buffer *buffer, const char *key, const char *value);

#endif
