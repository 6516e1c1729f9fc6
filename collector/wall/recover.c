/*
 * A frame pointer points at the caller's saved frame pointer, which lies next to the return
 * address. So each code address on the stack suggests a candidate, but many of them are stale, left
 * by calls that have returned. We test a candidate by unwinding from it: every return address on
 * the way must follow a call that could have led to the frame below it.
 */
#include "collector/wall/recover.h"
#include "collector/unwind/epilogue.h"
#include "collector/unwind/walk.h"
#include "collector/wall/machine_code.h"

#define MAX_INNER_FRAMES 64
#define MAX_CHAIN_FRAMES 128
/* When the frame's size is known, a stale candidate fails within this many frames. */
#define SHORT_CHAIN_FRAMES 8
#define MAX_SEARCH_BYTES (128U * 1024)
#define MAX_PUSHED_BYTES 128
#define MAX_SCANNED_BYTES (16U * 1024)
#define MAX_CALLER_CANDIDATES 8
#define MAX_TAIL_CALLS 2
#define SHAPE_CACHE_SLOTS 256

struct frame {
	struct code_range function;
	uint64_t id; /* its address, made unique across modules */
	struct cfi_row row;
	bool is_signal_frame;
};

/* How well the call before a return address matches the function that it should have called. */
enum link {
	LINK_BROKEN,    /* there is no call before the address */
	LINK_ELSEWHERE, /* the call is to another function */
	LINK_POSSIBLE,  /* an indirect call, or a callee that makes an indirect jump */
	LINK_CERTAIN,
};

/* The stack pointers of the frames found by unwinding from a candidate. */
struct chain {
	uint64_t sps[MAX_CHAIN_FRAMES];
	size_t count;
	/* A call further up matches the sought function better, so that may be its true caller. */
	bool is_ambiguous;
};

static struct walk walk;
static struct memory_view tables;
static struct memory_view code;

static bool describe(uint64_t address, struct frame *frame)
{
	if (!walk_is_code_address(address))
		return false;

	const struct mapped_module *module = walk_module_at(&walk, address);
	struct frame_description description;

	view_init(&tables, module->direct_start, module->direct_end);
	if (!eh_frame_find(&tables, module->eh_frame_header, address, &description))
		return false;
	frame->function = (struct code_range){description.code_start, description.code_bytes};
	frame->id = address + module->frame_shift;
	frame->is_signal_frame = description.is_signal_frame;
	return cfi_row_at(&description, address, &frame->row);
}

static int step(const struct frame *frame, struct registers *registers)
{
	return cfi_apply(&frame->row, &tables, &walk.stack, registers);
}

static bool lacks_tables(const struct registers *registers)
{
	return walk_module_at(&walk, registers_code_address(registers))->lacks_tables;
}

/* Unwinds one frame that has no unwind tables, as in musl. Returns false if that fails, or if the
 * frame has saved the frame pointer, which then needs no recovery. */
static bool step_without_tables(struct registers *registers)
{
	union rule rule = epilogue_rule(&code, registers);
	uint64_t cfa = registers->value[REGISTER_SP] + (uint64_t)rule.cfa_offset;
	uint64_t pc;

	if (rule.kind != RULE_SIMPLE || rule.base != RULE_FROM_SP || rule.fp_slot ||
	    !rule.return_slot ||
	    !view_read_word(&walk.stack, cfa + (uint64_t)rule.return_slot * 8, &pc))
		return false;
	*registers = (struct registers){.pc = arch_strip_return_address(pc),
					.known = REGISTER_BIT(REGISTER_SP),
					.value = {[REGISTER_SP] = cfa}};
	return true;
}

static bool is_root(const struct frame *frame)
{
	return frame->row.place[REGISTER_RETURN] == CFI_UNDEFINED;
}

static bool contains(struct code_range range, uint64_t address)
{
	return address - range.start < range.size;
}

/* Whether a call to `target` can reach `callee` through PLT stubs and tail calls, which leave no
 * frame. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_TAIL_CALLS deep */
static enum link leads_to(uint64_t target, struct code_range callee, int jumps_left)
{
	enum link best = LINK_ELSEWHERE;
	struct frame first;

	if (contains(callee, target) || contains(callee, target = code_past_stub(&code, target)))
		return LINK_CERTAIN;
	if (jumps_left == 0)
		return LINK_ELSEWHERE;
	/* Bytes that only look like a jump seldom hit a function's start. */
	if (!describe(target, &first) || first.function.start != target ||
	    first.function.size > MAX_SCANNED_BYTES)
		return jumps_left == MAX_TAIL_CALLS ? LINK_POSSIBLE : LINK_ELSEWHERE;

	for (uint64_t at = target; contains(first.function, at); at += INSTRUCTION_ALIGNMENT) {
		uint64_t next;
		enum branch_kind kind = code_jump_at(&code, at, &next);
		enum link link = kind == BRANCH_INDIRECT ? LINK_POSSIBLE : LINK_ELSEWHERE;

		if (kind == BRANCH_DIRECT && !contains(first.function, next))
			link = leads_to(next, callee, jumps_left - 1);
		if (link == LINK_CERTAIN)
			return link;
		best = link > best ? link : best;
	}
	return best;
}

static enum link check_link(uint64_t return_address, struct code_range callee, int jumps)
{
	uint64_t target;
	enum branch_kind kind = code_call_before(&code, return_address, &target);

	return kind == BRANCH_DIRECT     ? leads_to(target, callee, jumps)
	       : kind == BRANCH_INDIRECT ? LINK_POSSIBLE
					 : LINK_BROKEN;
}

/* Unwinds from the presumed caller of `sought`, as far as there are rules, and checks each return
 * address on the way. */
static bool chain_is_valid(struct registers registers, struct code_range sought, size_t frames,
			   struct chain *chain)
{
	struct frame frame;
	struct frame caller;

	chain->count = 0;
	chain->is_ambiguous = false;
	if (!describe(registers_code_address(&registers), &frame)) {
		chain->sps[chain->count++] = registers.value[REGISTER_SP];
		return lacks_tables(&registers); /* such as musl's caller of main */
	}
	while (chain->count < frames && !is_root(&frame)) {
		uint64_t sp = registers.value[REGISTER_SP];

		chain->sps[chain->count++] = sp;
		int result = step(&frame, &registers);
		if (result == -ENODATA)
			return true;
		if (result < 0 || registers.value[REGISTER_SP] <= sp)
			return false;
		bool is_described = describe(registers_code_address(&registers), &caller);
		if (is_described && caller.is_signal_frame)
			return true;

		enum link link = check_link(registers.pc, frame.function, MAX_TAIL_CALLS);
		if (link < LINK_POSSIBLE)
			return false;
		if (link == LINK_POSSIBLE &&
		    check_link(registers.pc, sought, MAX_TAIL_CALLS) == LINK_CERTAIN)
			chain->is_ambiguous = true;
		if (!is_described)
			return true;
		frame = caller;
	}
	return true;
}

static struct frame_shape shape_of(const struct frame *frame, uint64_t pc)
{
	static struct {
		uint64_t id;
		struct frame_shape shape;
	} shape_cache[SHAPE_CACHE_SLOTS];
	size_t slot = (frame->id ^ frame->id >> 8) % SHAPE_CACHE_SLOTS;

	if (shape_cache[slot].id != frame->id) {
		shape_cache[slot].id = frame->id;
		shape_cache[slot].shape = code_frame_shape(&code, frame->function, pc, &frame->row);
	}
	return shape_cache[slot].shape;
}

static void set_register(struct registers *registers, unsigned number, uint64_t value)
{
	registers->value[number] = value;
	registers->known |= REGISTER_BIT(number);
}

/* Assumes that `fp` is this frame's frame pointer. Turns `registers` into the caller's, and returns
 * how well the caller's call matches. */
static enum link try_frame_pointer(const struct frame *frame, uint64_t fp,
				   struct registers *registers)
{
	uint64_t word;

	if (!view_read_word(&walk.stack, fp + 8, &word))
		return LINK_BROKEN;
	word = arch_strip_return_address(word);
	if (!walk_is_code_address(word) || walk_module_at(&walk, word)->size == 0)
		return LINK_BROKEN;
	set_register(registers, REGISTER_FP, fp);
	if (step(frame, registers) < 0 || registers->pc != word)
		return LINK_BROKEN;
	/* Try a plain call first: it is the usual case, and needs no search for tail calls. */
	enum link link = check_link(word, frame->function, 0);
	return link == LINK_ELSEWHERE ? check_link(word, frame->function, MAX_TAIL_CALLS) : link;
}

static uint64_t find_in_fixed_frame(const struct frame *frame, const struct registers *registers,
				    uint64_t lowest)
{
	static struct chain chain;
	uint64_t expected = (lowest + 15) & ~UINT64_C(15);

	for (uint64_t fp = expected; fp <= expected + MAX_PUSHED_BYTES; fp += 16) {
		struct registers caller = *registers;
		enum link link = try_frame_pointer(frame, fp, &caller);

		if (link == LINK_CERTAIN && fp == expected)
			return fp;
		/* Above the expected slot, accept only a certain match: an indirect call there
		 * could belong to the caller's own frame. */
		if (link >= (fp == expected ? LINK_ELSEWHERE : LINK_CERTAIN) &&
		    chain_is_valid(caller, frame->function, SHORT_CHAIN_FRAMES, &chain))
			return chain.is_ambiguous ? 0 : fp;
	}
	return 0;
}

static bool passes_through(const struct chain *chain, uint64_t sp)
{
	for (size_t i = 0; i < chain->count; i++)
		if (chain->sps[i] == sp)
			return true;
	return chain->count == MAX_CHAIN_FRAMES && sp > chain->sps[chain->count - 1];
}

/* Searches the stack for the frame pointer. The true candidate always passes the test, but stale
 * ones may too. So we take the lowest that passes only if no unrelated one does. Returns 0 if there
 * is no clear answer. */
static uint64_t search(const struct frame *frame, const struct registers *registers,
		       uint64_t lowest, uint64_t end)
{
	static struct chain found_chain;
	static struct chain chain;
	enum link found_link = LINK_BROKEN;
	uint64_t found = 0;

	for (uint64_t fp = lowest; fp + 16 <= end; fp += 8) {
		struct registers caller = *registers;
		uint64_t word;

		if (!view_read_word(&walk.stack, fp, &word))
			break;
		enum link link = try_frame_pointer(frame, fp, &caller);
		if (link < LINK_POSSIBLE ||
		    (found_link == LINK_CERTAIN &&
		     passes_through(&found_chain, caller.value[REGISTER_SP])))
			continue;
		/* An empty chain means that the root frame is the caller, and the root calls only
		 * libc's start-up code. */
		if (!chain_is_valid(caller, frame->function, MAX_CHAIN_FRAMES, &chain) ||
		    chain.count == 0)
			continue;
		if (found || chain.is_ambiguous)
			return 0;
		found = fp;
		found_link = link;
		found_chain = chain;
	}
	return found;
}

static uint64_t search_end(uint64_t from, uintptr_t stack_top)
{
	return stack_top - from < MAX_SEARCH_BYTES ? stack_top : from + MAX_SEARCH_BYTES;
}

static void recover_frame_pointer(struct registers *leaf, const struct frame *frame,
				  const struct registers *registers, uintptr_t stack_top)
{
	struct frame_shape shape = shape_of(frame, registers->pc);
	uint64_t lowest = registers->value[REGISTER_SP] + shape.least_bytes;
	uint64_t fp = shape.is_fixed ? find_in_fixed_frame(frame, registers, lowest) : 0;

	if (!fp)
		fp = search(frame, registers, lowest, search_end(lowest, stack_top));
	/* No inner frame has saved the frame pointer, so it still has this value in the leaf. */
	if (fp)
		set_register(leaf, REGISTER_FP, fp);
}

/* Given the link register assumed in `leaf`: whether the caller's own return address is then at the
 * stack address `slot`. */
static bool caller_fits(struct registers *leaf, uint64_t slot)
{
	static struct chain chain;
	struct registers registers = *leaf;
	struct frame frame;

	if (!describe(leaf->pc, &frame) || step(&frame, &registers) < 0 ||
	    !describe(registers_code_address(&registers), &frame))
		return false;
	if (frame.row.cfa_register == REGISTER_FP) {
		struct frame_shape shape = shape_of(&frame, registers.pc);

		if (!shape.is_fixed) /* any slot would fit */
			return false;
		set_register(&registers, REGISTER_FP,
			     registers.value[REGISTER_SP] + shape.least_bytes);
		set_register(leaf, REGISTER_FP, registers.value[REGISTER_FP]);
	}
	return step(&frame, &registers) == 0 && frame.row.place[REGISTER_RETURN] == CFI_AT_OFFSET &&
	       registers.value[REGISTER_SP] + frame.row.operand[REGISTER_RETURN] == slot &&
	       chain_is_valid(registers, frame.function, SHORT_CHAIN_FRAMES, &chain) &&
	       !chain.is_ambiguous;
}

/* Searches `function` for a call to the leaf that fits the stack, and sets the link register to
 * match. If there are several such calls we can't tell which one it was, and take the first. */
static bool calls_leaf(struct code_range function, uint64_t slot, struct code_range leaf_function,
		       int jumps, struct registers *leaf)
{
	for (uint64_t offset = INSTRUCTION_ALIGNMENT;
	     offset <= function.size && offset < MAX_SCANNED_BYTES;
	     offset += INSTRUCTION_ALIGNMENT) {
		if (check_link(function.start + offset, leaf_function, jumps) != LINK_CERTAIN)
			continue;

		struct registers candidate = *leaf;
		set_register(&candidate, REGISTER_RETURN, function.start + offset);
		if (caller_fits(&candidate, slot)) {
			*leaf = candidate;
			return true;
		}
	}
	return false;
}

/* As calls_leaf(), for `target` and the functions that it reaches by tail calls, as
 * pthread_mutex_timedlock does. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_TAIL_CALLS deep */
static bool leads_to_leaf(uint64_t target, uint64_t slot, struct code_range leaf_function,
			  int jumps_left, struct registers *leaf)
{
	struct frame caller;

	if (!describe(target, &caller))
		return false;
	if (calls_leaf(caller.function, slot, leaf_function, 0, leaf) ||
	    calls_leaf(caller.function, slot, leaf_function, 1, leaf))
		return true;
	for (uint64_t at = caller.function.start; jumps_left > 0 && contains(caller.function, at) &&
						  at - caller.function.start < MAX_SCANNED_BYTES;
	     at += INSTRUCTION_ALIGNMENT)
		if (code_jump_at(&code, at, &target) == BRANCH_DIRECT &&
		    !contains(caller.function, target) &&
		    leads_to_leaf(code_past_stub(&code, target), slot, leaf_function,
				  jumps_left - 1, leaf))
			return true;
	return false;
}

/* The leaf has not saved its return address, but its caller has saved its own. The call before that
 * address tells us which function the caller is, and we then look in it for a call to the leaf. */
static bool recover_link_register(struct registers *leaf, struct code_range leaf_function,
				  uintptr_t stack_top, uintptr_t start_routine)
{
	uint64_t end = search_end(leaf->value[REGISTER_SP], stack_top);
	int candidates = 0;
	uint64_t word;

	for (uint64_t slot = leaf->value[REGISTER_SP];
	     slot + 8 <= end && candidates < MAX_CALLER_CANDIDATES &&
	     view_read_word(&walk.stack, slot, &word);
	     slot += 8) {
		uint64_t address = arch_strip_return_address(word);
		uint64_t target;

		if (!walk_is_code_address(address) || walk_module_at(&walk, address)->size == 0)
			continue;
		enum branch_kind kind = code_call_before(&code, address, &target);
		if (kind == BRANCH_NONE)
			continue;
		target = kind == BRANCH_DIRECT ? code_past_stub(&code, target) : start_routine;
		if (leads_to_leaf(target, slot, leaf_function, MAX_TAIL_CALLS, leaf))
			return true;
		candidates++;
	}
	return false;
}

void recover_registers(struct registers *leaf, uintptr_t stack_top, uintptr_t start_routine)
{
	struct registers registers = *leaf;
	struct frame frame;

	walk_init(&walk, leaf, (struct stack_bounds){0}, &(struct stack_trace){0});
	walk.trace = NULL;
	view_init(&code, 0, 0);
	for (int depth = 0; depth < MAX_INNER_FRAMES; depth++) {
		if (lacks_tables(&registers) && step_without_tables(&registers))
			continue;
		if (registers.known & REGISTER_BIT(REGISTER_FP) ||
		    !describe(registers_code_address(&registers), &frame) ||
		    frame.is_signal_frame || is_root(&frame))
			return;
		int result = step(&frame, &registers);

		if (result == -ENODATA && frame.row.place[REGISTER_RETURN] == CFI_UNCHANGED) {
			if (depth > 0 ||
			    !recover_link_register(leaf, frame.function, stack_top, start_routine))
				return;
			registers = *leaf;
			continue;
		}
		if (result == -ENODATA)
			recover_frame_pointer(leaf, &frame, &registers, stack_top);
		if (result < 0)
			return;
	}
}
