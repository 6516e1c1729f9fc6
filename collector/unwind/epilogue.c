#include "collector/unwind/epilogue.h"
#include "collector/unwind/instruction.h"

#define MAX_INSTRUCTIONS 4000
#define MAX_WAITING_PATHS 16
#define MAX_JUMPS 160
/* Enough to see that the end of a thread never returns: it calls exit, which calls _Exit. */
#define MAX_CALL_DEPTH 3
#define DIRECT_CALL_BYTES 5

enum base {
	BASE_SP, /* relative to the register's value where the search began */
	BASE_FP,
	BASE_LOST,
	/* These two are for values that are not on the stack. */
	STILL_IN_REGISTER,
	OVERWRITTEN,
};

struct place {
	int32_t base : 4;
	int32_t offset : 28;
};

/* Tracks where the caller's value of a register is. A path that starts in a prologue stores the
 * value and loads it again, so we also remember that store. */
struct tracked_value {
	struct place now;
	struct place stored_at;
	struct place when_stored;
};

struct path {
	uint64_t pc;
	struct place sp;
	struct place fp;
	struct tracked_value callers_fp;
	struct tracked_value return_address;
	/* For the alignment check in rule_at_return(): the last call made with the stack pointer at
	 * an even word, and the last at an odd word. Each is the call's target, 1 for an indirect
	 * call, or 0 for none. */
	uint64_t calls[2];
	bool is_in_epilogue; /* the stack has shrunk since the last branch */
};

struct search {
	struct memory_view *code;
	uint32_t *instructions_left;
	unsigned depth;
	bool lost_a_path;
	union rule fallback; /* found past a misaligned call; used only if there is no other rule */
	uint32_t waiting_count;
	uint32_t jump_count;
	struct path waiting[MAX_WAITING_PATHS];
	uint32_t jumps[MAX_JUMPS];
};

static union rule search_from(struct memory_view *code, uint32_t *instructions_left, unsigned depth,
			      struct path path);

static struct path path_at(uint64_t pc)
{
	const struct tracked_value untouched = {.now.base = STILL_IN_REGISTER,
						.stored_at.base = OVERWRITTEN};

	return (struct path){
		.pc = pc,
		.sp.base = BASE_SP,
		.fp.base = BASE_FP,
		.callers_fp = untouched,
		.return_address = untouched,
	};
}

static struct place moved(struct place place, int32_t amount)
{
	int64_t offset = (int64_t)place.offset + amount;

	if (offset < -RULE_MAX_CFA_OFFSET || offset > RULE_MAX_CFA_OFFSET)
		return (struct place){.base = BASE_LOST};
	return (struct place){place.base, (int32_t)offset};
}

static void access_value(struct tracked_value *value, struct place sp, struct stack_access access,
			 bool stores)
{
	struct place at = moved(sp, access.offset);

	if (!access.happens)
		return;
	if (!stores) {
		bool is_our_store =
			at.base == value->stored_at.base && at.offset == value->stored_at.offset;

		value->now = is_our_store ? value->when_stored : at;
	} else if (value->stored_at.base == OVERWRITTEN) { /* later stores spill some other value */
		value->stored_at = at;
		value->when_stored = value->now;
	}
}

static void note_call(struct path *path, uint64_t target)
{
	path->return_address.now.base = OVERWRITTEN;
	if (FIXED_RETURN_SLOT && path->sp.base != BASE_LOST)
		path->calls[path->sp.offset >> 3 & 1] = target ? target : 1;
}

static void apply(struct path *path, const struct instruction *instruction)
{
	/* An epilogue that uses the frame pointer that we started with must belong to the same
	 * function, so the calls on the way did return. */
	if (instruction->sp_source == SP_FROM_FP && path->fp.base == BASE_FP)
		path->calls[0] = path->calls[1] = 0;
	if (instruction->sp_source != SP_KEPT)
		path->sp = instruction->sp_source == SP_FROM_FP ? path->fp
								: (struct place){.base = BASE_LOST};
	path->sp = moved(path->sp, instruction->sp_before);
	access_value(&path->callers_fp, path->sp, instruction->fp, instruction->stores);
	access_value(&path->return_address, path->sp, instruction->return_address,
		     instruction->stores);
	path->sp = moved(path->sp, instruction->sp_after);
	if (instruction->points_fp_at_stack)
		path->fp = moved(path->sp, instruction->fp_from_sp);
	if (instruction->flow == FLOW_CALL)
		note_call(path, instruction->target);
	if (instruction->flow != FLOW_COMPUTED)
		path->is_in_epilogue = instruction->flow == FLOW_NEXT &&
				       (path->is_in_epilogue || instruction->sp_before > 0 ||
					instruction->sp_after > 0);
	path->pc += instruction->bytes;
}

/* Moves the path to `target`. Returns false if an equivalent path has been there before, or there
 * is no room to remember the jump. */
static bool jump(struct search *search, struct path *path, uint64_t target)
{
	uint32_t key = (uint32_t)target ^ (uint32_t)path->sp.offset << 21 ^
		       (uint32_t)(path->calls[0] != 0) << 22 ^
		       (uint32_t)(path->calls[1] != 0) << 23;

	for (uint32_t i = 0; i < search->jump_count; i++)
		if (search->jumps[i] == key)
			return false;
	if (search->jump_count == MAX_JUMPS) {
		search->lost_a_path = true;
		return false;
	}
	search->jumps[search->jump_count++] = key;
	path->pc = target;
	return true;
}

static void branch(struct search *search, struct path path, uint64_t target)
{
	if (search->waiting_count == MAX_WAITING_PATHS)
		search->lost_a_path = true;
	else if (jump(search, &path, target))
		search->waiting[search->waiting_count++] = path;
}

static bool pack_slot(struct place value, struct place cfa, int64_t *slot)
{
	int32_t offset = value.offset - cfa.offset;

	*slot = value.base == STILL_IN_REGISTER ? 0 : offset / 8;
	return value.base == STILL_IN_REGISTER ||
	       (value.base == cfa.base && (value.base == BASE_FP || value.offset >= 0) &&
		offset % 8 == 0 && offset < 0 && *slot >= -RULE_MAX_SLOT);
}

/*
 * Makes the rule for a path that has reached a return.
 *
 * After a call that never returns, a path runs on into the next function, and reaches a return that
 * is not ours. We can detect that. With a link register, the return address was never reloaded.
 * Without one, the call appears to have been made on a misaligned stack. Compilers do make such
 * calls, but only to a callee that they know, so we then search that callee to see whether it
 * returns.
 */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_CALL_DEPTH bounds it */
static union rule rule_at_return(struct search *search, const struct path *path)
{
	uint64_t misaligned = path->calls[!(path->sp.offset >> 3 & 1)];
	int64_t return_slot;
	int64_t fp_slot;

	if (path->return_address.now.base == OVERWRITTEN)
		return (union rule){.kind = RULE_ROOT};
	if (path->sp.base == BASE_LOST || misaligned == 1 ||
	    (misaligned && search->depth == MAX_CALL_DEPTH))
		return (union rule){.kind = RULE_NONE};
	if (misaligned) {
		union rule callee = search_from(search->code, search->instructions_left,
						search->depth + 1, path_at(misaligned));

		if (callee.kind != RULE_SIMPLE)
			return callee;
	}
	if (path->sp.offset < 0 || !pack_slot(path->return_address.now, path->sp, &return_slot) ||
	    !pack_slot(path->callers_fp.now, path->sp, &fp_slot))
		return (union rule){.kind = RULE_NONE};
	union rule rule = {
		.kind = RULE_SIMPLE,
		.base = path->sp.base == BASE_SP ? RULE_FROM_SP : RULE_FROM_FP,
		.return_slot = return_slot,
		.fp_slot = fp_slot,
		.cfa_offset = path->sp.offset,
	};

	if (!misaligned)
		return rule;
	search->fallback = rule;
	return (union rule){.kind = RULE_NONE};
}

/* RULE_ROOT when this path leads to no return. */
/* NOLINTNEXTLINE(misc-no-recursion): MAX_CALL_DEPTH bounds it */
static union rule follow(struct search *search, struct path path)
{
	struct instruction instruction;

	while (*search->instructions_left &&
	       instruction_decode(search->code, path.pc, &instruction)) {
		--*search->instructions_left;
		apply(&path, &instruction);
		if (instruction.flow == FLOW_RETURN ||
		    (instruction.flow == FLOW_COMPUTED && path.is_in_epilogue))
			return rule_at_return(search, &path);
		if (instruction.flow == FLOW_COMPUTED)
			break;
		if (instruction.flow == FLOW_TRAP ||
		    (instruction.flow == FLOW_JUMP && !jump(search, &path, instruction.target)))
			return (union rule){.kind = RULE_ROOT};
		if (instruction.flow == FLOW_BRANCH)
			branch(search, path, instruction.target);
	}
	return (union rule){.kind = RULE_NONE};
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_CALL_DEPTH bounds it */
static union rule search_from(struct memory_view *code, uint32_t *instructions_left, unsigned depth,
			      struct path path)
{
	struct search search = {
		.code = code,
		.instructions_left = instructions_left,
		.depth = depth,
		.waiting_count = 1,
		.waiting = {path},
	};

	while (search.waiting_count > 0) {
		union rule rule = follow(&search, search.waiting[--search.waiting_count]);

		if (rule.kind == RULE_SIMPLE)
			return rule;
		search.lost_a_path |= rule.kind == RULE_NONE;
	}
	if (search.fallback.kind == RULE_SIMPLE)
		return search.fallback;
	return (union rule){.kind = search.lost_a_path ? RULE_NONE : RULE_ROOT};
}

/* The target of the call that left this return address, or 0. */
static uint64_t callee_before(struct memory_view *code, uint64_t pc)
{
	struct instruction call;

	return FIXED_RETURN_SLOT && instruction_decode(code, pc - DIRECT_CALL_BYTES, &call) &&
			       call.flow == FLOW_CALL && call.bytes == DIRECT_CALL_BYTES
		       ? call.target
		       : 0;
}

union rule epilogue_rule(struct memory_view *code, const struct registers *registers)
{
	uint32_t instructions_left = MAX_INSTRUCTIONS;
	struct path path = path_at(registers->pc);

	if (!registers->interrupted)
		note_call(&path, callee_before(code, registers->pc));
	return search_from(code, &instructions_left, 0, path);
}
