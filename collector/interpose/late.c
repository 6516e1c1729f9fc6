#include "collector/interpose/late.h"
#include "collector/base/kernel.h"
#include "collector/base/libc.h"
#include "collector/control/helper.h"
#include "collector/unwind/modules.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#if defined(__x86_64__)
#define RELOCATION_OF_CALL R_X86_64_JUMP_SLOT
#define RELOCATION_OF_ADDRESS R_X86_64_GLOB_DAT
#else
#define RELOCATION_OF_CALL R_AARCH64_JUMP_SLOT
#define RELOCATION_OF_ADDRESS R_AARCH64_GLOB_DAT
#endif

#define FOR_EACH_CALL(apply)                                                                       \
	apply(unshare) apply(setns) apply(prctl) apply(syscall) apply(capset) apply(setuid)        \
		apply(setreuid) apply(setresuid) apply(fork) apply(umount) apply(umount2)          \
			apply(fopen) apply(fopen64) apply(pthread_sigmask) apply(sigprocmask)
/* Declared by symbol name, since only the address is needed. The linker binds these to our own
 * interposers. */
#define DECLARE(name) extern void own_##name(void) __asm__(#name);
#define DESCRIBE(name) {#name, own_##name, false},

FOR_EACH_CALL(DECLARE)

static struct call {
	const char *name;
	void (*ours)(void);
	bool is_wanted;
} calls[] = {FOR_EACH_CALL(DESCRIBE)};

struct module {
	uintptr_t base;
	const ElfW(Sym) * symbols;
	const char *names;
	/* The pages that the loader made read-only once it had filled them. */
	uintptr_t protected_start;
	uintptr_t protected_end;
};

static void rewrite_slot(const struct module *module, uintptr_t slot, void (*function)(void))
{
	size_t page_bytes = getauxval(AT_PAGESZ);
	void *page = (void *)(slot & -page_bytes);
	bool is_protected = slot >= (module->protected_start & -page_bytes) &&
			    slot < (module->protected_end & -page_bytes);

	if (is_protected && mprotect(page, page_bytes, PROT_READ | PROT_WRITE) < 0)
		return;
	atomic_store((_Atomic uintptr_t *)slot, (uintptr_t)function);
	if (is_protected)
		mprotect(page, page_bytes, PROT_READ);
}

static void rewrite_table(const struct module *module, uintptr_t table, size_t table_bytes)
{
	const ElfW(Rela) *relocations = (const ElfW(Rela) *)table;

	for (size_t i = 0; relocations && i < table_bytes / sizeof *relocations; i++) {
		uint32_t type = ELF64_R_TYPE(relocations[i].r_info);
		const ElfW(Sym) *symbol = &module->symbols[ELF64_R_SYM(relocations[i].r_info)];

		if ((type != RELOCATION_OF_CALL && type != RELOCATION_OF_ADDRESS) ||
		    symbol->st_shndx != SHN_UNDEF)
			continue;
		for (size_t k = 0; k < sizeof calls / sizeof *calls; k++)
			if (calls[k].is_wanted &&
			    strcmp(module->names + symbol->st_name, calls[k].name) == 0)
				rewrite_slot(module, module->base + relocations[i].r_offset,
					     calls[k].ours);
	}
}

static void rewrite_module(struct module *module, const ElfW(Dyn) * entry)
{
	uintptr_t values[DT_JMPREL + 1] = {0};

	for (; entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag < 0 || entry->d_tag > DT_JMPREL)
			continue;
		/* Some loaders relocate the addresses among these, and some don't. */
		bool is_size = entry->d_tag == DT_RELASZ || entry->d_tag == DT_PLTRELSZ;
		values[entry->d_tag] =
			entry->d_un.d_ptr +
			(!is_size && entry->d_un.d_ptr < module->base ? module->base : 0);
	}
	module->symbols = (const ElfW(Sym) *)values[DT_SYMTAB];
	module->names = (const char *)values[DT_STRTAB];
	rewrite_table(module, values[DT_JMPREL], values[DT_PLTRELSZ]);
	rewrite_table(module, values[DT_RELA], values[DT_RELASZ]);
}

/* Rewrites only start-up modules and Python. Any other library may be half loaded by another
 * thread, or about to be unloaded. */
static int visit_module(struct dl_phdr_info *info, size_t size, void *python_code)
{
	struct module module = {.base = info->dlpi_addr};
	const ElfW(Dyn) *dynamic = NULL;
	bool stays = false;

	(void)size;
	for (const ElfW(Phdr) *segment = info->dlpi_phdr;
	     segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
		uintptr_t start = module.base + segment->p_vaddr;

		if (segment->p_type == PT_DYNAMIC)
			dynamic = (const ElfW(Dyn) *)start;
		if (segment->p_type == PT_GNU_RELRO) {
			module.protected_start = start;
			module.protected_end = start + segment->p_memsz;
		}
		if (segment->p_type == PT_LOAD)
			stays |= startup_module_at(start) ||
				 (uintptr_t)python_code - start < segment->p_memsz;
	}
	if (stays && dynamic)
		rewrite_module(&module, dynamic);
	return 0;
}

void late_interpose(void)
{
	static bool is_done;

	if (is_done || startup_modules_interposed() || !helper_is_running())
		return;
	is_done = true;
	/* Leave alone a function that another library interposes. Ours calls libc's directly, and
	 * would bypass that library. */
	for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
		calls[i].is_wanted =
			dlsym(RTLD_DEFAULT, calls[i].name) == libc_find_own(calls[i].name);
	dl_iterate_phdr(visit_module, dlsym(RTLD_DEFAULT, "Py_Initialize"));
	kernel_find_fast_clock(); /* safe, since our prctl will see PR_SET_TSC */
	/* Clear it, or the host's dlerror() would report our failed lookups. */
	dlerror();
}
