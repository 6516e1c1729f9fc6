/* Compares unwind rules inferred from instructions with the compiler's, over a real library. */
#include "collector/unwind/epilogue.h"
#include "collector/unwind/instruction.h"
#include "collector/unwind/modules.h"
#include "collector/unwind/unwind.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <link.h>

#define INSTRUCTION_STRIDE 7

struct tally {
	size_t tried;
	size_t same;
	size_t different;
	size_t never_return;
};

static bool agree(union rule inferred, union rule from_table)
{
	/* With a frame pointer the CFA can be given by either register, so compare like bases
	 * only. */
	if (inferred.base == from_table.base && inferred.cfa_offset != from_table.cfa_offset)
		return false;
	/* Unwind tables keep naming a register's stack slot after the register has been
	 * restored. */
	return (inferred.return_slot == from_table.return_slot || inferred.return_slot == 0) &&
	       (inferred.fp_slot == from_table.fp_slot || inferred.fp_slot == 0);
}

static void compare_at(struct memory_view *code, const struct mapped_module *module,
		       struct registers at, struct tally *tally)
{
	struct cfi_row row;
	union rule from_table;

	if (!rule_derive(code, module->eh_frame_header, &at, &from_table, &row) ||
	    from_table.kind != RULE_SIMPLE)
		return;

	union rule inferred = epilogue_rule(code, &at);
	tally->tried++;
	tally->never_return += inferred.kind == RULE_ROOT;
	if (inferred.kind == RULE_SIMPLE)
		++*(agree(inferred, from_table) ? &tally->same : &tally->different);
}

static bool is_padding(const struct instruction *instruction, bool follows_an_end, uint64_t pc)
{
	uint8_t first = *(const uint8_t *)pc;

	return follows_an_end && instruction->flow == FLOW_NEXT &&
	       (INSTRUCTION_ALIGNMENT == 1 ? first == 0x90 || first == 0x66 || first == 0x0f
					   : *(const uint32_t *)pc == 0xd503201f);
}

static void compare_library(const char *name)
{
	void *handle = dlopen(name, RTLD_NOW);
	struct frame_description function;
	struct mapped_module module;
	struct memory_view code;
	struct tally tally = {0};
	struct link_map *map;
	size_t count = 0;

	cr_assert(handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0);
	cr_assert_eq(unwind_prepare(UNWINDER_EH_FRAME), 0);
	cr_assert(late_module_at((uintptr_t)map->l_ld, &module));
	view_init(&code, module.start, module.eh_frame_header);

	for (uint64_t pc = module.start; pc < module.eh_frame_header; pc += 16) {
		struct instruction instruction;
		bool follows_an_end = false;

		if (!eh_frame_find(&code, module.eh_frame_header, pc, &function))
			continue;
		uint64_t end = function.code_start + function.code_bytes;
		for (uint64_t at = function.code_start;
		     at < end && instruction_decode(&code, at, &instruction);
		     at += instruction.bytes) {
			if (is_padding(&instruction, follows_an_end, at))
				continue;
			follows_an_end = instruction.flow != FLOW_NEXT;
			if (++count % INSTRUCTION_STRIDE)
				continue;
			compare_at(&code, &module,
				   (struct registers){.pc = at, .interrupted = true}, &tally);
			if (instruction.flow == FLOW_CALL)
				compare_at(&code, &module,
					   (struct registers){.pc = at + instruction.bytes},
					   &tally);
		}
		pc = (end - 1) & ~UINT64_C(15);
	}
	cr_log_info("%zu tried, %zu the same, %zu different, %zu never return", tally.tried,
		    tally.same, tally.different, tally.never_return);
	cr_expect_gt(tally.tried, 10000);
	cr_expect_gt(tally.same, tally.tried * 90 / 100);
	cr_expect_lt(tally.different, tally.tried / 200);
}

Test(unwind_epilogue, matches_the_tables_in_libc)
{
	compare_library("libc.so.6");
}

Test(unwind_epilogue, survives_any_bytes)
{
	static uint8_t bytes[1 << 14];
	struct memory_view code;
	unsigned seed = 1;
	size_t answered = 0;

	for (size_t i = 0; i < sizeof bytes; i++)
		bytes[i] = (uint8_t)(rand_r(&seed) >> 8);
	view_init(&code, (uintptr_t)bytes, (uintptr_t)bytes + sizeof bytes);
	for (size_t i = 0; i < sizeof bytes; i += 4) {
		struct registers at = {.pc = (uintptr_t)bytes + i, .interrupted = i % 8};
		union rule rule = epilogue_rule(&code, &at);

		answered += rule.kind != RULE_NONE;
		if (rule.kind == RULE_SIMPLE && (rule.cfa_offset < 0 || rule.return_slot > 0))
			cr_assert_fail("a frame below the stack pointer, at %zu", i);
	}
	cr_expect_lt(answered, sizeof bytes / 4);
}
