#include "collector/bindings/ruby/names.h"
#include "collector/bindings/ruby/job.h"

#include <stdatomic.h>

#define CACHE_SET_BITS 11
#define CACHE_WAYS 4
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)
#define LATE_NAMES 32
#define LATE_OWNER_BYTES 200
#define IMEMO_KIND_MASK 0x0f
#define IMEMO_METHOD 6
#define IMEMO_ISEQ 7

/* Threads write these without a lock. `check` is made of the key and the value, so halves of two
 * entries match no key. */
struct cache {
	struct {
		_Atomic uint64_t check;
		_Atomic uint64_t value;
	} sets[1U << CACHE_SET_BITS][CACHE_WAYS];
} __attribute__((aligned(64)));

/* The layout of a method entry. An iseq has the same size. */
struct object {
	VALUE flags;
	VALUE defined_class;
	const void *definition;
	ID called_id;
	VALUE owner;
};

struct name_builder {
	struct name_text text;
	char function[NAME_MAX_FUNCTION_BYTES];
	char file[NAME_MAX_FILE_BYTES];
};

/* The name of a C method that can't be looked up until the next safe point, because Ruby's look-ups
 * take a lock (see vm_lookups_lock()). */
struct late_name {
	_Atomic enum slot_state state;
	uint32_t id;
	ID method;
	size_t owner_bytes;
	char owner[LATE_OWNER_BYTES];
};

/* by_address maps an object to an id and its epoch. by_text maps a hash of the name to an id, so
 * that an id survives garbage collections, and code that is evaluated again and again gets only
 * one. */
static struct cache by_address;
static struct cache by_text;
static struct late_name late_names[LATE_NAMES];
static struct job late_job;
static bool has_boxes;
static ID attached_id;

static size_t set_of(uint64_t key)
{
	return key * GOLDEN_RATIO >> (64 - CACHE_SET_BITS);
}

/* Returns the way that holds `key`, or CACHE_WAYS. */
static size_t cache_find(const struct cache *cache, uint64_t key, uint64_t *value)
{
	size_t set = set_of(key);
	size_t way = 0;

	for (; way < CACHE_WAYS; way++) {
		*value = atomic_load_explicit(&cache->sets[set][way].value, memory_order_relaxed);
		if (atomic_load_explicit(&cache->sets[set][way].check, memory_order_relaxed) ==
		    (key ^ *value * GOLDEN_RATIO))
			return way;
	}
	*value = 0;
	return way;
}

static void cache_put(struct cache *cache, uint64_t key, uint64_t value)
{
	static _Atomic uint32_t evictions;
	uint64_t unused;
	size_t set = set_of(key);
	size_t way = cache_find(cache, key, &unused);

	for (size_t empty = 0; way == CACHE_WAYS && empty < CACHE_WAYS; empty++)
		if (!atomic_load_explicit(&cache->sets[set][empty].check, memory_order_relaxed))
			way = empty;
	if (way == CACHE_WAYS)
		way = atomic_fetch_add_explicit(&evictions, 1, memory_order_relaxed) *
			      GOLDEN_RATIO >>
		      62;
	atomic_store_explicit(&cache->sets[set][way].value, value, memory_order_relaxed);
	atomic_store_explicit(&cache->sets[set][way].check, key ^ value * GOLDEN_RATIO,
			      memory_order_relaxed);
}

static uint64_t hash_bytes(uint64_t hash, const char *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ (uint8_t)bytes[i]) * UINT64_C(0x100000001b3);
	return (hash ^ size) * GOLDEN_RATIO;
}

static uint64_t hash_text(const struct name_text *text, ID method)
{
	uint64_t seed = ((uint64_t)method << 32 | text->first_line) * GOLDEN_RATIO + 1;

	return hash_bytes(hash_bytes(seed, text->function, text->function_bytes), text->file,
			  text->file_bytes);
}

/* 0 when the ring does not have it. */
static uint32_t known_id(uint64_t hash)
{
	uint64_t id;

	cache_find(&by_text, hash, &id);
	return collector->name_is_current((uint32_t)id) ? (uint32_t)id : 0;
}

static uint32_t define(uint64_t hash, const struct name_text *text)
{
	uint32_t id = collector->name_reserve();

	collector->name_define(id, text);
	cache_put(&by_text, hash, id);
	return id;
}

static void builder_init(struct name_builder *builder)
{
	builder->text = (struct name_text){.function = builder->function, .file = builder->file};
}

static void append_bytes(struct name_builder *builder, const char *bytes, size_t size)
{
	size_t room = sizeof builder->function - builder->text.function_bytes;

	size = size < room ? size : room;
	memcpy(builder->function + builder->text.function_bytes, bytes, size);
	builder->text.function_bytes += size;
}

/* 0 for anything but a string. */
static size_t bytes_of(VALUE string, const char **bytes)
{
	long size = 0;

	*bytes = "";
	if (RB_TYPE_P(string, T_STRING))
		RSTRING_GETMEM(string, *bytes, size);
	return size < 0 ? 0 : (size_t)size;
}

static bool append(struct name_builder *builder, VALUE string)
{
	const char *bytes;
	size_t size = bytes_of(string, &bytes);

	append_bytes(builder, bytes, size);
	return size > 0;
}

/* If the path is too long we keep its end, which is the more useful part. */
static void set_file(struct name_builder *builder, VALUE path)
{
	const char *bytes;
	size_t size = bytes_of(path, &bytes);

	builder->text.file_bytes = size < sizeof builder->file ? size : sizeof builder->file;
	memcpy(builder->file, bytes + size - builder->text.file_bytes, builder->text.file_bytes);
}

static bool is_singleton(VALUE module)
{
	return RB_TYPE_P(module, T_CLASS) && RB_FL_TEST_RAW(module, RUBY_FL_SINGLETON);
}

/* Appends "Shop::Cart#" or "Shop::Cart.". Appends nothing for an anonymous class, like Ruby's own
 * backtraces. */
static void append_owner(struct name_builder *builder, VALUE module)
{
	if (RB_TYPE_P(module, T_ICLASS))
		module = RBASIC_CLASS(module);

	bool is_class_method = is_singleton(module);
	if (is_class_method)
#if VM_VERSION >= 303
		module = rb_class_attached_object(module);
#else
		module = rb_attr_get(module, attached_id);
#endif
	if ((RB_TYPE_P(module, T_CLASS) || RB_TYPE_P(module, T_MODULE)) &&
	    append(builder, rb_mod_name(module)))
		append_bytes(builder, is_class_method ? "." : "#", 1);
}

static void define_late_names(void *unused)
{
	(void)unused;
	for (struct late_name *late = late_names; late < late_names + LATE_NAMES; late++) {
		struct name_builder builder;

		if (!slot_claim(&late->state, SLOT_READY))
			continue;
		builder_init(&builder);
		append_bytes(&builder, late->owner, late->owner_bytes);
		append(&builder, rb_id2str(late->method));
		collector->name_define(late->id, &builder.text);
		late->state = SLOT_FREE;
	}
}

static uint32_t define_later(uint64_t hash, const struct name_text *owner, ID method)
{
	for (struct late_name *late = late_names; late < late_names + LATE_NAMES; late++) {
		if (!slot_claim(&late->state, SLOT_FREE))
			continue;

		uint32_t id = collector->name_reserve();
		late->id = id;
		late->method = method;
		late->owner_bytes =
			owner->function_bytes <= sizeof late->owner ? owner->function_bytes : 0;
		memcpy(late->owner, owner->function, late->owner_bytes);
		late->state = SLOT_READY;
		cache_put(&by_text, hash, id);
		job_request(&late_job);
		return id;
	}
	job_request(&late_job);
	return 0;
}

/* `object` is our own copy, known to be of a kind that Ruby's accessors don't abort on. */
static __attribute__((noinline)) uint32_t read_name(const struct object *object, bool is_method,
						    bool may_look_up)
{
	VALUE label = rb_profile_frame_label((VALUE)object);
	ID c_method = is_method && NIL_P(label) ? object->called_id : 0;
	struct name_builder builder;

	builder_init(&builder);
	/* Before 3.3, reading a class's name needs a table look-up. With Ruby::Box, a class has a
	 * name for each box, so we leave it out. */
	if (is_method && !has_boxes && (may_look_up || VM_VERSION >= 303))
		append_owner(&builder, object->defined_class);
	if (!c_method) {
		VALUE first_line = rb_profile_frame_first_lineno((VALUE)object);
		VALUE path = rb_profile_frame_absolute_path((VALUE)object);

		append(&builder, label);
		set_file(&builder, RTEST(path) ? path : rb_profile_frame_path((VALUE)object));
		if (FIXNUM_P(first_line) && FIX2LONG(first_line) > 0)
			builder.text.first_line = (uint32_t)FIX2LONG(first_line);
	}

	uint64_t hash = hash_text(&builder.text, c_method);
	uint32_t id = known_id(hash);
	if (id)
		return id;
	if (c_method && !may_look_up)
		return define_later(hash, &builder.text, c_method);
	if (c_method)
		append(&builder, rb_id2str(c_method));
	return define(hash, &builder.text);
}

static VALUE kind_of(VALUE flags)
{
	return (flags & RUBY_T_MASK) == RUBY_T_IMEMO ? flags >> RUBY_FL_USHIFT & IMEMO_KIND_MASK
						     : 0;
}

bool names_is_iseq(VALUE frame)
{
	return !RB_SPECIAL_CONST_P(frame) && kind_of(RBASIC(frame)->flags) == IMEMO_ISEQ;
}

bool names_find(VALUE frame, const struct naming_context *naming, uint32_t *id)
{
	uint64_t cached;

	cache_find(&by_address, frame, &cached);
	uint32_t epoch = (uint32_t)(cached >> 32);
	*id = (uint32_t)cached;
	if ((epoch == naming->epochs.old || epoch == naming->epochs.young) &&
	    collector->name_is_current(*id))
		return true;
	if (RB_SPECIAL_CONST_P(frame))
		return false;

	struct object object = *(const volatile struct object *)frame;
	VALUE kind = kind_of(object.flags);
	if (kind != IMEMO_METHOD && kind != IMEMO_ISEQ)
		return false;
	*id = read_name(&object, kind == IMEMO_METHOD,
			naming->is_at_safe_point || !vm_lookups_lock());

	/* Don't cache the address during a collection, which may still move the object within this
	 * epoch. */
	bool is_old = (object.flags & RUBY_FL_PROMOTED) == RUBY_FL_PROMOTED;
	epoch = is_old ? naming->epochs.old : naming->epochs.young;
	if (!naming->is_gc_running)
		cache_put(&by_address, frame, (uint64_t)epoch << 32 | *id);
	return true;
}

void names_prefetch(VALUE frame)
{
	__builtin_prefetch(by_address.sets[set_of(frame)]);
}

uint64_t names_marker(const char *text)
{
	struct name_text name = {.function = text, .function_bytes = strlen(text), .file = ""};
	uint64_t hash = hash_text(&name, 0);
	uint32_t id = known_id(hash);

	return name_frame(id ? id : define(hash, &name), 0);
}

void names_start(void)
{
	const char *box = getenv("RUBY_BOX");

	has_boxes = box && strcmp(box, "1") == 0 && VM_VERSION >= 400;
	attached_id = rb_intern("__attached__");
	job_prepare(&late_job, define_late_names);
}
