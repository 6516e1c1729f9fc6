#include "exporter/sink/span_list.h"
#include "exporter/model/span.h"
#include "exporter/output/formats/json_text.h"

/* Rows past `max_rows` are dropped this many at a time. */
#define SPARE_ROWS 1024

struct span_row {
	uint64_t duration_ns;
	struct span_key key;
	json_t *json;
};

static json_t *tags_json(const struct event *span)
{
	AUTO(buffer) labels = {0};
	json_t *tags = json_object();
	struct tag_view tag;

	host_labels(span->host, span->tid, span->tags, span->tag_bytes, &labels);
	for (size_t offset = 0; tag_next(labels.bytes, labels.size, &offset, &tag);) {
		json_auto_t *key = json_from_bytes(tag.key, tag.header.key_bytes);

		if (tag.header.value_bytes)
			json_object_set_new(tags, json_string_value(key),
					    json_from_bytes(tag.value, tag.header.value_bytes));
		else
			json_object_del(tags, json_string_value(key));
	}
	json_object_del(tags, LABEL_SPAN_ID);
	json_object_del(tags, LABEL_TRACE_ID);
	return tags;
}

static json_t *text_or_null(const char *text)
{
	return *text ? json_from_text(text) : json_null();
}

static json_t *span_json(const struct event *span)
{
	const struct segment_identity *identity = span->host->identity;
	struct span_names names;
	struct span_times times;
	bool has_times = span_get_times(span, &times);

	span_get_names(span, &names);
	return json_pack("{ss so so so so so so sb sb so sI sI so so}", "id", names.id, "trace_id",
			 text_or_null(names.trace_id), "route", text_or_null(names.route),
			 "start_ns", json_from_count(span->since_ns), "duration_ns",
			 json_from_count(span_duration_ns(span)), "cpu_ns",
			 has_times ? json_from_count(times.cpu_ns) : json_null(), "waiting_ns",
			 has_times ? json_from_count(times.waiting_ns) : json_null(), "open",
			 span->span.ref.flags & SPAN_OPEN, "nested", span->span.is_nested, "count",
			 json_from_count(span->size.records), "pid", (json_int_t)identity->pid,
			 "tid", (json_int_t)span->tid, "app", json_from_text(identity->app), "tags",
			 tags_json(span));
}

static int slowest_first(const void *left, const void *right)
{
	const struct span_row *a = left, *b = right;

	if (a->duration_ns != b->duration_ns)
		return a->duration_ns > b->duration_ns ? -1 : 1;
	return span_key_compare(a->key, b->key);
}

static void keep_slowest(struct span_list *list, size_t count)
{
	if (list->count)
		qsort(list->items, list->count, sizeof *list->items, slowest_first);
	while (list->count > count) {
		list->least_ns = list->items[--list->count].duration_ns;
		json_decref(list->items[list->count].json);
	}
}

static void take(void *context, const struct event *event)
{
	struct span_list *list = context;

	if (event->kind == EVENT_SPANS_LOST) {
		list->lost = profile_sum(list->lost, event->size.records);
		return;
	}
	list->recorded++;
	list->thinned = profile_sum(list->thinned, event->size.records - 1);
	list->open += !!(event->span.ref.flags & SPAN_OPEN);
	if (list->max_rows == 0 || span_duration_ns(event) < list->least_ns)
		return;
	*array_append(list) = (struct span_row){span_duration_ns(event),
						span_key_of(event->span.ref), span_json(event)};
	if (list->count > SPARE_ROWS && (list->count - SPARE_ROWS) / 2 >= list->max_rows)
		keep_slowest(list, list->max_rows);
}

struct sink span_list_sink(struct span_list *list)
{
	return (struct sink){take, list, .kinds = EVENTS_OF_SPANS};
}

void span_list_fini(struct span_list *list)
{
	keep_slowest(list, 0);
	free(list->items);
}

json_t *span_list_json(struct span_list *list)
{
	json_t *object = json_object();
	json_auto_t *rows = json_array();

	keep_slowest(list, list->max_rows);
	for (size_t i = 0; i < list->count; i++)
		json_array_append(rows, list->items[i].json);
	json_set_count(object, "recorded", list->recorded);
	json_set_count(object, "open", list->open);
	json_set_count(object, "thinned", list->thinned);
	json_set_count(object, "lost", list->lost);
	if (list->max_rows)
		json_object_set(object, "slowest", rows);
	return object;
}
