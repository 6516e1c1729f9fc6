#include "collector/unwind/libunwind_mode.h"
#include "collector/base/kernel.h"
#include "collector/base/last_error.h"
#include "collector/unwind/rule.h"
#include "collector/unwind/walk.h"

#include <dlfcn.h>
#include <libunwind.h>

#define QUOTE(text) #text
#define EXPAND_AND_QUOTE(text) QUOTE(text)
#define LIBRARY_NAME "libunwind-" EXPAND_AND_QUOTE(UNW_TARGET) ".so.8"
#define LOCK_ATTEMPTS 200
#define LOCK_PAUSE_NS 50000

static struct {
	unw_addr_space_t space;
	__typeof__(unw_init_remote) *init_remote;
	__typeof__(unw_step) *step;
	__typeof__(unw_get_reg) *get_reg;
	__typeof__(unw_is_signal_frame) *is_signal_frame;
	/* Exported, but missing from the public headers. */
	int (*search_table)(unw_addr_space_t space, unw_word_t address, unw_dyn_info_t *table,
			    unw_proc_info_t *info, int need_unwind_info, void *argument);
} library;

static atomic_flag library_lock = ATOMIC_FLAG_INIT;
static _Thread_local bool is_inside;

struct target {
	struct walk walk;
	struct memory_view code;
	const struct registers *leaf;
};

static int find_proc_info(unw_addr_space_t space, unw_word_t address, unw_proc_info_t *info,
			  int need_unwind_info, void *argument)
{
	struct target *target = argument;
	const struct mapped_module *module = walk_module_at(&target->walk, address);
	struct eh_frame_table table;

	view_init(&target->code, module->direct_start, module->direct_end);
	if (module->eh_frame_header &&
	    eh_frame_read_header(&target->code, module->eh_frame_header, &table)) {
		unw_dyn_info_t description = {
			.start_ip = module->start,
			.end_ip = module->start + module->size,
			.format = UNW_INFO_FORMAT_REMOTE_TABLE,
			.u.rti = {.segbase = module->eh_frame_header,
				  .table_len = table.count,
				  .table_data = table.start},
		};
		if (library.search_table(space, address, &description, info, need_unwind_info,
					 argument) == 0)
			return 0;
	}
	/* Not UNW_ENOINFO: libunwind would then guess the caller, without reporting that it did. */
	return -UNW_ESTOPUNWIND;
}

static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *argument)
{
	(void)space;
	(void)info;
	(void)argument;
}

static int get_dyn_info_list_addr(unw_addr_space_t space, unw_word_t *address, void *argument)
{
	(void)space;
	(void)address;
	(void)argument;
	return -UNW_ENOINFO;
}

static int access_mem(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
		      void *argument)
{
	(void)space;
	struct target *target = argument;
	struct memory_view *view = view_is_direct(&target->walk.stack, address, sizeof *value)
					   ? &target->walk.stack
					   : &target->code;

	return !write && view_read_word(view, address, value) ? 0 : -UNW_EINVAL;
}

static int access_reg(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
		      void *argument)
{
	(void)space;
	const struct registers *leaf = ((struct target *)argument)->leaf;

	if (write)
		return -UNW_EREADONLYREG;
#if defined(__x86_64__)
	bool is_pc = number == UNW_X86_64_RIP;
#else
	bool is_pc = number == UNW_AARCH64_PC;
#endif
	if (is_pc) {
		/* Libunwind does not adjust the first address. */
		*value = registers_code_address(leaf);
		return 0;
	}
	return registers_get(leaf, (uint64_t)number, value) == 0 ? 0 : -UNW_EBADREG;
}

#define FIND(handle, name) ((__typeof__(name) *)dlsym(handle, EXPAND_AND_QUOTE(name)))

int libunwind_mode_load(void)
{
	static unw_accessors_t accessors = {
		.find_proc_info = find_proc_info,
		.put_unwind_info = put_unwind_info,
		.get_dyn_info_list_addr = get_dyn_info_list_addr,
		.access_mem = access_mem,
		.access_reg = access_reg,
	};

	if (library.space)
		return 0;
	void *handle = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_LOCAL);
	if (!handle)
		return last_error_set(
			-ELIBACC,
			"unwinder: libunwind can't be loaded (%s); install it, or use eh-frame",
			dlerror());

	__typeof__(unw_create_addr_space) *create_space = FIND(handle, unw_create_addr_space);
	__typeof__(unw_set_caching_policy) *set_caching = FIND(handle, unw_set_caching_policy);
	library.init_remote = FIND(handle, unw_init_remote);
	library.step = FIND(handle, unw_step);
	library.get_reg = FIND(handle, unw_get_reg);
	library.is_signal_frame = FIND(handle, unw_is_signal_frame);
	library.search_table = (__typeof__(library.search_table))dlsym(
		handle, EXPAND_AND_QUOTE(UNW_OBJ(dwarf_search_unwind_table)));
	if (create_space && set_caching && library.init_remote && library.step && library.get_reg &&
	    library.is_signal_frame && library.search_table)
		library.space = create_space(&accessors, 0);
	if (!library.space)
		return last_error_set_fixed(-ELIBACC,
					    "unwinder: " LIBRARY_NAME
					    " lacks a function that we need; use eh-frame");
	/* libunwind's cache is keyed by address alone, and would mix up libraries that are loaded
	 * at the same address one after another. */
	set_caching(library.space, UNW_CACHE_NONE);
	return 0;
}

/* libunwind stops in the same way at the root and at a frame that it can't read, so we check with
 * our own reader. */
static bool is_root(struct target *target, uint64_t address)
{
	const struct mapped_module *module = walk_module_at(&target->walk, address);
	const struct registers at = {.pc = address, .interrupted = true};
	struct cfi_row row;
	union rule rule;

	view_init(&target->code, module->direct_start, module->direct_end);
	return rule_derive(&target->code, module->eh_frame_header, &at, &rule, &row) &&
	       rule.kind == RULE_ROOT;
}

static bool walk_target(struct target *target)
{
	struct stack_trace *trace = target->walk.trace;
	unw_cursor_t cursor;
	bool is_exact = true;

	if (library.init_remote(&cursor, library.space, target) < 0)
		return false;
	for (uint32_t steps = 2 * trace->capacity + 16; steps > 0; steps--) {
		unw_word_t pc;
		unw_word_t sp;

		if (library.get_reg(&cursor, UNW_REG_IP, &pc) < 0 ||
		    library.get_reg(&cursor, UNW_REG_SP, &sp) < 0)
			return false;
		pc = arch_strip_return_address(pc);
		if (!walk_is_code_address(pc))
			return false;
		pc -= !is_exact;
		if (!walk_add_frame(trace, walk_module_at(&target->walk, pc), pc, sp))
			return true;

		int result = library.step(&cursor);
		if (result <= 0)
			return result == 0 && is_root(target, pc);
		is_exact = library.is_signal_frame(&cursor) > 0;
	}
	return false;
}

bool libunwind_mode_unwind(const struct registers *registers, struct stack_bounds bounds,
			   struct stack_trace *trace)
{
	struct target target;

	if (atomic_flag_test_and_set_explicit(&library_lock, memory_order_acquire))
		return false;
	int saved_errno = errno;
	walk_init(&target.walk, registers, bounds, trace);
	view_init(&target.code, 0, 0);
	target.leaf = registers;
	/* libunwind restores the signal mask through libc, which unblocks the signals that libc
	 * reserves. So save and restore the real mask. */
	uint64_t mask = kernel_change_mask(SIG_BLOCK, 0);
	is_inside = true;
	bool whole = walk_target(&target);
	is_inside = false;
	kernel_change_mask(SIG_SETMASK, mask);
	errno = saved_errno;
	atomic_flag_clear_explicit(&library_lock, memory_order_release);
	return whole;
}

bool libunwind_mode_is_inside(void)
{
	return is_inside;
}

bool libunwind_mode_before_fork(void)
{
	for (int attempt = 0; library.space && attempt < LOCK_ATTEMPTS; attempt++) {
		if (!atomic_flag_test_and_set_explicit(&library_lock, memory_order_acquire))
			return true;
		kernel_sleep_ns(LOCK_PAUSE_NS);
	}
	return false;
}

void libunwind_mode_after_fork(bool was_locked_by_us)
{
	if (was_locked_by_us)
		atomic_flag_clear_explicit(&library_lock, memory_order_release);
}
