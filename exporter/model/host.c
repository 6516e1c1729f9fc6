#include "exporter/model/host.h"
#include "exporter/base/memory.h"
#include "exporter/model/profile.h"
#include "shm/ring/tag_bytes.h"

#include <stdio.h>
#include <stdlib.h>

struct source_modules {
	struct source_module interpreted; /* FRAME_MODULE_NAMED */
	struct source_module *native;     /* module_capacity of them, by number */
};

static const struct setting_pairs *common_tags;

void source_set_common_tags(const struct setting_pairs *tags)
{
	common_tags = tags;
}

const struct setting_pairs *source_common_tags(void)
{
	return common_tags;
}

void source_init(struct source *source, const struct segment_identity *identity,
		 source_module_finder *find_module, void *context)
{
	static _Atomic uint64_t last_serial;

	*source = (struct source){
		.serial = atomic_fetch_add(&last_serial, 1) + 1,
		.identity = identity,
		.find_module = find_module,
		.context = context,
	};
}

void source_fini(struct source *source)
{
	if (source->modules) {
		for (size_t number = 0; number < source->module_capacity; number++)
			module_release(source->modules->native[number].module);
		module_release(source->modules->interpreted.module);
		free(source->modules->native);
		free(source->modules);
	}
	*source = (struct source){0};
}

/* NULL when the number has no module. */
static struct source_module *look_up(const struct source *source, uint32_t number)
{
	struct source_module *slot = NULL;

	if (!source->modules)
		return NULL;
	if (number == FRAME_MODULE_NAMED)
		slot = &source->modules->interpreted;
	else if (number < source->module_capacity)
		slot = &source->modules->native[number];
	return slot && slot->module ? slot : NULL;
}

void source_set_module(struct source *source, uint32_t number, struct module *module, uint64_t bias)
{
	if (number >= SEGMENT_MAX_MODULES && number != FRAME_MODULE_NAMED) {
		module_release(module);
		return;
	}
	if (!source->modules)
		source->modules = memory_zeroed(1, sizeof *source->modules);

	struct source_modules *modules = source->modules;
	struct source_module *slot = &modules->interpreted;
	if (number != FRAME_MODULE_NAMED) {
		modules->native = memory_reserve(modules->native, &source->module_capacity,
						 (size_t)number + 1, sizeof *modules->native);
		slot = &modules->native[number];
	}
	module_release(slot->module);
	*slot = (struct source_module){.module = module, .bias = bias};
}

void source_copy_module(struct source *source, const struct source *from, uint32_t number)
{
	const struct source_module *slot = look_up(from, number);

	if (slot)
		source_set_module(source, number, module_retain(slot->module), slot->bias);
}

struct module *source_module(const struct source *source, uint32_t number)
{
	const struct source_module *slot = look_up(source, number);

	return slot ? slot->module : NULL;
}

struct source_module *source_find_module(struct source *source, uint32_t number)
{
	struct source_module *slot = look_up(source, number);

	if (slot || !source->find_module || number > FRAME_MODULE_NAMED)
		return slot;
	source->find_module(source->context, number);
	return look_up(source, number);
}

/* An id of all zeros is absent, which unsets the label. */
static void add_id(struct label_buffer *labels, const char *key, const uint8_t *id, size_t size)
{
	static const char digits[] = "0123456789abcdef";
	char hex[2 * TAG_TRACE_ID_BYTES];
	uint8_t any_bits = 0;

	for (size_t i = 0; i < size; i++) {
		hex[2 * i] = digits[id[i] >> 4];
		hex[2 * i + 1] = digits[id[i] & 15];
		any_bits |= id[i];
	}
	label_buffer_add(labels, key, (uint8_t)strlen(key), hex, any_bits ? 2 * size : 0);
}

static void add_number(struct label_buffer *labels, const char *key, uint32_t number)
{
	char text[16];

	snprintf(text, sizeof text, "%u", number);
	label_buffer_add_text(labels, key, text);
}

static bool unsets_service(const struct tag_view *tag)
{
	return tag->header.value_bytes == 0 &&
	       tag->header.key_bytes == strlen(LABEL_SERVICE_NAME) &&
	       memcmp(tag->key, LABEL_SERVICE_NAME, tag->header.key_bytes) == 0;
}

static void add_tags(struct label_buffer *labels, const uint8_t *tags, size_t size, uint32_t flags)
{
	struct tag_view tag;

	for (size_t offset = 0; tag_next(tags, size, &offset, &tag);) {
		uint16_t value_bytes = tag.header.value_bytes;

		if (tag.header.kind == TAG_TEXT && !unsets_service(&tag)) {
			label_buffer_add(labels, tag.key, tag.header.key_bytes, tag.value,
					 value_bytes);
		} else if (tag.header.kind == TAG_SPAN && value_bytes >= TAG_SPAN_ID_BYTES) {
			add_id(labels, LABEL_SPAN_ID, tag.value, TAG_SPAN_ID_BYTES);
			add_id(labels, LABEL_TRACE_ID, tag.value + TAG_SPAN_ID_BYTES,
			       value_bytes >= TAG_SPAN_ID_BYTES + TAG_TRACE_ID_BYTES
				       ? TAG_TRACE_ID_BYTES
				       : 0);
		} else if (tag.header.kind == TAG_THREAD_NAME &&
			   flags & SEGMENT_LABEL_THREAD_NAME) {
			label_buffer_add(labels, "thread_name", strlen("thread_name"), tag.value,
					 (uint16_t)strnlen((const char *)tag.value, value_bytes));
		}
	}
}

void source_labels(const struct source *source, uint32_t tid, const uint8_t *tags, size_t tag_bytes,
		   struct label_buffer *labels)
{
	const struct segment_identity *identity = source->identity;

	for (size_t i = 0; common_tags && i < common_tags->count; i++)
		label_buffer_add_text(labels, common_tags->items[i].key,
				      common_tags->items[i].value);
	label_buffer_add_text(labels, LABEL_SERVICE_NAME,
			      identity->app[0] ? identity->app : "unknown");
	add_tags(labels, identity->tags, identity->tag_bytes, identity->flags);
	add_tags(labels, tags, tag_bytes, identity->flags);
	if (identity->flags & SEGMENT_LABEL_PID)
		add_number(labels, "pid", identity->pid);
	if (identity->flags & SEGMENT_LABEL_THREAD_ID && tid)
		add_number(labels, "thread_id", tid);
}
