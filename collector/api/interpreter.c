/* Implements the services that interpreter.h gives to a language binding. */
#include "collector/interpreter.h"
#include "collector/base/kernel.h"
#include "collector/base/lock.h"
#include "collector/base/process.h"
#include "collector/control/launch.h"
#include "collector/control/notice.h"
#include "collector/control/sibling.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/registry.h"
#include "collector/sampling/self.h"
#include "collector/sampling/stack.h"
#include "collector/spans/span.h"
#include "collector/tags/assigned_tags.h"
#include "collector/unwind/module_table.h"
#include "collector/unwind/rule.h"
#include "collector/unwind/walk.h"

/* The most frames between a call into a binding and the interpreter's function that made the
 * call. */
#define MEASURED_DEPTH 64

static uint32_t name_reserve(void)
{
	return recording_is_open() ? names_reserve(&recording.names) : 0;
}

static void name_define(uint32_t id, const struct name_text *text)
{
	if (!recording_enter())
		return;
	names_define(&recording.names, &recording.writer, id, text);
	recording_leave();
}

static bool name_is_current(uint32_t id)
{
	return names_is_current(&recording.names, id);
}

static void write_deferred(const struct interpreter_sample *sample)
{
	static _Atomic uint32_t next_rotation;
	uint32_t rotation = atomic_fetch_add_explicit(&next_rotation, 1, memory_order_relaxed);
	uint8_t tags[STACK_MAX_TAG_BYTES];

	if (!recording_enter())
		return;

	int tag_bytes = stack_join_tags(sample->tid, (const struct tag_set *)sample->tags, tags);
	struct writer_record record = {
		.type = RECORD_CPU,
		.flags = sample->flags,
		.frame_count = (uint16_t)sample->count,
		.tag_bytes = (uint16_t)tag_bytes,
		.tid = sample->tid,
		.time_ns = kernel_wall_time_ns(),
		.weight = sample->weight,
		.frames = sample->frames,
		.tags = tags,
	};
	span_slots_add_sample(recording_span_slots(), tags, tag_bytes > 0 ? (size_t)tag_bytes : 0,
			      sample->weight);
	if (tag_bytes < 0)
		writer_count_drop(&recording.writer, &record);
	else
		writer_append(&recording.writer, &record, &rotation);
	recording_leave();
}

static void register_thread(void)
{
	struct thread *thread = self_register();

	if (thread && stack_interpreter->frees_signal_stacks)
		thread_impose_signal_stack(thread, NULL);
}

static void set_thread_word(void *word)
{
	struct thread *thread = self_register();

	if (thread)
		thread->interpreter_word = word;
}

static uint32_t profiles(void)
{
	return recording_is_open() ? recording.profiles : 0;
}

static const char *ring_folder(void)
{
	return recording_is_open() ? sibling_folder() : NULL;
}

static const char *module_path(uint32_t module)
{
	const struct module_entry *entry = module_table_entry(module);

	return entry ? (const char *)(entry + 1) : NULL;
}

/* False unless the frame is in the module of `function`, and saves its caller's frame pointer. */
static bool find_rule(const void *function, uint64_t frame, union rule *rule)
{
	struct walk walk = {0};
	const struct mapped_module *module = walk_module_at(&walk, (uintptr_t)function);
	struct registers registers = {.pc = frame - module->frame_shift + 1};
	struct memory_view code;
	struct cfi_row row;

	view_init(&code, module->direct_start, module->direct_end);
	return registers.pc - module->start < module->size &&
	       rule_derive(&code, module->eh_frame_header, &registers, rule, &row) &&
	       rule->kind == RULE_SIMPLE && rule->return_slot != 0 && rule->fp_slot != 0;
}

static bool measure_frame(const void *function, uintptr_t variable,
			  struct interpreter_frame_layout *layout)
{
	uint64_t frames[MEASURED_DEPTH];
	uint64_t sps[MEASURED_DEPTH + 1];
	struct stack_trace trace = {.frames = frames, .sps = sps, .capacity = MEASURED_DEPTH};
	union rule rule;
	uint32_t at = 0;

	if (!recording_is_open())
		return false;
	unwind_stack(UNWINDER_EH_FRAME, &REGISTERS_OF_CALLER(), (struct stack_bounds){0}, &trace);
	while (at + 1 < trace.count && sps[at + 1] <= variable)
		at++;
	if (at + 1 >= trace.count || sps[at] > variable || !find_rule(function, frames[at], &rule))
		return false;

	int32_t caller_sp_off = (int32_t)(sps[at + 1] - variable);
	*layout = (struct interpreter_frame_layout){
		.sp_off = (int32_t)(sps[at] - variable),
		.caller_sp_off = caller_sp_off,
		.return_address_off = caller_sp_off + (int32_t)rule.return_slot * 8,
		.caller_fp_off = caller_sp_off + (int32_t)rule.fp_slot * 8,
	};
	return true;
}

static void unwind_from(struct interpreter_sample *sample, const struct interpreter_caller *caller,
			uint32_t depth)
{
	struct registers registers = {
		.pc = caller->return_address,
		.known = REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_FP),
		.value = {[REGISTER_SP] = caller->sp, [REGISTER_FP] = caller->fp},
	};
	struct stack_trace trace = {.frames = sample->native_frames,
				    .sps = sample->native_sps,
				    .capacity =
					    depth < sample->capacity ? depth : sample->capacity};
	struct stack_bounds bounds = {0};

	if (sample->is_own_thread && caller->is_in_use)
		bounds = (struct stack_bounds){sample->stack_low, sample->stack_high};
	unwind_stack(UNWINDER_EH_FRAME, &registers, bounds, &trace);
	if (!(trace.flags & RECORD_TRUNCATED))
		trace.sps[trace.count] = trace.count ? trace.sps[trace.count - 1] : 0;
	sample->native_count = trace.count;
	sample->flags = trace.flags;
}

static bool wants_thread_names(void)
{
	return recording_is_open() && recording.wants_thread_name;
}

struct thread_naming {
	uint32_t tid;
	struct tag_change tag;
};

/* Before the start, threads that never called us are not known yet. */
static int assign_name(void *argument)
{
	const struct thread_naming *naming = argument;

	if (registry_is_sampling() && !registry_find(naming->tid))
		return 0;
	return assigned_tags_replace(naming->tid, &naming->tag);
}

static void name_thread(uint32_t tid, const char *name)
{
	/* Sized for the most that strnlen may read, or gcc warns. */
	static const char key[TAG_MAX_KEY_BYTES + 1] = "thread_name";
	struct thread_naming naming = {.tid = tid};

	if (!tid || !process_is_ours())
		return;
	tag_change_from_text(&naming.tag, key, *name ? name : NULL);
	/* The exporter reads this kind only from a ring whose settings ask for it. */
	if (!recording_is_open() || recording.wants_thread_name) {
		naming.tag.header.kind = TAG_THREAD_NAME;
		naming.tag.header.key_bytes = 0;
	}
	lock_run(assign_name, &naming);
}

static void copy_start_tags(struct ringprof_saved_tags *tags)
{
	struct tag_set *set = (struct tag_set *)tags;

	set->size = 0;
	if (!recording_enter())
		return;

	const struct segment_identity *identity = &recording.writer.header->identity;
	uint32_t size = identity->tag_bytes;
	set->size = size <= sizeof set->bytes ? size : 0;
	memcpy(set->bytes, identity->tags, set->size);
	recording_leave();
}

/* The span gets the thread's own tags too, as its samples do. */
static struct span_ref begin_span(const uint8_t *ids, const uint8_t *tags, size_t tag_bytes)
{
	struct thread *thread = self_register();
	struct tag_set joined;

	if (!thread)
		return (struct span_ref){0};

	const struct tag_set *own = thread_tags_current(&thread->tags);
	if (own->size == 0 || own->size + tag_bytes > sizeof joined.bytes)
		return span_begin(thread, ids, tags, tag_bytes, SPAN_ALL_NAMES);
	memcpy(joined.bytes, own->bytes, own->size);
	memcpy(joined.bytes + own->size, tags, tag_bytes);
	return span_begin(thread, ids, joined.bytes, own->size + tag_bytes, SPAN_ALL_NAMES);
}

static void end_span(struct span_ref ref, const uint8_t *ids, const uint8_t *tags, size_t tag_bytes)
{
	if (self_register())
		span_end(self_thread, ref, ids, tags, tag_bytes);
}

static void rename_span(const uint8_t *tags, size_t tag_bytes)
{
	if (recording.span_slot_count && self_register())
		span_rename_innermost(self_thread, tags, tag_bytes, 0);
}

static int find_binding(void *unused)
{
	(void)unused;
	stack_find_binding();
	return 0;
}

const struct interpreter_services *ringprof_private_attach(const struct interpreter *interpreter)
{
	static const struct interpreter_services services = {
		.name_reserve = name_reserve,
		.name_define = name_define,
		.name_is_current = name_is_current,
		.copy = view_copy,
		.frame_at = unwind_frame_at,
		.write = write_deferred,
		.register_thread = register_thread,
		.set_thread_word = set_thread_word,
		.profiles = profiles,
		.ring_folder = ring_folder,
		.module_path = module_path,
		.measure_frame = measure_frame,
		.unwind_from = unwind_from,
		.wants_thread_names = wants_thread_names,
		.name_thread = name_thread,
		.copy_start_tags = copy_start_tags,
		.span_begin = begin_span,
		.span_end = end_span,
		.span_rename = rename_span,
	};
	const struct interpreter *earlier = NULL;

	if (interpreter->abi < INTERPRETER_OLDEST_ABI || interpreter->abi > INTERPRETER_ABI) {
		last_error_set_fixed(-EPROTO,
				     "this binding is of another release than the collector in "
				     "the process, which is " RINGPROF_VERSION);
		return NULL;
	}
	if (!launch_once()) {
		last_error_set_fixed(-ECANCELED, "ringprof is turned off");
		return NULL;
	}
	if (!atomic_compare_exchange_strong(&stack_interpreter, &earlier, interpreter) &&
	    earlier != interpreter) {
		last_error_set_fixed(-EBUSY,
				     "another interpreter in this process is being profiled");
		return NULL;
	}
	if (process_is_ours())
		lock_run(find_binding, NULL);
	return &services;
}

void ringprof_private_notice(const char *text)
{
	launch_once();
	notice_report(text);
}
