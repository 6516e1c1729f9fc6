#include "collector/bindings/ruby/fiber_tags.h"
#include "collector/tags/tag_set.h"

#include <pthread.h>
#include <ruby/encoding.h>
#include <stdatomic.h>

#define BUCKET_BITS 11
#define MAX_ENCLOSING_SPANS 7

/* tag_set.h stores its error messages here. The collector's variable of this name is not exported,
 * so we define our own. */
_Thread_local const char *last_error_text;

/* The tags of one running Tags#apply, including those of the enclosing calls; or the tags of one
 * SpanTags. */
struct scope {
	struct scope *_Atomic next; /* in a bucket, inner scopes come first */
	struct scope *next_retired;
	const struct vm_fiber *fiber;
	/* An abandoned fiber never leaves its scopes, and a new fiber may get its address. So a
	 * scope counts only while the frame of its `apply` call is on the fiber's stack. A span's
	 * scope has no frame: its owner keeps the fiber alive instead. */
	const struct vm_frame *frame;
	VALUE self;
	size_t size;
	uint8_t bytes[];
};

static struct scope *_Atomic buckets[1U << BUCKET_BITS];
/* How many threads are reading scopes. An unlinked scope waits in `retired`, and is freed only when
 * this is 0. Sequentially consistent. */
static _Atomic uint32_t readers;
static struct scope *retired;
/* Serializes writers, since Ractors run in parallel. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct scope *_Atomic *bucket_of(const struct vm_fiber *fiber)
{
	return &buckets[(uintptr_t)fiber * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

static bool is_running(const struct scope *scope, bool is_own_thread)
{
	struct vm_fiber fiber;
	VALUE self;

	if (is_own_thread)
		return vm_frame_is_on_stack(scope->fiber, scope->frame) &&
		       scope->frame->self == scope->self;
	return collector->copy(&fiber, (uintptr_t)scope->fiber, sizeof fiber) &&
	       vm_frame_is_on_stack(&fiber, scope->frame) &&
	       collector->copy(&self, (uintptr_t)&scope->frame->self, sizeof self) &&
	       self == scope->self;
}

static bool is_wanted(const struct scope *scope, bool wants_span, bool is_own_thread)
{
	return wants_span ? !scope->frame : scope->frame && is_running(scope, is_own_thread);
}

/* Writes `first` to `out`, followed by the tags of the fiber's innermost block, or of its span. If
 * a key appears twice, the later value counts. Returns false, and leaves `out` alone, if the fiber
 * has no such tags. */
static bool join(struct tag_set *out, const struct tag_set *first, const struct vm_fiber *fiber,
		 bool wants_span, bool is_own_thread)
{
	if (!*bucket_of(fiber))
		return false;
	readers++;

	const struct scope *scope = *bucket_of(fiber);
	while (scope && !(scope->fiber == fiber && is_wanted(scope, wants_span, is_own_thread)))
		scope = scope->next;
	if (scope) {
		size_t kept =
			first && first->size + scope->size <= sizeof out->bytes ? first->size : 0;

		if (kept)
			memmove(out->bytes, first->bytes, kept);
		memcpy(out->bytes + kept, scope->bytes, scope->size);
		out->size = kept + scope->size;
	}
	readers--;
	return scope != NULL;
}

void fiber_tags_add(struct interpreter_sample *sample, const struct vm_fiber *fiber)
{
	struct tag_set *joined = (struct tag_set *)sample->scratch_tags;

	if (join(joined, (const struct tag_set *)sample->tags, fiber, true, sample->is_own_thread))
		sample->tags = sample->scratch_tags;
	if (join(joined, (const struct tag_set *)sample->tags, fiber, false, sample->is_own_thread))
		sample->tags = sample->scratch_tags;
}

static void link_scope(struct scope *scope)
{
	pthread_mutex_lock(&lock);
	atomic_init(&scope->next, *bucket_of(scope->fiber));
	*bucket_of(scope->fiber) = scope;
	pthread_mutex_unlock(&lock);
}

static void retire_scope(void *argument)
{
	struct scope *scope = argument;
	struct scope *_Atomic *link = bucket_of(scope->fiber);

	pthread_mutex_lock(&lock);
	while (*link != scope)
		link = &(*link)->next;
	*link = scope->next;
	scope->next_retired = retired;
	retired = scope;
	while (retired && !readers) {
		scope = retired;
		retired = scope->next_retired;
		free(scope);
	}
	pthread_mutex_unlock(&lock);
}

void fiber_tags_after_fork(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	readers = 0;
	retired = NULL;
}

static const rb_data_type_t tags_type = {
	.wrap_struct_name = "ringprof/tags",
	.function = {.dfree = retire_scope},
	.flags = RUBY_TYPED_FREE_IMMEDIATELY | RUBY_TYPED_WB_PROTECTED,
};

struct builder {
	struct tag_set sets[2];
	size_t current;
	const char *refusal;
	bool has_new_name; /* a tag that names spans has been set */
};

/* Writes the object's text to `out` as NUL-terminated UTF-8. Text longer than `limit` is cut to
 * limit + 1 bytes, so that the caller still sees that it is too long. */
static const char *text_of(VALUE object, char *out, size_t limit)
{
	VALUE text = SYMBOL_P(object) ? rb_sym2str(object) : rb_obj_as_string(object);

	if (rb_enc_get_index(text) != rb_utf8_encindex() &&
	    rb_enc_get_index(text) != rb_ascii8bit_encindex())
		text = rb_str_export_to_enc(text, rb_utf8_encoding());

	size_t size = (size_t)RSTRING_LEN(text) > limit ? limit + 1 : (size_t)RSTRING_LEN(text);
	memcpy(out, RSTRING_PTR(text), size);
	out[size] = '\0';
	RB_GC_GUARD(text);
	return out;
}

static int add_pair(VALUE key, VALUE value, VALUE argument)
{
	struct builder *builder = (struct builder *)argument;
	char key_text[TAG_MAX_KEY_BYTES + 2];
	char value_text[TAG_MAX_VALUE_BYTES + 2];
	struct tag_change change;

	text_of(key, key_text, TAG_MAX_KEY_BYTES);
	text_of(value, value_text, TAG_MAX_VALUE_BYTES);
	if (tag_change_from_text(&change, key_text, value_text) < 0) {
		builder->refusal = last_error_text;
		return ST_CONTINUE;
	}
	if (tag_set_apply(&builder->sets[!builder->current], &builder->sets[builder->current],
			  &change) < 0) {
		builder->refusal = last_error_text;
		change.value = NULL; /* remove the key: its outer value would be wrong here */
		tag_set_apply(&builder->sets[!builder->current], &builder->sets[builder->current],
			      &change);
	}
	builder->current = !builder->current;
	builder->has_new_name |= span_name_rank(key_text, change.header.key_bytes) > 0;
	return ST_CONTINUE;
}

static void tags_builder_init(struct builder *builder)
{
	builder->sets[0].size = 0;
	builder->current = 0;
	builder->refusal = NULL;
	builder->has_new_name = false;
}

/* The bytes of a String of this size, or NULL for anything else. */
static const void *sized_bytes(VALUE string, size_t size)
{
	return RB_TYPE_P(string, T_STRING) && (size_t)RSTRING_LEN(string) == size
		       ? RSTRING_PTR(string)
		       : NULL;
}

static void add_span(struct builder *builder, const void *ref)
{
	struct tag_change change = {.header = SPAN_REF_TAG_HEADER, .key = ref, .value = ref};

	if (tag_set_apply(&builder->sets[!builder->current], &builder->sets[builder->current],
			  &change) == 0)
		builder->current = !builder->current;
}

/* A span's labels take the place of the fiber's earlier spans', but its samples count for those
 * too. The outermost are the ones that users look for. */
static void add_enclosing_spans(struct builder *builder, const struct vm_fiber *fiber)
{
	struct tag_set enclosing;
	struct tag_view tag;
	size_t count = 0;

	if (!join(&enclosing, NULL, fiber, true, true))
		return;
	for (size_t offset = 0; tag_next(enclosing.bytes, enclosing.size, &offset, &tag);)
		if (tag.header.kind == TAG_SPAN_REF && count++ < MAX_ENCLOSING_SPANS)
			add_span(builder, tag.key);
}

/* Lets the fiber's innermost span take its name from a block that is about to run. */
static void offer_name(struct builder *builder, const struct vm_fiber *fiber)
{
	struct tag_set *joined = &builder->sets[!builder->current];
	const struct tag_set *own = &builder->sets[builder->current];

	if (!join(joined, NULL, fiber, true, true))
		joined->size = 0;
	if (joined->size + own->size > sizeof joined->bytes)
		return;
	memcpy(joined->bytes + joined->size, own->bytes, own->size);
	collector->span_rename(joined->bytes, joined->size + own->size);
}

/* Not inlined, so that its 6 KiB of stack are released before the block runs. `frame` is NULL for a
 * span. Returns NULL when out of memory. */
static __attribute__((noinline)) struct scope *scope_new(VALUE self, VALUE tags, VALUE ref,
							 const struct vm_fiber *fiber,
							 const struct vm_frame *frame)
{
	struct builder builder;

	tags_builder_init(&builder);
	if (frame)
		join(&builder.sets[0], NULL, fiber, false, true);
	rb_hash_foreach(tags, add_pair, (VALUE)&builder);
	if (builder.refusal)
		rb_funcall(self, rb_intern("refused"), 1, rb_str_new_cstr(builder.refusal));
	if (!frame)
		add_enclosing_spans(&builder, fiber);
	if (sized_bytes(ref, sizeof(struct span_ref)))
		add_span(&builder, RSTRING_PTR(ref));
	else if (builder.has_new_name && frame && collector)
		offer_name(&builder, fiber);

	const struct tag_set *set = &builder.sets[builder.current];
	struct scope *scope = malloc(sizeof *scope + set->size);
	if (!scope)
		return NULL;
	*scope = (struct scope){.fiber = fiber, .frame = frame, .self = self, .size = set->size};
	memcpy(scope->bytes, set->bytes, set->size);
	return scope;
}

static VALUE run_block(VALUE unused)
{
	(void)unused;
	return rb_yield_values(0);
}

static VALUE leave_scope(VALUE self)
{
	struct scope *scope = RTYPEDDATA_DATA(self);

	RTYPEDDATA_DATA(self) = NULL;
	if (scope)
		retire_scope(scope);
	return Qnil;
}

/* Takes the tags, and perhaps the ref of a span that the block is part of. */
static VALUE tags_apply(int count, VALUE *arguments, VALUE self)
{
	const struct vm_fiber *fiber = vm_own_fiber();
	VALUE ref = rb_check_arity(count, 1, 2) == 2 ? arguments[1] : Qnil;
	VALUE tags = arguments[0];

	Check_Type(tags, T_HASH);
	rb_need_block();
	if (RTYPEDDATA_DATA(self))
		rb_raise(rb_eRuntimeError, "these tags are in use");

	struct scope *scope = fiber ? scope_new(self, tags, ref, fiber, fiber->top) : NULL;
	RTYPEDDATA_DATA(self) = scope;
	if (scope)
		link_scope(scope);
	return rb_ensure(run_block, Qnil, leave_scope, self);
}

VALUE fiber_tags_to_hash(const struct ringprof_saved_tags *tags)
{
	const struct tag_set *set = (const struct tag_set *)tags;
	VALUE hash = rb_hash_new();
	struct tag_view tag;
	size_t offset = 0;

	while (tag_next(set->bytes, set->size, &offset, &tag))
		if (tag.header.value_bytes)
			rb_hash_aset(
				hash, rb_utf8_str_new((const char *)tag.key, tag.header.key_bytes),
				rb_utf8_str_new((const char *)tag.value, tag.header.value_bytes));
	return hash;
}

static VALUE tags_current(VALUE unused)
{
	const struct vm_fiber *fiber = vm_own_fiber();
	struct tag_set set;

	(void)unused;
	if (!fiber || !join(&set, NULL, fiber, false, true))
		return rb_hash_new();
	return fiber_tags_to_hash((const struct ringprof_saved_tags *)&set);
}

/* Tags the current fiber until `detach`, which any thread may call. This overrides the fiber's
 * earlier spans. The caller must keep the Fiber alive meanwhile, or another could get its
 * address. */
static VALUE span_attach(int count, VALUE *arguments, VALUE self)
{
	const struct vm_fiber *fiber = vm_own_fiber();
	VALUE ref = rb_check_arity(count, 1, 2) == 2 ? arguments[1] : Qnil;
	VALUE tags = arguments[0];

	Check_Type(tags, T_HASH);
	leave_scope(self);

	struct scope *scope = fiber ? scope_new(self, tags, ref, fiber, NULL) : NULL;
	RTYPEDDATA_DATA(self) = scope;
	if (scope)
		link_scope(scope);
	return self;
}

/* Returns the new span's ref, or nil while nothing is being profiled. */
static VALUE tags_begin_span(VALUE unused, VALUE tags, VALUE ids)
{
	const struct vm_fiber *fiber = vm_own_fiber();
	struct builder builder;

	(void)unused;
	Check_Type(tags, T_HASH);
	if (!fiber || !collector || !collector->profiles())
		return Qnil;
	tags_builder_init(&builder);
	join(&builder.sets[0], NULL, fiber, true, true);
	join(&builder.sets[0], &builder.sets[0], fiber, false, true);
	rb_hash_foreach(tags, add_pair, (VALUE)&builder);

	const struct tag_set *set = &builder.sets[builder.current];
	struct span_ref ref =
		collector->span_begin(sized_bytes(ids, SPAN_IDS_BYTES), set->bytes, set->size);
	return ref.start_ns ? rb_str_new((const char *)&ref, sizeof ref) : Qnil;
}

/* The fiber's tags are left out: a span may end in a fiber that works for another. */
static VALUE tags_end_span(VALUE unused, VALUE tags, VALUE ids, VALUE ref_bytes)
{
	struct builder builder;
	struct span_ref ref;

	(void)unused;
	Check_Type(tags, T_HASH);
	if (!collector || !sized_bytes(ref_bytes, sizeof ref))
		return Qnil;
	memcpy(&ref, RSTRING_PTR(ref_bytes), sizeof ref);
	tags_builder_init(&builder);
	rb_hash_foreach(tags, add_pair, (VALUE)&builder);

	const struct tag_set *set = &builder.sets[builder.current];
	collector->span_end(ref, sized_bytes(ids, SPAN_IDS_BYTES), set->bytes, set->size);
	return Qnil;
}

static VALUE tags_in_request(VALUE unused)
{
	const struct vm_fiber *fiber = vm_own_fiber();
	struct tag_set set;
	struct tag_view tag;

	(void)unused;
	if (!fiber || !join(&set, NULL, fiber, false, true))
		return Qfalse;
	for (size_t offset = 0; tag_next(set.bytes, set.size, &offset, &tag);)
		if (tag.header.kind == TAG_SPAN_REF)
			return Qtrue;
	return Qfalse;
}

static VALUE tags_allocate(VALUE class)
{
	return TypedData_Wrap_Struct(class, &tags_type, NULL);
}

void fiber_tags_define(VALUE module)
{
	VALUE class = rb_define_class_under(module, "Tags", rb_cObject);

	rb_define_alloc_func(class, tags_allocate);
	rb_define_method(class, "apply", tags_apply, -1);
	rb_define_singleton_method(class, "current", tags_current, 0);
	rb_define_singleton_method(class, "begin_span", tags_begin_span, 2);
	rb_define_singleton_method(class, "end_span", tags_end_span, 3);
	rb_define_singleton_method(class, "in_request?", tags_in_request, 0);

	VALUE span_class = rb_define_class_under(module, "SpanTags", class);
	rb_define_method(span_class, "attach", span_attach, -1);
	rb_define_method(span_class, "detach", leave_scope, 0);
}
