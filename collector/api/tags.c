/* The public calls for tags and spans. */
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/control/launch.h"
#include "collector/interpreter.h"
#include "collector/sampling/self.h"
#include "collector/spans/thread_spans.h"
#include "collector/tags/process_tags.h"

/* A key's state before a push, stored as the change that restores it. */
struct scope {
	struct tag_header header; /* a key of 0 bytes: nothing to restore */
	bool was_set;
	uint8_t key[TAG_MAX_KEY_BYTES];
	uint8_t value[TAG_MAX_VALUE_BYTES];
} __attribute__((may_alias));

_Static_assert(sizeof(struct scope) <= sizeof(struct ringprof_tag_scope), "fits the public size");
_Static_assert(sizeof(struct tag_set) == sizeof(struct ringprof_saved_tags), "the public size");

/* If this returns NULL, *result is what the public call returns: 0 if ringprof is turned off. */
static __attribute__((noinline)) struct thread_tags *first_use(int *result)
{
	*result = 0;
	if (!launch_once())
		return NULL;

	struct thread *thread = self_register();
	if (thread)
		return &thread->tags;
	*result = last_error_set_fixed(-ENOMEM, "there is no memory for this thread's tags");
	return NULL;
}

static inline struct thread_tags *own_tags(int *result)
{
	return __builtin_expect(self_thread != NULL, 1) ? &self_thread->tags : first_use(result);
}

static inline __attribute__((always_inline)) int apply(struct thread_tags *tags,
						       const struct tag_change *change)
{
	int result = tag_set_apply(thread_tags_draft(tags), thread_tags_current(tags), change);

	if (result == 0)
		thread_tags_commit(tags);
	return result;
}

/* A span may begin before its route is known. */
static inline __attribute__((always_inline)) int apply_new(struct thread_tags *tags,
							   const struct tag_change *change)
{
	int result = apply(tags, change);
	unsigned rank = span_name_rank(change->key, change->header.key_bytes);

	if (rank && result == 0 && change->value)
		thread_spans_note_name(self_thread, rank);
	return result;
}

/* For the rarer calls, which don't need an inlined copy. */
static __attribute__((noinline)) int apply_out_of_line(struct thread_tags *tags,
						       const struct tag_change *change)
{
	return apply(tags, change);
}

static int no_value(void)
{
	return last_error_set_fixed(-EINVAL, "a tag's value must not be NULL");
}

static inline __attribute__((always_inline)) int change_own(const char *key, const char *value,
							    bool needs_value)
{
	struct tag_change change;
	int result = 0;
	struct thread_tags *tags = own_tags(&result);

	if (!tags)
		return result;
	result = needs_value && !value ? no_value() : tag_change_from_text(&change, key, value);
	return result ? result : apply_new(tags, &change);
}

int ringprof_tag_set(const char *key, const char *value)
{
	return change_own(key, value, true);
}

int ringprof_tag_unset(const char *key)
{
	return change_own(key, NULL, false);
}

int ringprof_span_set(const uint8_t span_id[8], const uint8_t trace_id[16])
{
	static const uint8_t no_trace[TAG_TRACE_ID_BYTES];

	if (!self_thread) {
		int result;

		if (!first_use(&result))
			return result;
	}
	return span_id ? thread_spans_set(self_thread, span_id, trace_id ? trace_id : no_trace)
		       : thread_spans_clear(self_thread);
}

int ringprof_request_begin(void)
{
	int result = 0;

	return own_tags(&result) ? thread_spans_begin_request(self_thread) : result;
}

int ringprof_request_end(void)
{
	int result = 0;

	if (own_tags(&result))
		thread_spans_end_request(self_thread);
	return result;
}

void ringprof_private_end_spans(void)
{
	if (self_thread)
		thread_spans_end_all(self_thread);
}

int ringprof_tag_push(struct ringprof_tag_scope *public_scope, const char *key, const char *value)
{
	struct scope *scope = (struct scope *)public_scope;
	struct tag_change change;
	struct tag_view outer;
	size_t start;
	size_t end;
	int result = 0;
	struct thread_tags *tags = own_tags(&result);

	scope->header.key_bytes = 0;
	if (!tags)
		return result;
	result = value ? tag_change_from_text(&change, key, value) : no_value();
	if (result)
		return result;

	scope->was_set = tag_set_find(thread_tags_current(tags), &change, &start, &end, &outer);
	if (scope->was_set)
		tag_copy(scope->value, outer.value, outer.header.value_bytes);
	tag_copy(scope->key, change.key, change.header.key_bytes);
	result = apply_new(tags, &change);
	if (result == 0)
		scope->header = scope->was_set ? outer.header : change.header;
	return result;
}

int ringprof_tag_pop(struct ringprof_tag_scope *public_scope)
{
	struct scope *scope = (struct scope *)public_scope;
	int result = 0;

	if (scope->header.key_bytes == 0)
		return 0;

	struct thread_tags *tags = own_tags(&result);
	struct tag_change change = {scope->header, scope->key, scope->was_set ? scope->value : NULL,
				    false};
	scope->header.key_bytes = 0;
	if (!tags)
		return result;
	result = apply(tags, &change);
	if (result < 0) { /* no room for the outer value; the inner one must still go */
		change.value = NULL;
		apply_out_of_line(tags, &change);
	}
	return result;
}

static inline bool copy_own(struct ringprof_saved_tags *copy, int *result)
{
	struct thread_tags *tags = own_tags(result);

	copy->opaque[0] = 0;
	if (tags) {
		const struct tag_set *set = thread_tags_current(tags);

		memcpy(copy, set, sizeof set->size + set->size);
	}
	return tags != NULL;
}

int ringprof_tags_save(struct ringprof_saved_tags *saved)
{
	int result = 0;

	if (copy_own(saved, &result))
		thread_spans_note_saved(self_thread);
	return result;
}

void ringprof_private_borrow_spans(struct ringprof_saved_tags *copy)
{
	int result;

	if (copy_own(copy, &result))
		thread_spans_borrow((struct tag_set *)copy);
}

int ringprof_tags_restore(const struct ringprof_saved_tags *saved)
{
	uint64_t size = saved ? saved->opaque[0] : 0;
	int result = 0;
	struct thread_tags *tags = own_tags(&result);

	if (!tags)
		return result;
	if (size > RINGPROF_TAGS_MAX_BYTES)
		return last_error_set_fixed(-EINVAL, "these tags were neither saved nor zeroed");

	if (self_thread->spans.unsaved_since_ns)
		thread_spans_end_unsaved(self_thread);

	struct tag_set *draft = thread_tags_draft(tags);
	draft->size = size;
	if (saved)
		tag_copy(draft->bytes, (const uint8_t *)&saved->opaque[1], size);
	thread_tags_commit(tags);
	thread_spans_note_restored(self_thread);
	return 0;
}

static int apply_to_process(void *change)
{
	return process_tags_apply(change);
}

static int change_process(const char *key, const char *value)
{
	struct tag_change change;

	if (!launch_once() || !process_is_ours())
		return 0;

	int result = value ? tag_change_from_text(&change, key, value) : no_value();
	return result ? result : lock_run(apply_to_process, &change);
}

int ringprof_process_tag_set(const char *key, const char *value)
{
	return change_process(key, value);
}

/* An empty value, not a removal: it must also hide a tag that was given at the start. */
int ringprof_process_tag_unset(const char *key)
{
	return change_process(key, "");
}
