/* The module Ringprof::Native, through which lib/ringprof.rb and ringprof_boot.rb call the
 * collector. */
#include "collector/base/kernel.h"
#include "collector/bindings/ruby/fiber_tags.h"
#include "collector/bindings/ruby/frames.h"
#include "collector/bindings/ruby/gc_watch.h"
#include "collector/bindings/ruby/thread_names.h"

#include <pthread.h>
#include <ruby/thread.h>

/* Weak, because the collector in the process may come from an older `ringprof run` that lacks
 * it. */
#pragma weak ringprof_private_notice

static bool has_layout;

struct call {
	int (*simple)(void);
	struct ringprof_options options;
	bool was_made;
	int result;
};

static void *make_call(void *argument)
{
	struct call *call = argument;

	call->result = call->simple ? call->simple() : ringprof_start(&call->options);
	call->was_made = true;
	return NULL;
}

/* Returns nil on success, and otherwise the error message. */
static VALUE error_or_nil(int result)
{
	return result < 0 ? rb_utf8_str_new_cstr(ringprof_last_error()) : Qnil;
}

/* These calls wait for the exporter, so we release the GVL to let other threads run. The error
 * message is local to the native thread, so Ruby must not get a chance to switch threads before we
 * read it. */
static VALUE call_without_gvl(struct call call)
{
	rb_nogvl(make_call, &call, NULL, NULL, RB_NOGVL_INTR_FAIL);
	if (!call.was_made)
		make_call(&call);
	return error_or_nil(call.result);
}

/* Takes "name=value" strings, each ended by a NUL, in one frozen string. */
static VALUE native_start(VALUE module, VALUE packed)
{
	VALUE buffer;
	size_t size = (size_t)RSTRING_LEN(StringValue(packed));
	const char **settings = rb_alloc_tmp_buffer2(&buffer, (long)size + 1, sizeof(char *) + 1);
	char *text = (char *)(settings + size + 1);
	size_t count = 0;

	(void)module;
	memcpy(text, RSTRING_PTR(packed), size);
	text[size] = '\0';
	for (size_t at = 0; at < size; at += strlen(text + at) + 1)
		settings[count++] = text + at;
	settings[count] = NULL;

	VALUE result = call_without_gvl((struct call){
		.options = {.size = sizeof(struct ringprof_options), .settings = settings}});
	rb_free_tmp_buffer(&buffer);
	thread_names_follow();
	return result;
}

static VALUE native_stop(VALUE module)
{
	(void)module;
	return call_without_gvl((struct call){.simple = ringprof_stop});
}

static VALUE native_flush(VALUE module)
{
	(void)module;
	return call_without_gvl((struct call){.simple = ringprof_flush});
}

static VALUE native_is_running(VALUE module)
{
	(void)module;
	return ringprof_unwinder() ? Qtrue : Qfalse;
}

static VALUE native_attach(VALUE module)
{
	const char *reason =
		has_layout ? frames_attach() : "ringprof " RINGPROF_VERSION " can't read this Ruby";

	(void)module;
	thread_names_follow();
	return reason ? rb_utf8_str_new_cstr(reason) : Qnil;
}

static VALUE native_session(VALUE module)
{
	const char *folder = collector ? collector->ring_folder() : NULL;

	(void)module;
	return folder ? rb_filesystem_str_new_cstr(folder) : Qnil;
}

static VALUE native_start_tags(VALUE module)
{
	struct ringprof_saved_tags tags = {0};

	(void)module;
	if (collector)
		collector->copy_start_tags(&tags);
	return fiber_tags_to_hash(&tags);
}

static VALUE native_notice(VALUE module, VALUE text)
{
	(void)module;
	if (ringprof_private_notice)
		ringprof_private_notice(StringValueCStr(text));
	return Qnil;
}

static VALUE native_set_thread_tag(VALUE module, VALUE key, VALUE value)
{
	(void)module;
	return error_or_nil(
		NIL_P(value) ? ringprof_tag_unset(StringValueCStr(key))
			     : ringprof_tag_set(StringValueCStr(key), StringValueCStr(value)));
}

static VALUE native_set_process_tag(VALUE module, VALUE key, VALUE value)
{
	(void)module;
	return error_or_nil(ringprof_process_tag_set(StringValueCStr(key), StringValueCStr(value)));
}

/* Exposes vm_lookups_lock() to the tests. If it were wrong, a signal handler would sooner or later
 * wait for a lock, but too rarely for a test to catch. */
static VALUE native_lookups_lock(VALUE module)
{
	uint64_t mask = kernel_change_mask(SIG_BLOCK, ALL_SIGNALS);
	bool locks = !has_layout || vm_lookups_lock();

	(void)module;
	kernel_change_mask(SIG_SETMASK, mask);
	return locks ? Qtrue : Qfalse;
}

static void after_fork_in_child(void)
{
	gc_watch_after_fork();
	fiber_tags_after_fork();
	frames_after_fork();
}

RINGPROF_API void EXTENSION_INIT(void);
void EXTENSION_INIT(void)
{
	VALUE native = rb_define_module_under(rb_define_module("Ringprof"), "Native");

	has_layout = vm_find_layout();
	pthread_atfork(NULL, NULL, after_fork_in_child);
	rb_define_const(native, "VERSION", rb_obj_freeze(rb_str_new_cstr(RINGPROF_VERSION)));
	rb_define_singleton_method(native, "start", native_start, 1);
	rb_define_singleton_method(native, "stop", native_stop, 0);
	rb_define_singleton_method(native, "attach", native_attach, 0);
	rb_define_singleton_method(native, "session", native_session, 0);
	rb_define_singleton_method(native, "start_tags", native_start_tags, 0);
	rb_define_singleton_method(native, "lookups_lock?", native_lookups_lock, 0);
	rb_ext_ractor_safe(true);
	rb_define_singleton_method(native, "flush", native_flush, 0);
	rb_define_singleton_method(native, "notice", native_notice, 1);
	rb_define_singleton_method(native, "running?", native_is_running, 0);
	rb_define_singleton_method(native, "set_thread_tag", native_set_thread_tag, 2);
	rb_define_singleton_method(native, "set_process_tag", native_set_process_tag, 2);
	fiber_tags_define(rb_define_module("Ringprof"));
}
