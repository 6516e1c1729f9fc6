#include "exporter/model/span.h"
#include "exporter/base/text.h"

#include <sys/param.h>
#include <xxhash.h>

static void set_id(char *out, const uint8_t *id, size_t size)
{
	struct hex_text hex = text_hex(id, size);

	memcpy(out, hex.text, 2 * size + 1);
	if (!out[strspn(out, "0")])
		*out = '\0';
}

/* Of two entries with one key the later wins, even if it is empty. */
static void find_route(const struct event *span, char route[TAG_MAX_VALUE_BYTES + 1])
{
	struct tag_view by_rank[SPAN_BEST_NAME_RANK + 1] = {0};
	struct tag_view tag;

	for (size_t offset = 0; tag_next(span->tags, span->tag_bytes, &offset, &tag);)
		if (tag.header.kind == TAG_TEXT)
			by_rank[span_name_rank(tag.key, tag.header.key_bytes)] = tag;
	*route = '\0';
	for (size_t rank = SPAN_BEST_NAME_RANK; rank > 0 && !*route; rank--)
		if (by_rank[rank].header.value_bytes)
			snprintf(route, TAG_MAX_VALUE_BYTES + 1, "%.*s",
				 (int)by_rank[rank].header.value_bytes, by_rank[rank].value);
}

void span_get_names(const struct event *span, struct span_names *names)
{
	struct tag_view tag;

	*names->id = *names->trace_id = '\0';
	for (size_t offset = 0; tag_next(span->tags, span->tag_bytes, &offset, &tag);) {
		if (tag.header.kind != TAG_SPAN || tag.header.value_bytes < SPAN_IDS_BYTES)
			continue;
		if (!(span->span.ref.flags & SPAN_REQUEST))
			set_id(names->id, tag.value, TAG_SPAN_ID_BYTES);
		set_id(names->trace_id, tag.value + TAG_SPAN_ID_BYTES, TAG_TRACE_ID_BYTES);
	}
	if (!*names->id) {
		struct span_key key = span_key_of(span->span.ref);
		uint64_t id = XXH3_64bits(&key, sizeof key) | 1;

		set_id(names->id, (const uint8_t *)&id, sizeof id);
	}
	find_route(span, names->route);
}

bool span_get_times(const struct event *span, struct span_times *times)
{
	uint64_t duration_ns = span_duration_ns(span);
	uint64_t cpu_ns = span->span.cpu_ns;

	/* A sample weighs a whole period, or a tick of the kernel's, however short its span. */
	if (cpu_ns > duration_ns &&
	    cpu_ns - duration_ns < 2 * MAX(span->host->period_ns, SPAN_SLOW_NS))
		cpu_ns = duration_ns;
	*times = (struct span_times){cpu_ns, duration_ns - MIN(cpu_ns, duration_ns)};
	return !(span->span.ref.flags & SPAN_CPU_UNKNOWN) &&
	       (host_records(span->host, PROFILE_CPU) || host_records(span->host, PROFILE_WALL));
}

size_t span_get_earlier(const struct event *span, struct span_key keys[SPAN_MAX_EARLIER])
{
	struct span_key own = span_key_of(span->span.ref);
	struct span_ref ref;
	struct tag_view tag;
	size_t count = 0;

	for (size_t offset = 0;
	     count < SPAN_MAX_EARLIER && tag_next(span->tags, span->tag_bytes, &offset, &tag);) {
		if (!span_ref_from_tag(&tag, &ref) || span_key_compare(span_key_of(ref), own) >= 0)
			continue;

		struct span_key key = span_key_of(ref);
		size_t place = 0;

		while (place < count && span_key_compare(keys[place], key) > 0)
			place++;
		if (place < count && span_key_compare(keys[place], key) == 0)
			continue;
		memmove(keys + place + 1, keys + place, (count++ - place) * sizeof *keys);
		keys[place] = key;
	}
	return count;
}
