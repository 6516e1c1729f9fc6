#include "collector/unwind/unwind.h"
#include "collector/base/last_error.h"
#include "collector/base/libc.h"
#include "collector/unwind/epilogue.h"
#include "collector/unwind/libunwind_mode.h"
#include "collector/unwind/loader_list.h"
#include "collector/unwind/module_table.h"
#include "collector/unwind/rule_cache.h"
#include "collector/unwind/walk.h"
#include "shm/base/hot_path.h"
#include "shm/session/refusal.h"

/* A frame pointer further up the stack than this is assumed to be some other value. */
#define MAX_GUESSED_FRAME_BYTES (16U << 20)
/* Our own frames are walked but not kept, so the trace's capacity alone would not end a loop. */
#define MAX_HIDDEN_FRAMES 16
#define INTERRUPTED_KEY (UINT64_C(1) << 63)
#define CACHED_REGISTERS                                                                           \
	(REGISTER_BIT(REGISTER_SP) | REGISTER_BIT(REGISTER_FP) | REGISTER_BIT(REGISTER_SPARE))

enum step {
	STEP_TAKEN,
	STEP_AT_ROOT,
	STEP_FAILED,
	STEP_NO_RULE,
	STEP_LACKS_REGISTER,
};

enum strategy {
	BY_CACHED_RULES,
	BY_WHOLE_ROWS, /* slow, but keeps track of every register */
	BY_FRAME_POINTERS,
};

static struct rule_cache cache;
/* The address that a makecontext coroutine returns to. It is the root of such a stack, but no
 * unwind rule marks it as one. */
HOT_DATA static uint64_t coroutine_exit;

static void find_coroutine_exit(void)
{
#if !LIBC_IS_MUSL /* which has no makecontext */
	static ucontext_t context;
	static uint64_t stack[32];
	struct registers registers;

	context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
	makecontext(&context, find_coroutine_exit, 0);
	registers_from_context(&registers, &context);
#if defined(__x86_64__)
	coroutine_exit = *(const uint64_t *)registers.value[REGISTER_SP];
#else
	coroutine_exit = registers.value[REGISTER_RETURN];
#endif
#endif
}

int unwind_prepare(enum unwinder_kind kind)
{
	int result = module_table_prepare();

	if (result < 0)
		return last_error_set(result, "can't make the table of modules: %s",
				      session_refusal_text(result));
	view_choose_copy_method();
	if (startup_modules_scan() < 0)
		return last_error_set_fixed(-ENOEXEC, "the dynamic loader lists no module");
	loader_list_init();
	find_coroutine_exit();
	return kind == UNWINDER_LIBUNWIND ? libunwind_mode_load() : 0;
}

static inline __attribute__((always_inline)) void restore_saved(struct memory_view *stack,
								struct registers *registers,
								unsigned number, uint64_t cfa,
								int64_t slot)
{
	if (slot == 0)
		return;
	if (view_read_word(stack, cfa + (uint64_t)slot * 8, &registers->value[number]))
		registers->known |= REGISTER_BIT(number);
	else
		registers->known &= ~REGISTER_BIT(number);
}

static inline __attribute__((always_inline)) enum step
step_by_simple_rule(struct memory_view *stack, union rule rule, struct registers *registers)
{
	uint64_t cfa = registers->value[REGISTER_SP];
	uint64_t pc;

	if (rule.base != RULE_FROM_SP &&
	    registers_get(registers, rule.base == RULE_FROM_FP ? REGISTER_FP : REGISTER_SPARE,
			  &cfa) < 0)
		return STEP_FAILED;
	cfa += (uint64_t)rule.cfa_offset;
	/* After a step by frame pointer, the stack pointer is not known on this architecture.
	 * Derive the CFA from the frame pointer, which points at the slot where the function saved
	 * its caller's. */
	if (!FRAME_POINTER_IS_AT_TOP && rule.base == RULE_FROM_SP &&
	    !(registers->known & REGISTER_BIT(REGISTER_SP))) {
		if (rule.fp_slot == 0)
			return STEP_FAILED;
		cfa = registers->value[REGISTER_FP] - (uint64_t)rule.fp_slot * 8;
	}
	if (rule.return_slot ? !view_read_word(stack, cfa + (uint64_t)rule.return_slot * 8, &pc)
			     : registers_get(registers, REGISTER_RETURN, &pc) < 0)
		return STEP_FAILED;

	registers->known = (registers->known & CACHED_REGISTERS) | REGISTER_BIT(REGISTER_SP);
	restore_saved(stack, registers, REGISTER_FP, cfa, rule.fp_slot);
	restore_saved(stack, registers, REGISTER_SPARE, cfa, rule.spare_slot);
	registers->value[REGISTER_SP] = cfa;
	registers->pc = arch_strip_return_address(pc);
	registers->interrupted = false;
	return STEP_TAKEN;
}

static enum step step_out_of_signal(struct memory_view *stack, struct registers *registers)
{
	uint64_t slots[CONTEXT_REGISTER_SLOTS];
	uintptr_t context = registers->value[REGISTER_SP] + SIGNAL_FRAME_CONTEXT_OFF;

	if (!view_read(stack, context + CONTEXT_REGISTERS_OFF, slots, sizeof slots))
		return STEP_FAILED;
	registers_from_slots(registers, slots);
	return STEP_TAKEN;
}

static enum step step_by_frame_pointer(struct memory_view *stack, struct registers *registers)
{
	uint64_t fp;
	uint64_t caller_fp;
	uint64_t pc;

	if (registers_get(registers, REGISTER_FP, &fp) < 0 || fp % 8 ||
	    fp - registers->value[REGISTER_SP] > MAX_GUESSED_FRAME_BYTES ||
	    !view_read_word(stack, fp, &caller_fp) || !view_read_word(stack, fp + 8, &pc) ||
	    !walk_is_code_address(arch_strip_return_address(pc)))
		return STEP_FAILED;
	registers->value[REGISTER_SP] = fp + 16;
	registers->value[REGISTER_FP] = caller_fp;
	registers->known = REGISTER_BIT(REGISTER_FP) |
			   (FRAME_POINTER_IS_AT_TOP ? REGISTER_BIT(REGISTER_SP) : 0);
	registers->pc = arch_strip_return_address(pc);
	registers->interrupted = false;
	return STEP_TAKEN;
}

/* The same pc can need different rules in an interrupted frame and as a return address, so the key
 * tells them apart. */
static inline uint64_t cache_key(const struct mapped_module *module,
				 const struct registers *registers)
{
	return (registers->pc + module->frame_shift) |
	       (registers->interrupted ? INTERRUPTED_KEY : 0);
}

/* Handles every case but a cached simple rule. It is not inlined, so that its large frame is
 * touched only when needed. */
static __attribute__((noinline)) enum step step_slowly(struct walk *walk,
						       const struct mapped_module *module,
						       enum strategy strategy,
						       struct registers *registers)
{
	uint64_t key = cache_key(module, registers);
	struct memory_view code;
	struct cfi_row row;
	union rule rule;
	bool has_row = false;

	view_init(&code, module->direct_start, module->direct_end);
	/* Where there is no vDSO, as under qemu, the trampoline has a page of its own. */
	if (module->size == 0)
		return registers->pc % 4096 == 0 && rule_is_signal_trampoline(&code, registers->pc)
			       ? step_out_of_signal(&walk->stack, registers)
			       : STEP_NO_RULE;
	bool cached = rule_cache_find(&cache, key, &rule);
	if (!cached || rule.kind == RULE_COMPLEX || strategy == BY_WHOLE_ROWS) {
		has_row = rule_derive(&code, module->eh_frame_header, registers, &rule, &row);
		if (rule.kind == RULE_NONE && module->lacks_tables)
			rule = epilogue_rule(&code, registers);
		if (!cached)
			rule_cache_add(&cache, key, rule, registers->value[REGISTER_SP]);
	}

	if (rule.kind == RULE_ROOT)
		return STEP_AT_ROOT;
	if (rule.kind == RULE_SIGNAL)
		return step_out_of_signal(&walk->stack, registers);
	if (rule.kind == RULE_SIMPLE && !(has_row && strategy == BY_WHOLE_ROWS))
		return step_by_simple_rule(&walk->stack, rule, registers);
	if (!has_row)
		return STEP_NO_RULE;

	int result = cfi_apply(&row, &code, &walk->stack, registers);
	if (result == -ENODATA && strategy == BY_CACHED_RULES)
		return STEP_LACKS_REGISTER;
	return result == 0 ? STEP_TAKEN : STEP_NO_RULE;
}

/* Code without rules, such as JIT output and Go, mostly keeps frame pointers. */
static enum step step_by_guess(struct walk *walk, bool came_by_guess, struct registers *registers)
{
	/* A chain of frame pointers ends in 0. But unless we came here by such a chain, 0 is only
	 * what the register happened to hold. */
	if (came_by_guess && registers->value[REGISTER_FP] == 0)
		return STEP_AT_ROOT;
	walk->trace->flags |= RECORD_GUESSED;
	return step_by_frame_pointer(&walk->stack, registers);
}

static inline int64_t usual_return_slot(union rule rule)
{
	return FIXED_RETURN_SLOT ? FIXED_RETURN_SLOT : rule.return_slot;
}

static inline bool suits_front_table(union rule rule)
{
	return rule.kind == RULE_SIMPLE && rule.base != RULE_FROM_SPARE && rule.return_slot != 0 &&
	       rule.return_slot == usual_return_slot(rule);
}

/*
 * The fast path, which keeps everything in machine registers. It handles callers within one module,
 * on the thread's own stack, whose rules are in the front table. It stops at the first frame that
 * is anything else, without adding it. Returns whether it added any frames.
 */
static inline __attribute__((always_inline)) bool
walk_fast_path(struct walk *walk, const struct mapped_module *module, struct registers *registers)
{
	const struct direct_words stack = view_direct_words(&walk->stack);
	const uint64_t shift = module->frame_shift;
	uint64_t *const first = walk->trace->frames + walk->trace->count;
	uint64_t *const full = walk->trace->frames + walk->trace->capacity;
	uint64_t *frame = first;
	uint64_t *sps = walk->trace->sps ? walk->trace->sps + walk->trace->count : NULL;
	uint64_t pc = registers->pc;
	uint64_t sp = registers->value[REGISTER_SP];
	uint64_t fp = registers->value[REGISTER_FP];
	uint64_t spare = registers->value[REGISTER_SPARE];
	union rule rule;

	if (registers->interrupted || module->is_collector ||
	    (registers->known & CACHED_REGISTERS) != CACHED_REGISTERS)
		return false;
	/* The key includes this module's number, so an address in another module misses. */
	while (frame < full && rule_entry_read(rule_cache_front(&cache, pc), pc + shift, &rule)) {
		uint64_t cfa = (rule.base == RULE_FROM_FP ? fp : sp) + (uint64_t)rule.cfa_offset;
		uint64_t caller_pc;
		uint64_t caller_fp = fp;

		if (!direct_word(stack, cfa + (uint64_t)usual_return_slot(rule) * 8, &caller_pc) ||
		    (rule.fp_slot &&
		     !direct_word(stack, cfa + (uint64_t)rule.fp_slot * 8, &caller_fp)) ||
		    (rule.spare_slot &&
		     !direct_word(stack, cfa + (uint64_t)rule.spare_slot * 8, &spare)))
			break;
		*frame++ = pc - 1 + shift;
		if (__builtin_expect(sps != NULL, 0))
			*sps++ = sp;
		pc = arch_strip_return_address(caller_pc);
		sp = cfa;
		fp = caller_fp;
	}
	if (frame == first)
		return false;
	walk->trace->count += (uint32_t)(frame - first);
	registers->pc = pc;
	registers->known = CACHED_REGISTERS;
	registers->value[REGISTER_SP] = sp;
	registers->value[REGISTER_FP] = fp;
	registers->value[REGISTER_SPARE] = spare;
	return true;
}

static inline __attribute__((always_inline)) enum step
step_by_rule(struct walk *walk, const struct mapped_module *module, enum strategy strategy,
	     struct registers *registers)
{
	uint64_t key = cache_key(module, registers);
	union rule rule;

	if (strategy == BY_WHOLE_ROWS || !rule_cache_find(&cache, key, &rule))
		return step_slowly(walk, module, strategy, registers);
	if (rule.kind == RULE_ROOT)
		return STEP_AT_ROOT;
	if (rule.kind != RULE_SIMPLE)
		return step_slowly(walk, module, strategy, registers);
	if (!registers->interrupted && suits_front_table(rule))
		rule_entry_write(rule_cache_front(&cache, registers->pc), key, rule);
	return step_by_simple_rule(&walk->stack, rule, registers);
}

static inline __attribute__((always_inline)) enum step
walk_frames(struct walk *walk, enum strategy strategy, struct registers *registers)
{
	const struct mapped_module *module =
		walk_module_at(walk, registers_code_address(registers));
	struct stack_trace *trace = walk->trace;
	bool came_by_guess = false;

	for (uint32_t steps = trace->capacity + MAX_HIDDEN_FRAMES; steps > 0; steps--) {
		uint64_t address = registers_code_address(registers);
		uint64_t pc = registers->pc;
		uint64_t sp = registers->value[REGISTER_SP];

		if (pc == 0 &&
		    trace->count > 0) /* some runtimes end a stack so, but so do many bad guesses */
			return trace->flags & RECORD_GUESSED || strategy == BY_FRAME_POINTERS
				       ? STEP_FAILED
				       : STEP_AT_ROOT;
		if (!walk_is_code_address(pc))
			return STEP_FAILED;
		if (address - module->start >= module->size)
			module = walk_module_at(walk, address);
		if (strategy == BY_CACHED_RULES && walk_fast_path(walk, module, registers)) {
			came_by_guess = false;
			continue;
		}
		if (!walk_add_frame(trace, module, pc == coroutine_exit ? pc : address, sp) ||
		    pc == coroutine_exit)
			return STEP_AT_ROOT;

		/* Where a chain of frame pointers breaks, as in libc's start-up code, rules take
		 * over. */
		if (strategy == BY_FRAME_POINTERS &&
		    step_by_frame_pointer(&walk->stack, registers) == STEP_TAKEN) {
			came_by_guess = true;
			continue;
		}
		enum step step = step_by_rule(walk, module, strategy, registers);
		bool guesses = step == STEP_NO_RULE;
		if (guesses)
			step = step_by_guess(walk, came_by_guess, registers);
		came_by_guess = guesses;
		if (step != STEP_TAKEN)
			return step;
		if (registers->pc == pc && registers->value[REGISTER_SP] == sp)
			return STEP_FAILED;
	}
	return STEP_FAILED;
}

static inline __attribute__((always_inline)) enum step walk_stack(enum strategy strategy,
								  const struct registers *leaf,
								  struct stack_bounds bounds,
								  struct stack_trace *trace)
{
	struct registers registers = *leaf;
	struct walk walk;

	walk_init(&walk, leaf, bounds, trace);
	return walk_frames(&walk, strategy, &registers);
}

static __attribute__((noinline)) enum step walk_stack_slowly(enum strategy strategy,
							     const struct registers *leaf,
							     struct stack_bounds bounds,
							     struct stack_trace *trace)
{
	return walk_stack(strategy, leaf, bounds, trace);
}

HOT_CODE void unwind_stack(enum unwinder_kind kind, const struct registers *registers,
			   struct stack_bounds bounds, struct stack_trace *trace)
{
	if (kind == UNWINDER_LIBUNWIND && libunwind_mode_unwind(registers, bounds, trace))
		return;

	enum step end = kind == UNWINDER_FRAME_POINTER
				? walk_stack_slowly(BY_FRAME_POINTERS, registers, bounds, trace)
				: walk_stack(BY_CACHED_RULES, registers, bounds, trace);
	if (end == STEP_LACKS_REGISTER)
		end = walk_stack_slowly(BY_WHOLE_ROWS, registers, bounds, trace);
	if (end != STEP_AT_ROOT)
		trace->flags |= RECORD_INCOMPLETE;
}

HOT_CODE void unwind_prefetch(const uint64_t *frames, uint32_t count)
{
	for (uint32_t i = 1; i < count; i++)
		__builtin_prefetch(rule_cache_front(&cache, frames[i] + 1));
	if (count > 1) { /* the leaf's and the root's rules are never in the front table */
		__builtin_prefetch(rule_cache_set_of(&cache, frames[0] | INTERRUPTED_KEY));
		__builtin_prefetch(rule_cache_set_of(&cache, frames[count - 1] + 1));
	}
}

uint64_t unwind_frame_at(uintptr_t address)
{
	struct walk walk;

	walk.late_count = 0;
	return address + walk_module_at(&walk, address)->frame_shift;
}
