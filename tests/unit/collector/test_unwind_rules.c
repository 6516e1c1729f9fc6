/* Compares our .eh_frame reader with libdw's, over every function of real libraries. */
#include "collector/unwind/modules.h"
#include "collector/unwind/rule.h"
#include "collector/unwind/unwind.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <link.h>

#define ADDRESS_STRIDE 23

static void expect_slot(Dwarf_Frame *frame, unsigned number, int64_t slot, uint64_t address)
{
	Dwarf_Op storage[3];
	Dwarf_Op *operations;
	size_t count;

	cr_assert_eq(dwarf_frame_register(frame, (int)number, storage, &operations, &count), 0);
	bool is_saved = count == 2 && operations[0].atom == DW_OP_call_frame_cfa;
	if ((is_saved ? (int64_t)operations[1].number : 0) != slot * 8)
		cr_assert_fail("register %u at %#lx", number, address);
}

static void expect_same_rule(Dwarf_Frame *frame, union rule rule, uint64_t address)
{
	static const unsigned bases[] = {REGISTER_SP, REGISTER_FP, REGISTER_SPARE};
	Dwarf_Op *cfa;
	size_t count;

	if (dwarf_frame_cfa(frame, &cfa, &count) != 0 || count != 1 || cfa->atom != DW_OP_bregx ||
	    cfa->number != bases[rule.base] || (int64_t)cfa->number2 != rule.cfa_offset)
		cr_assert_fail("the CFA at %#lx", address);
	expect_slot(frame, REGISTER_RETURN, rule.return_slot, address);
	expect_slot(frame, REGISTER_FP, rule.fp_slot, address);
	expect_slot(frame, REGISTER_SPARE, rule.spare_slot, address);
}

static void compare_library(const char *name)
{
	void *handle = dlopen(name, RTLD_NOW);
	struct mapped_module module;
	struct link_map *map;
	size_t simple = 0;
	size_t described = 0;

	cr_assert(handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0);
	cr_assert_eq(unwind_prepare(UNWINDER_EH_FRAME), 0);
	cr_assert(late_module_at((uintptr_t)map->l_ld, &module));
	elf_version(EV_CURRENT);
	Elf *elf = elf_begin(open(map->l_name, O_RDONLY), ELF_C_READ_MMAP, NULL);
	Dwarf_CFI *tables = dwarf_getcfi_elf(elf);
	cr_assert_not_null(tables);

	for (uint64_t address = 0; address < module.size; address += ADDRESS_STRIDE) {
		struct registers registers = {.pc = map->l_addr + address, .interrupted = true};
		struct memory_view code;
		struct cfi_row row;
		Dwarf_Frame *frame;
		union rule rule;

		if (dwarf_cfi_addrframe(tables, address, &frame) != 0)
			continue;
		view_init(&code, module.start, module.start + module.size);
		bool has_row = rule_derive(&code, module.eh_frame_header, &registers, &rule, &row);
		described++;
		if (has_row && rule.kind == RULE_SIMPLE) {
			expect_same_rule(frame, rule, address);
			simple++;
		}
		free(frame);
	}
	cr_expect_gt(described, 10000);
	cr_expect_gt(simple, described * 97 / 100, "%zu of %zu rules are simple", simple,
		     described);
	dwarf_cfi_end(tables);
	elf_end(elf);
}

Test(unwind_rules, match_libdw_in_libc)
{
	compare_library("libc.so.6");
}

Test(unwind_rules, match_libdw_in_the_cpp_library)
{
	compare_library("libstdc++.so.6");
}
