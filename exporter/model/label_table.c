#include "exporter/model/label_table.h"
#include "exporter/model/profile.h"
#include "shm/ring/tag_bytes.h"

#include <xxhash.h>

#define BUDGET_BYTES ((size_t)8 << 20)
#define CROWDED_BYTES (4 * BUDGET_BYTES)
#define MAX_OWNERS 65536

struct label_list {
	size_t count;
	struct tag_view items[LABELS_MAX_KEYS + 1]; /* one spare, for LABEL_FOLDED */
};

void label_append(struct buffer *buffer, const void *key, uint8_t key_bytes, const void *value,
		  uint16_t value_bytes)
{
	struct tag_header header = {TAG_TEXT, key_bytes, value_bytes};
	uint8_t *entry = buffer_extend(buffer, sizeof header + key_bytes + value_bytes);

	memcpy(mempcpy(mempcpy(entry, &header, sizeof header), key, key_bytes), value, value_bytes);
}

void label_append_text(struct buffer *buffer, const char *key, const char *value)
{
	label_append(buffer, key, (uint8_t)strlen(key), value, (uint16_t)strlen(value));
}

static struct tag_view text_label(const char *key, const char *value)
{
	return (struct tag_view){{TAG_TEXT, (uint8_t)strlen(key), (uint16_t)strlen(value)},
				 (const uint8_t *)key,
				 (const uint8_t *)value};
}

bool label_has_key(const struct tag_view *label, const char *key)
{
	return label->header.key_bytes == strlen(key) &&
	       memcmp(label->key, key, label->header.key_bytes) == 0;
}

static int compare_keys(const struct tag_view *a, const struct tag_view *b)
{
	int a_bytes = a->header.key_bytes;
	int b_bytes = b->header.key_bytes;
	int order = memcmp(a->key, b->key, (size_t)(a_bytes < b_bytes ? a_bytes : b_bytes));

	return order ? order : a_bytes - b_bytes;
}

/* Sets or unsets one label, and keeps the list sorted. */
static void list_put(struct label_list *list, struct tag_view label, size_t max_count)
{
	size_t at = list->count;

	while (at && compare_keys(&list->items[at - 1], &label) >= 0)
		at--;

	struct tag_view *item = &list->items[at];
	if (at < list->count && compare_keys(item, &label) == 0)
		memmove(item, item + 1, (--list->count - at) * sizeof *item);
	if (label.header.value_bytes && list->count < max_count) {
		memmove(item + 1, item, (list->count++ - at) * sizeof *item);
		*item = label;
	}
}

static void list_parse(struct label_list *list, const uint8_t *tags, size_t size)
{
	struct tag_view label;

	list->count = 0;
	for (size_t offset = 0; tag_next(tags, size, &offset, &label);)
		if (label.header.kind == TAG_TEXT && label.header.key_bytes)
			list_put(list, label, LABELS_MAX_KEYS);
}

static bool has_room(const struct label_table *table, const struct label_budget *budget,
		     uint32_t max_sets)
{
	size_t crowding = table->sets.count / LABELS_CROWDED_SETS;

	if (crowding < table->sets.memory_bytes / CROWDED_BYTES)
		crowding = table->sets.memory_bytes / CROWDED_BYTES;
	return crowding < 2 && budget->sets < (crowding ? LABELS_RESERVED_SETS : max_sets) &&
	       budget->bytes < BUDGET_BYTES;
}

/* Finds the set, or adds it if `budget`, when there is one, has room. */
static bool admit(struct label_table *table, const struct label_list *list,
		  struct label_budget *budget, uint32_t max_sets, uint32_t *id)
{
	AUTO(buffer) set = {0};

	for (const struct tag_view *label = list->items; label < list->items + list->count; label++)
		label_append(&set, label->key, label->header.key_bytes, label->value,
			     label->header.value_bytes);
	if (interner_find(&table->sets, set.bytes, set.size, id))
		return true;
	if (budget && !has_room(table, budget, max_sets))
		return false;
	*id = interner_add(&table->sets, set.bytes, set.size);
	if (budget)
		*budget = (struct label_budget){budget->sets + 1, budget->bytes + set.size};
	return true;
}

/* A label that list_parse found is one run of bytes. */
static const uint8_t *entry_of(const struct tag_view *label, size_t *size)
{
	*size = sizeof label->header + label->header.key_bytes + label->header.value_bytes;
	return label->key - sizeof label->header;
}

static void remember_labels(struct label_table *table, const struct label_list *list)
{
	for (size_t i = 0; i < list->count && table->known_labels.memory_bytes < BUDGET_BYTES;
	     i++) {
		size_t size;
		const uint8_t *entry = entry_of(&list->items[i], &size);

		interner_add(&table->known_labels, entry, size);
	}
}

/* Adds a set without a span. Leaves in `list` what it was folded to. */
static uint32_t add_plain(struct label_table *table, struct label_owner *owner,
			  struct label_list *list)
{
	struct tag_view service = text_label(LABEL_SERVICE_NAME, LABEL_OTHER_VALUE);
	uint32_t sets_before = owner->plain.sets;
	uint32_t id = 0;

	if (admit(table, list, &owner->plain, LABELS_MAX_SETS, &id)) {
		if (owner->plain.sets > sets_before)
			remember_labels(table, list);
		return id;
	}

	for (struct tag_view *label = list->items; label < list->items + list->count; label++) {
		size_t size;
		const uint8_t *entry = entry_of(label, &size);

		if (label_has_key(label, LABEL_SERVICE_NAME)) {
			service = *label;
		} else if (!interner_find(&table->known_labels, entry, size, &id)) {
			label->value = (const uint8_t *)LABEL_OTHER_VALUE;
			label->header.value_bytes = sizeof LABEL_OTHER_VALUE - 1;
		}
	}
	if (admit(table, list, &owner->folded, LABELS_MAX_FOLDED_SETS, &id))
		return id;

	list->count = 0;
	list_put(list, text_label(LABEL_FOLDED, "tags"), LABELS_MAX_KEYS);
	list_put(list, service, LABELS_MAX_KEYS);
	if (admit(table, list, &owner->services, LABELS_MAX_FOLDED_SETS, &id))
		return id;

	list_put(list, text_label(LABEL_SERVICE_NAME, LABEL_OTHER_VALUE), LABELS_MAX_KEYS);
	admit(table, list, NULL, 0, &id);
	return id;
}

/* The owners past the limit share one entry. */
static struct label_owner *find_owner(struct label_table *table, uint64_t key)
{
	bool has_own =
		table->owners.keys.count < MAX_OWNERS || map_find(&table->owners, &key, sizeof key);

	return map_at(&table->owners, &key, has_own ? sizeof key : 0);
}

uint32_t label_table_add_by_service(struct label_table *table, const uint8_t *tags, size_t size)
{
	struct tag_view label;
	uint64_t owner = 0;

	for (size_t offset = 0; tag_next(tags, size, &offset, &label);)
		if (label_has_key(&label, LABEL_SERVICE_NAME))
			owner = XXH3_64bits(label.value, label.header.value_bytes);
	return label_table_add(table, owner, tags, size);
}

uint32_t label_table_add(struct label_table *table, uint64_t owner_key, const uint8_t *tags,
			 size_t size)
{
	struct label_owner *owner = find_owner(table, owner_key);
	struct label_list list;
	struct tag_view span[2];
	size_t span_count = 0;
	size_t kept = 0;

	list_parse(&list, tags, size);
	for (size_t i = 0; i < list.count; i++) {
		if (span_count < 2 && (label_has_key(&list.items[i], LABEL_SPAN_ID) ||
				       label_has_key(&list.items[i], LABEL_TRACE_ID)))
			span[span_count++] = list.items[i];
		else
			list.items[kept++] = list.items[i];
	}
	list.count = kept;

	uint32_t id = add_plain(table, owner, &list);
	if (span_count == 0)
		return id;

	for (size_t i = 0; i < span_count; i++)
		list_put(&list, span[i], LABELS_MAX_KEYS);
	if (admit(table, &list, &owner->spans, LABELS_MAX_SPAN_SETS, &id))
		return id;

	/* At most one of these for each plain set, so they need no budget. */
	list_put(&list, text_label(LABEL_SPAN_ID, ""), LABELS_MAX_KEYS);
	list_put(&list, text_label(LABEL_TRACE_ID, ""), LABELS_MAX_KEYS);
	list_put(&list, text_label(LABEL_FOLDED, "spans"), LABELS_MAX_KEYS + 1);
	admit(table, &list, NULL, 0, &id);
	return id;
}

const uint8_t *label_table_get(const struct label_table *table, uint32_t id, size_t *size)
{
	return interner_key(&table->sets, id, size);
}

void label_table_fini(struct label_table *table)
{
	interner_fini(&table->sets);
	interner_fini(&table->known_labels);
	map_fini(&table->owners);
}
