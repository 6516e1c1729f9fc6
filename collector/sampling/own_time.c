#include "collector/sampling/own_time.h"
#include "collector/base/arch.h"
#include "collector/base/kernel.h"
#include "collector/sampling/recording.h"
#include "collector/sampling/stack.h"
#include "collector/tags/process_tags.h"
#include "collector/unwind/modules.h"
#include "shm/base/hot_path.h"

/* Less than this is not worth a record. It is well within the lag that the exporter allows for, and
 * an idle host seldom reaches it. */
#define LEAST_RECORD_NS (2 * NS_PER_MS)

static _Atomic uint32_t helper_tid; /* 0 when there is no thread */
static uint64_t helper_accounted_ns;
static bool is_counting;

/* Set once. A handler that sees it half written counts the binding's time as the host's. */
HOT_DATA static struct {
	uintptr_t start;
	size_t size;
	uint32_t module;
} binding;

void own_time_record(uint64_t weight_ns)
{
	static uint32_t rotation;
	uint8_t tags[STACK_MAX_TAG_BYTES];

	if (!weight_ns || !is_counting || recording.discards_ticks ||
	    !(recording.profiles & SEGMENT_PROFILE_CPU))
		return;

	int tag_bytes = process_tags_copy(tags);
	writer_append(
		&recording.writer,
		&(struct writer_record){.type = RECORD_CPU,
					.flags = RECORD_OWN | RECORD_UNSAMPLED,
					.tag_bytes = (uint16_t)(tag_bytes < 0 ? 0 : tag_bytes),
					.time_ns = kernel_wall_time_ns(),
					.weight = weight_ns,
					.tags = tags},
		&rotation);
}

static uint64_t helper_clock_ns(void)
{
	uint32_t tid = atomic_load(&helper_tid);

	return tid ? kernel_clock_ns(kernel_thread_clock(tid)) : 0;
}

static void record_helper_time(uint64_t least_ns)
{
	uint64_t clock_ns = helper_clock_ns();

	if (clock_ns <= helper_accounted_ns + least_ns)
		return;
	own_time_record(clock_ns - helper_accounted_ns);
	helper_accounted_ns = clock_ns;
}

void own_time_begin_thread(void)
{
	atomic_store(&helper_tid, kernel_tid());
	helper_accounted_ns = 0;
}

void own_time_end_thread(void)
{
	record_helper_time(0);
	atomic_store(&helper_tid, 0);
}

void own_time_refresh(void)
{
	record_helper_time(LEAST_RECORD_NS);
}

void own_time_flush(void)
{
	record_helper_time(0);
}

void own_time_resume(void)
{
	helper_accounted_ns = helper_clock_ns();
	is_counting = true;
}

void own_time_pause(void)
{
	record_helper_time(0);
	is_counting = false;
}

void own_time_forget(void)
{
	atomic_store(&helper_tid, 0);
	is_counting = false;
}

bool own_time_has_thread(void)
{
	return atomic_load(&helper_tid) != 0;
}

bool own_time_is_of_thread(uint32_t tid)
{
	return tid == atomic_load(&helper_tid);
}

void own_time_add_binding(uintptr_t address)
{
	struct mapped_module module;

	/* A binding that is linked into the program can't be told apart from the rest of the
	 * program. */
	if (binding.size || startup_module_at(address) || !late_module_at(address, &module))
		return;
	binding.start = module.start;
	atomic_thread_fence(memory_order_release);
	binding.size = module.size;
	binding.module = frame_module(address + module.frame_shift);
}

HOT_CODE bool own_time_is_interrupted(const ucontext_t *context)
{
	uintptr_t pc = arch_context_program_counter(context);
	const struct mapped_module *module = startup_module_at(pc);

	if (module ? !module->is_collector : pc - binding.start >= binding.size)
		return false;
	/* Our own work runs with signals blocked, so its tick arrives as we unblock them. Any other
	 * system call in our code is one that we make for the host. */
	if (arch_was_changing_mask(context))
		return arch_fifth_argument(context) != MASK_CHANGE_FOR_HOST;
	return !arch_was_in_system_call(context);
}

bool own_time_is_bindings_frame(uint64_t frame)
{
	return binding.module && frame_module(frame) == binding.module;
}
