#include "exporter/model/host.h"
#include "exporter/base/memory.h"
#include "exporter/base/text.h"
#include "exporter/model/profile.h"
#include "shm/ring/names_layout.h"
#include "shm/ring/tag_bytes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void module_table_fini(struct module_table *table)
{
	for (size_t number = 0; number < table->capacity; number++)
		module_release(table->items[number].module);
	module_release(table->interpreted.module);
	free(table->items);
	*table = (struct module_table){0};
}

static const struct loaded_module *look_up(const struct module_table *table, uint32_t number)
{
	const struct loaded_module *loaded = NULL;

	if (number == FRAME_MODULE_NAMED)
		loaded = &table->interpreted;
	else if (number < table->capacity)
		loaded = &table->items[number];
	return loaded && loaded->module ? loaded : NULL;
}

void module_table_set(struct module_table *table, uint32_t number, struct module *module,
		      uint64_t bias)
{
	struct loaded_module *loaded = &table->interpreted;

	if (number < SEGMENT_MAX_MODULES) {
		loaded = array_at(table, number);
	} else if (number != FRAME_MODULE_NAMED) {
		module_release(module);
		return;
	}
	module_release(loaded->module);
	*loaded = (struct loaded_module){module, bias};
}

void module_table_copy(struct module_table *table, const struct module_table *from)
{
	for (uint32_t number = 0; number < from->capacity; number++)
		if (from->items[number].module)
			module_table_set(table, number, module_retain(from->items[number].module),
					 from->items[number].bias);
}

struct module *module_table_get(const struct module_table *table, uint32_t number)
{
	const struct loaded_module *loaded = look_up(table, number);

	return loaded ? loaded->module : NULL;
}

const struct loaded_module *module_table_find(struct module_table *table, uint32_t number)
{
	if (!look_up(table, number) && table->find && number <= FRAME_MODULE_NAMED)
		table->find(table->context, number);
	return look_up(table, number);
}

/* An id of all zeros is absent, which unsets the label. */
static void add_id(struct buffer *labels, const char *key, const uint8_t *id, size_t size)
{
	struct hex_text hex = text_hex(id, size);

	label_append_text(labels, key, hex.text[strspn(hex.text, "0")] ? hex.text : "");
}

static void add_number(struct buffer *labels, const char *key, uint32_t number)
{
	char text[16];

	snprintf(text, sizeof text, "%u", number);
	label_append_text(labels, key, text);
}

static void add_tags(struct buffer *labels, const uint8_t *tags, size_t size, uint32_t flags)
{
	struct tag_view tag;

	for (size_t offset = 0; tag_next(tags, size, &offset, &tag);) {
		uint16_t value_bytes = tag.header.value_bytes;
		bool unsets_service = !value_bytes && label_has_key(&tag, LABEL_SERVICE_NAME);

		if (tag.header.kind == TAG_TEXT && !unsets_service) {
			label_append(labels, tag.key, tag.header.key_bytes, tag.value, value_bytes);
		} else if (tag.header.kind == TAG_SPAN && value_bytes >= TAG_SPAN_ID_BYTES) {
			add_id(labels, LABEL_SPAN_ID, tag.value, TAG_SPAN_ID_BYTES);
			add_id(labels, LABEL_TRACE_ID, tag.value + TAG_SPAN_ID_BYTES,
			       value_bytes >= TAG_SPAN_ID_BYTES + TAG_TRACE_ID_BYTES
				       ? TAG_TRACE_ID_BYTES
				       : 0);
		} else if (tag.header.kind == TAG_THREAD_NAME &&
			   flags & SEGMENT_LABEL_THREAD_NAME) {
			label_append(labels, "thread_name", strlen("thread_name"), tag.value,
				     (uint16_t)strnlen((const char *)tag.value, value_bytes));
		}
	}
}

void host_labels(const struct host *host, uint32_t tid, const uint8_t *tags, size_t tag_bytes,
		 struct buffer *labels)
{
	const struct segment_identity *identity = host->identity;
	const struct setting_pairs *defaults = host->default_tags;

	for (size_t i = 0; defaults && i < defaults->count; i++)
		label_append_text(labels, defaults->items[i].key, defaults->items[i].value);
	label_append_text(labels, LABEL_SERVICE_NAME, identity->app[0] ? identity->app : "unknown");
	add_tags(labels, identity->tags, identity->tag_bytes, identity->flags);
	add_tags(labels, tags, tag_bytes, identity->flags);
	if (identity->flags & SEGMENT_LABEL_PID)
		add_number(labels, "pid", identity->pid);
	if (identity->flags & SEGMENT_LABEL_THREAD_ID && tid)
		add_number(labels, "thread_id", tid);
}
