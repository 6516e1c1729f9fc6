#include "collector/bindings/ruby/thread_names.h"
#include "collector/base/kernel.h"
#include "collector/bindings/ruby/vm.h"

#include <ruby/encoding.h>
#include <ruby/ractor.h>

/* Ruby's own Thread#name=, unbound. 0 until we have replaced it. */
static VALUE own_name_setter;

static VALUE report_name(VALUE thread)
{
	VALUE name = rb_funcall(thread, rb_intern("name"), 0);
	/* After a fork, older versions keep the id that the thread had before. */
	VALUE tid = thread == rb_thread_current()
			    ? UINT2NUM(kernel_tid())
			    : rb_funcall(thread, rb_intern("native_thread_id"), 0);

	if (NIL_P(tid)) /* it has ended, or will report its name as it begins */
		return Qnil;
	name = rb_str_export_to_enc(rb_obj_as_string(name), rb_utf8_encoding());
	collector->name_thread(NUM2UINT(tid), StringValueCStr(name));
	RB_GC_GUARD(name);
	return Qnil;
}

static VALUE ignore_error(VALUE unused, VALUE error)
{
	(void)unused, (void)error;
	return Qnil;
}

/* Ignores errors, since a subclass of Thread may have redefined or removed the methods that we
 * call. */
static void try_to_report_name(VALUE thread)
{
	if (collector->wants_thread_names())
		rb_rescue(report_name, thread, ignore_error, Qnil);
}

static VALUE set_name(VALUE thread, VALUE name)
{
	VALUE result = rb_funcall(own_name_setter, rb_intern("bind_call"), 2, thread, name);

	/* Main Ractor only: other Ractors' threads may share native threads, and we get no event
	 * when they begin. */
	if (rb_funcall(rb_cRactor, rb_intern("current"), 0) ==
	    rb_funcall(rb_cRactor, rb_intern("main"), 0))
		try_to_report_name(thread);
	return result;
}

/* Redefines the method. A prepended module would show among Thread's ancestors. */
static void wrap_name_setter(void)
{
	VALUE setter =
		rb_funcall(rb_cThread, rb_intern("instance_method"), 1, ID2SYM(rb_intern("name=")));

	/* If the program has prepended a module with this method, it would call ours and ours would
	 * call it, for ever. */
	if (rb_funcall(setter, rb_intern("owner"), 0) != rb_cThread)
		return;
	rb_gc_register_address(&own_name_setter);
	own_name_setter = setter;
	rb_remove_method(rb_cThread, "name=");
	rb_ext_ractor_safe(true);
	rb_define_method(rb_cThread, "name=", set_name, 1);
	rb_ext_ractor_safe(false);
}

/* With M:N threads, several Ruby threads share a native one, and would get each other's names. */
static bool shares_native_threads(void)
{
	const char *setting = getenv("RUBY_MN_THREADS");

	return setting && strtol(setting, NULL, 10) > 0 && VM_VERSION >= 303;
}

void thread_names_follow(void)
{
	if (!collector || !collector->wants_thread_names() || shares_native_threads())
		return;
	if (!own_name_setter)
		wrap_name_setter();
	if (!own_name_setter) /* a name that we can't keep up to date is worse than a short one */
		return;

	VALUE threads = rb_funcall(rb_cThread, rb_intern("list"), 0);
	for (long i = 0; i < RARRAY_LEN(threads); i++)
		try_to_report_name(rb_ary_entry(threads, i));
}

/* Reports even a thread without a name, since Ruby reuses native threads and the old name would
 * remain. */
void thread_names_begin_thread(void)
{
	if (own_name_setter)
		try_to_report_name(rb_thread_current());
}
