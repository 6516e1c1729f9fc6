#include "exporter/capture/description.h"
#include "exporter/base/log.h"
#include "exporter/model/profile.h"
#include "shm/ring/tag_bytes.h"

#include <string.h>

void describe_module(struct buffer *out, const struct module *module)
{
	const struct module_entry *entry = &module->entry;

	put_number(out, module->kind);
	put_number(out, entry->flags);
	put_number(out, frame_address(entry->start - entry->bias));
	put_number(out, frame_address(entry->end - entry->start));
	put_number(out, entry->build_id_bytes ? 0 : entry->file_bytes);
	put_number(out, entry->build_id_bytes ? 0 : entry->file_mtime_ns);
	if (module_is_generated(module))
		put_bytes(out, module->ring_id, SEGMENT_ID_BYTES);
	else
		put_bytes(out, entry->build_id, entry->build_id_bytes);
	put_bytes(out, module->path, strlen(module->path));
}

static size_t take_into(struct cursor *in, void *place, size_t max_size)
{
	size_t size;
	const uint8_t *bytes = take_bytes(in, max_size, &size);

	memcpy(place, bytes, size);
	return size;
}

struct module *module_from_description(const uint8_t *bytes, size_t size)
{
	struct cursor in = {bytes, bytes + size, false};
	enum module_kind kind = take_below(&in, MODULE_KIND_COUNT);
	struct module_entry entry = {.flags = (uint8_t)take_below(&in, UINT8_MAX + 1)};
	char path[MODULE_PATH_BYTES + 1];

	entry.start = frame_address(take_number(&in));
	entry.end = entry.start + frame_address(take_number(&in));
	entry.file_bytes = take_number(&in);
	entry.file_mtime_ns = take_number(&in);
	entry.build_id_bytes = (uint8_t)take_into(&in, entry.build_id, MODULE_BUILD_ID_BYTES);
	entry.path_bytes = (uint16_t)take_into(&in, path, MODULE_PATH_BYTES);
	path[entry.path_bytes] = '\0';
	if (in.bad)
		return NULL;

	struct module *module = module_new(kind, &entry, path);
	if (module_is_generated(module))
		memcpy(module->ring_id, entry.build_id, SEGMENT_ID_BYTES);
	return module;
}

void describe_process_but_tags(struct buffer *out, const struct segment_identity *identity,
			       uint64_t period_ns)
{
	put_bytes(out, identity->id, SEGMENT_ID_BYTES);
	put_number(out, identity->pid);
	put_number(out, identity->flags);
	put_number(out, identity->start_time_ns);
	put_number(out, period_ns);
	put_bytes(out, identity->app, strlen(identity->app));
}

void describe_process_end(struct buffer *out, const struct segment_identity *identity)
{
	if (identity->profiles <= SEGMENT_PROFILE_CPU)
		return;
	put_number(out, identity->profiles);
	put_number(out, identity->heap_interval_bytes);
	if (identity->heap_lineage)
		put_number(out, identity->heap_lineage);
}

static bool has_tag(const struct segment_identity *identity, const char *key)
{
	struct tag_view tag;

	for (size_t offset = 0; tag_next(identity->tags, identity->tag_bytes, &offset, &tag);)
		if (tag.header.kind == TAG_TEXT && label_has_key(&tag, key))
			return true;
	return strcmp(key, LABEL_SERVICE_NAME) == 0;
}

/* A replay knows nothing of the sidecar, so its tags are stored as each process's own. */
static void put_process_tags(struct buffer *out, const struct host *host)
{
	const struct segment_identity *identity = host->identity;
	const struct setting_pairs *defaults = host->default_tags;
	AUTO(buffer) added = {0};

	for (size_t i = 0; defaults && i < defaults->count; i++) {
		const struct setting_pair *pair = &defaults->items[i];
		size_t size = added.size;

		if (!has_tag(identity, pair->key))
			label_append_text(&added, pair->key, pair->value);
		if (added.size + identity->tag_bytes <= SEGMENT_TAG_BYTES)
			continue;
		added.size = size;
		log_once(LOG_WARNING,
			 "captures of %s lack the tag %s: they hold %d bytes of tags for a "
			 "process, and its own come first",
			 identity->app, pair->key, SEGMENT_TAG_BYTES);
	}
	put_number(out, added.size + identity->tag_bytes);
	buffer_append(out, added.bytes, added.size);
	buffer_append(out, identity->tags, identity->tag_bytes);
}

void describe_process(struct buffer *out, const struct host *host, uint64_t period_ns)
{
	describe_process_but_tags(out, host->identity, period_ns);
	put_process_tags(out, host);
	describe_process_end(out, host->identity);
}

bool process_from_description(const uint8_t *bytes, size_t size, struct segment_identity *identity,
			      uint64_t *period_ns)
{
	struct cursor in = {bytes, bytes + size, false};

	memset(identity, 0, sizeof *identity);
	take_into(&in, identity->id, SEGMENT_ID_BYTES);
	identity->pid = take_below(&in, UINT64_C(1) << 32);
	identity->flags = take_below(&in, UINT64_C(1) << 32);
	identity->start_time_ns = take_number(&in);
	*period_ns = take_below(&in, UINT64_C(1) << 32);
	take_into(&in, identity->app, SEGMENT_APP_BYTES - 1);
	identity->tag_bytes = (uint32_t)take_into(&in, identity->tags, SEGMENT_TAG_BYTES);
	if (in.at < in.end) {
		identity->profiles = take_below(&in, UINT64_C(1) << 32);
		identity->heap_interval_bytes = take_below(&in, UINT64_C(1) << 32);
	}
	if (in.at < in.end)
		identity->heap_lineage = take_below(&in, UINT64_C(1) << 32);
	return !in.bad;
}
