#include "shm/ring/tag_bytes.h"
#include "tests/unit/pipeline/fixture.h"

#include <stdio.h>
#include <stdlib.h>

static struct label_table table;

static void free_table(void)
{
	label_table_fini(&table);
}

TestSuite(labels, .fini = free_table, .timeout = 120);

/* `pairs` is keys and values in turn, then NULL. */
static const char *add(const char *const *pairs)
{
	struct buffer labels = {0};

	for (; *pairs; pairs += 2)
		label_append_text(&labels, pairs[0], pairs[1]);

	uint32_t id = label_table_add(&table, 0, labels.bytes, labels.size);
	free(labels.bytes);
	return labels_text(&table, id);
}

#define ADD(...) add((const char *const[]){__VA_ARGS__, NULL})

static const char *add_request(uint64_t owner, const char *request)
{
	struct buffer labels = {0};

	label_append_text(&labels, "request", request);

	uint32_t id = label_table_add(&table, owner, labels.bytes, labels.size);
	free(labels.bytes);
	return labels_text(&table, id);
}

static const char *number(unsigned value)
{
	static char text[16];

	snprintf(text, sizeof text, "%u", value);
	return text;
}

Test(labels, later_wins_and_empty_unsets)
{
	cr_assert_str_eq(ADD("b", "1", "ab", "2", "a", "3", "b", "4", "ab", "", "", "x"),
			 "a=3,b=4");
	cr_assert_str_eq(ADD("a", "3", "b", "4"), "a=3,b=4");
	cr_assert_eq(table.sets.count, 1);
}

Test(labels, endless_values_fold_and_spare_the_other_tags)
{
	for (unsigned i = 0; i < 3 * LABELS_MAX_SETS; i++)
		ADD("service_name", "app", "region", "eu", "request", number(i));
	cr_assert_eq(table.sets.count, LABELS_MAX_SETS + 1);
	cr_assert_str_eq(ADD("service_name", "app", "region", "eu", "request", "new"),
			 "region=eu,request=[other],service_name=app");
	cr_assert_str_eq(ADD("service_name", "app", "region", "eu", "request", "5"),
			 "region=eu,request=5,service_name=app");
}

Test(labels, hosts_with_endless_values_fold_no_other_hosts_tags)
{
	unsigned next = 0;

	for (unsigned i = 0; i < 2 * LABELS_MAX_SETS; i++)
		add_request(1, number(next++));
	cr_assert_str_eq(add_request(1, "new"), "request=[other]");
	for (unsigned i = 0; i < LABELS_MAX_SETS; i++)
		cr_assert_str_neq(add_request(2, number(next++)), "request=[other]");

	for (unsigned owner = 3; owner < 30; owner++)
		for (unsigned i = 0; i < LABELS_MAX_SETS; i++)
			add_request(owner, number(next++));
	cr_assert_leq(table.sets.count, LABELS_CROWDED_SETS + 30 * LABELS_RESERVED_SETS);
	cr_assert_str_eq(add_request(30, "modest"), "request=modest");
}

Test(labels, endless_keys_and_services_fold_too)
{
	for (unsigned i = 0; i < 2 * LABELS_MAX_SETS; i++)
		ADD("service_name", "app", number(i), "x");
	cr_assert_str_eq(ADD("service_name", "app", "new", "x"),
			 "ringprof_folded=tags,service_name=app");
	for (unsigned i = 0; i < LABELS_MAX_SETS; i++)
		ADD("service_name", number(i));
	cr_assert_str_eq(ADD("service_name", "new"), "ringprof_folded=tags,service_name=[other]");
	cr_assert_eq(table.sets.count, LABELS_MAX_SETS + 2 * LABELS_MAX_FOLDED_SETS + 1);
}

Test(labels, spans_never_evict_tags)
{
	for (unsigned i = 0; i < LABELS_MAX_SPAN_SETS; i++)
		ADD("service_name", "app", "span_id", number(i), "trace_id", "t");
	cr_assert_str_eq(ADD("service_name", "app", "span_id", "5", "trace_id", "t"),
			 "service_name=app,span_id=5,trace_id=t");
	cr_assert_str_eq(ADD("service_name", "app", "span_id", "new", "trace_id", "t", "job", "a"),
			 "job=a,ringprof_folded=spans,service_name=app");
	cr_assert_str_eq(ADD("service_name", "app", "job", "b"), "job=b,service_name=app");
}

static void add_special(struct buffer *tags, enum tag_kind kind, const void *value, uint16_t size)
{
	size_t offset = tags->size;

	label_append(tags, "", 0, value, size);
	tags->bytes[offset + offsetof(struct tag_header, kind)] = kind;
}

static const char *labels_of(const struct segment_identity *identity, const struct buffer *tags)
{
	struct buffer labels = {0};

	host_labels(&(struct host){.identity = identity}, 43, tags->bytes, tags->size, &labels);
	uint32_t id = label_table_add(&table, 0, labels.bytes, labels.size);
	free(labels.bytes);
	return labels_text(&table, id);
}

Test(labels, a_sample_has_its_processes_tags_under_its_own)
{
	struct segment_identity identity = identity_of("app", 42);
	struct buffer tags = {0};

	label_append_text(&tags, "kept", "1");
	label_append_text(&tags, "changed", "1");
	label_append_text(&tags, "gone", "1");
	memcpy(identity.tags, tags.bytes, tags.size);
	identity.tag_bytes = (uint32_t)tags.size;

	tags.size = 0;
	label_append_text(&tags, "changed", "2");
	label_append_text(&tags, "gone", "");
	label_append_text(&tags, "service_name", "");
	add_special(&tags, TAG_THREAD_NAME, "main\0junk", 9);
	add_special(&tags, 200, "future", 6);
	cr_assert_str_eq(labels_of(&identity, &tags), "changed=2,kept=1,service_name=app");

	identity.flags = SEGMENT_LABEL_PID | SEGMENT_LABEL_THREAD_ID | SEGMENT_LABEL_THREAD_NAME;
	cr_assert_str_eq(labels_of(&identity, &tags),
			 "changed=2,kept=1,pid=42,service_name=app,thread_id=43,thread_name=main");
	free(tags.bytes);
}

Test(labels, span_and_trace_ids_are_hex_and_absent_when_zero)
{
	struct segment_identity identity = identity_of("app", 42);
	uint8_t ids[TAG_SPAN_ID_BYTES + TAG_TRACE_ID_BYTES] = {0xab, [7] = 1, [8] = 2, [23] = 0xf0};
	struct buffer tags = {0};

	add_special(&tags, TAG_SPAN, ids, sizeof ids);
	cr_assert_str_eq(labels_of(&identity, &tags), "service_name=app,span_id=ab00000000000001,"
						      "trace_id=020000000000000000000000000000f0");
	ids[8] = ids[23] = 0;
	add_special(&tags, TAG_SPAN, ids, sizeof ids);
	cr_assert_str_eq(labels_of(&identity, &tags), "service_name=app,span_id=ab00000000000001");
	free(tags.bytes);
}
