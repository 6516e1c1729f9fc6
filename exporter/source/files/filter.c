#include "exporter/source/files/filter.h"
#include "shm/ring/tag_bytes.h"

#include <stdio.h>
#include <stdlib.h>

static bool equals(const char *text, const void *bytes, size_t size)
{
	return strlen(text) == size && memcmp(text, bytes, size) == 0;
}

static bool lists(const struct setting_list *list, uint32_t number, const char *name,
		  size_t name_bytes)
{
	char digits[16];

	snprintf(digits, sizeof digits, "%u", number);
	for (size_t i = 0; i < list->count; i++)
		if ((number && strcmp(list->items[i], digits) == 0) ||
		    (name_bytes && equals(list->items[i], name, name_bytes)))
			return true;
	return list->count == 0;
}

bool filter_admits_process(const struct replay_filter *filter,
			   const struct segment_identity *identity)
{
	return lists(&filter->pids, identity->pid, "", 0) &&
	       lists(&filter->apps, 0, identity->app, strlen(identity->app));
}

static bool lists_thread(const struct replay_filter *filter, const struct event *event)
{
	const char *name = "";
	size_t name_bytes = 0;
	struct tag_view tag;

	for (size_t offset = 0; tag_next(event->tags, event->tag_bytes, &offset, &tag);) {
		if (tag.header.kind == TAG_THREAD_NAME) {
			name = (const char *)tag.value;
			name_bytes = strnlen(name, tag.header.value_bytes);
		}
	}
	return lists(&filter->threads, event->tid, name, name_bytes);
}

static bool has_listed_value(const struct setting_pairs *wanted, const char *key,
			     const struct label_buffer *labels)
{
	struct tag_view found = {.value = (const uint8_t *)""};
	struct tag_view tag;

	for (size_t offset = 0; tag_next(labels->bytes, labels->size, &offset, &tag);)
		if (equals(key, tag.key, tag.header.key_bytes))
			found = tag;
	for (size_t i = 0; i < wanted->count; i++)
		if (strcmp(wanted->items[i].key, key) == 0 &&
		    equals(wanted->items[i].value, found.value, found.header.value_bytes))
			return true;
	return false;
}

bool filter_admits_thread(const struct replay_filter *filter, const struct event *event)
{
	struct label_buffer labels = {0};
	bool admitted =
		filter_admits_process(filter, event->host->identity) && lists_thread(filter, event);

	if (admitted && filter->tags.count)
		host_labels(event->host, event->tid, event->tags, event->tag_bytes, &labels);
	for (size_t i = 0; admitted && i < filter->tags.count; i++)
		admitted = has_listed_value(&filter->tags, filter->tags.items[i].key, &labels);
	free(labels.bytes);
	return admitted;
}
