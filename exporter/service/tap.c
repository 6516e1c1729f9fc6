#include "exporter/service/tap.h"
#include "exporter/base/hash_table.h"
#include "shm/ring/tag_bytes.h"

#include <stdio.h>
#include <stdlib.h>

/* Past this many, they are made anew: most will have ended. */
#define MAX_SOURCES 2048

/* A source remembers its place in one window, so each tap needs a double of it. */
struct tap_source {
	UT_hash_handle hh;
	uint64_t serial;
	struct source *original; /* valid during tap_add */
	struct source source;
	struct segment_identity identity;
};

void tap_fini(struct tap *tap)
{
	struct tap_source *next = tap->sources;

	HASH_CLEAR(hh, tap->sources);
	for (struct tap_source *item; (item = next);) {
		next = item->hh.next;
		source_fini(&item->source);
		free(item);
	}
}

/* The first window has had the sample already, so the original knows all that it can. */
static void borrow_module(void *context, uint32_t number)
{
	struct tap_source *item = context;

	source_copy_module(&item->source, item->original, number);
}

static void add_host_label(struct segment_identity *identity)
{
	const uint8_t *id = identity->id;
	struct label_buffer label = {0};
	struct tag_view tag;
	char value[32];
	size_t kept = 0;

	snprintf(value, sizeof value, "%u %02x%02x%02x%02x", identity->pid, id[0], id[1], id[2],
		 id[3]);
	label_buffer_add_text(&label, TAP_LABEL_HOST, value);
	for (size_t end = 0; tag_next(identity->tags, identity->tag_bytes, &end, &tag) &&
			     end + label.size <= sizeof identity->tags;)
		kept = end;
	memcpy(identity->tags + kept, label.bytes, label.size);
	identity->tag_bytes = kept + label.size;
	free(label.bytes);
}

static struct source *find_double(struct tap *tap, struct source *original)
{
	struct tap_source *item;

	HASH_FIND(hh, tap->sources, &original->serial, sizeof original->serial, item);
	if (!item) {
		if (HASH_COUNT(tap->sources) == MAX_SOURCES)
			tap_fini(tap);
		item = memory_zeroed(1, sizeof *item);
		item->serial = original->serial;
		item->identity = *original->identity;
		if (tap->labels_hosts)
			add_host_label(&item->identity);
		source_init(&item->source, &item->identity, borrow_module, item);
		HASH_ADD(hh, tap->sources, serial, sizeof item->serial, item);
	}
	item->original = original;
	item->source.period_ns = original->period_ns;
	return &item->source;
}

bool tap_admits(const struct tap *tap, const struct source *source)
{
	return !tap->app[0] || strcmp(tap->app, source->identity->app) == 0;
}

void tap_add(struct tap *tap, struct source *source, const struct window_entry *entry)
{
	if (!(tap->types & TYPE_BIT(entry->type)) || !tap_admits(tap, source))
		return;
	if (entry->record)
		window_add_record(tap->window, find_double(tap, source), entry->record,
				  entry->values.weight);
	else
		window_add_marker(tap->window, find_double(tap, source), entry->type, entry->marker,
				  entry->values);
}
