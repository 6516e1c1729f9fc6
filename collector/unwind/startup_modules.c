/* Lists the modules that were loaded with the program, and finds them by address. */
#include "collector/base/libc_kind.h"
#include "collector/base/linkage.h"
#include "collector/unwind/module_table.h"
#include "collector/unwind/modules.h"
#include "shm/base/hot_path.h"
#include "shm/base/raw_syscall.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>

/* Any beyond these are treated as if they had been loaded later. */
#define MAX_STARTUP_MODULES 1024
/* A module that the collector is statically linked into is listed in three pieces: before our code,
 * our code, and after it. */
#define EXTRA_PIECES 2

/* The heap hooks' frames are left out of stacks, like the collector's. */
#define HEAP_HOOKS_SONAME "libringprof-heap.so.0"

/* A copy of the loader's list, in load order. Its pointers are valid only under the loader's
 * lock. */
struct listed_module {
	const char *path;
	const char *soname;
	const char *strings;
	const ElfW(Dyn) * dynamic;
	const ElfW(Phdr) * headers;
	size_t header_count;
	uintptr_t bias;
};

static struct listed_module listed[MAX_STARTUP_MODULES];
static size_t listed_count;

/* `modules` is one of these two arrays, sorted by address. The small one is enough for most
 * programs, and lies with the rest of the handler's data, so a sample touches fewer pages. */
static struct mapped_module many_modules[MAX_STARTUP_MODULES + EXTRA_PIECES];
HOT_DATA static struct mapped_module few_modules[26];
HOT_DATA static struct mapped_module *modules = few_modules;
HOT_DATA static size_t module_count;
static bool interposed;

static void read_dynamic_section(struct listed_module *module)
{
	const ElfW(Dyn) *soname = NULL;

	for (const ElfW(Dyn) *entry = module->dynamic; entry->d_tag != DT_NULL; entry++) {
		uintptr_t address = entry->d_un.d_ptr;

		if (entry->d_tag == DT_SONAME)
			soname = entry;
		/* The loader relocates this entry in most modules, but not in all. */
		if (entry->d_tag == DT_STRTAB)
			module->strings =
				(const char *)(address < module->bias ? module->bias + address
								      : address);
	}
	if (soname && module->strings)
		module->soname = module->strings + soname->d_un.d_val;
}

static int list_module(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)size;
	(void)unused;
	struct listed_module *module = &listed[listed_count++];

	*module = (struct listed_module){
		.path = info->dlpi_name ? info->dlpi_name : "",
		.soname = "",
		.headers = info->dlpi_phdr,
		.header_count = info->dlpi_phnum,
		.bias = info->dlpi_addr,
	};
	for (size_t i = 0; i < module->header_count; i++)
		if (module->headers[i].p_type == PT_DYNAMIC)
			module->dynamic =
				(const ElfW(Dyn) *)(module->bias + module->headers[i].p_vaddr);
	if (module->dynamic)
		read_dynamic_section(module);
	return listed_count == MAX_STARTUP_MODULES;
}

/* Returns the index of the first module from `first` on that has this name, or listed_count. */
static size_t find_listed(const char *name, size_t first)
{
	for (size_t i = first; i < listed_count; i++) {
		const char *slash = strrchr(listed[i].path, '/');

		if (strcmp(listed[i].soname, name) == 0 || strcmp(listed[i].path, name) == 0 ||
		    (slash && strcmp(slash + 1, name) == 0))
			return i;
	}
	return listed_count;
}

/* Start-up modules come first in the list: the program, the preloaded libraries, and all their
 * dependencies. The loader doesn't mark where they end, and dlopen may have been called already, so
 * we follow the DT_NEEDED entries. */
static size_t count_startup_modules(void)
{
	size_t count = 1;

	if (LIBC_IS_MUSL) /* which never unloads anything */
		return listed_count;
	for (size_t i = 0; i < count; i++) {
		if (!listed[i].strings)
			continue;
		for (const ElfW(Dyn) *entry = listed[i].dynamic; entry->d_tag != DT_NULL; entry++) {
			if (entry->d_tag != DT_NEEDED)
				continue;
			const char *name = listed[i].strings + entry->d_un.d_val;
			size_t found = find_listed(name, count);
			if (found < listed_count && find_listed(name, 0) == found)
				count = found + 1;
		}
	}
	return count;
}

static bool is_musl(const struct module_image *image)
{
	return LIBC_IS_MUSL &&
	       (uintptr_t)dl_iterate_phdr - image->start < image->end - image->start;
}

/* Whether the module provides libc functions that we interpose. */
static bool is_part_of_libc(const struct listed_module *module, const struct module_image *image)
{
	return is_musl(image) || strcmp(module->soname, LIBC_NAME) == 0 ||
	       (LIBPTHREAD_IS_SEPARATE && strcmp(module->soname, "libpthread.so.0") == 0);
}

static const char *program_path(void)
{
	static char path[PATH_MAX];

	/* AT_BASE is 0 when the program was started by running the loader. /proc/self/exe is then
	 * the loader. */
	if (getauxval(AT_BASE) &&
	    raw_syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof path - 1) > 0)
		return path;
	return getauxval(AT_EXECFN) ? (const char *)getauxval(AT_EXECFN) : "";
}

static void keep_module(const struct module_image *image, uint32_t number, bool is_collector)
{
	size_t place = module_count++;
	/* The kernel may leave a hole between the code and the data of an older ld.so, and mmap may
	 * put another module there. So the range of ld.so ends where its code does. */
	uintptr_t end = image->start == getauxval(AT_BASE) ? image->code_end : image->end;

	for (; place > 0 && modules[place - 1].start > image->start; place--)
		modules[place] = modules[place - 1];
	modules[place] = (struct mapped_module){
		.start = image->start,
		.size = end - image->start,
		.frame_shift = frame_make(number, 0),
		.eh_frame_header = image->eh_frame_header,
		.direct_start = image->tables_start,
		.direct_end = image->tables_end,
		.is_collector = is_collector,
		.lacks_tables = is_musl(image) || image->start == getauxval(AT_SYSINFO_EHDR),
	};
}

/* Lists the module in three pieces. The collector's piece gets no module number, so that its rules
 * have cache keys of their own. */
static void keep_module_around_us(const struct module_image *image, uint32_t number)
{
	uintptr_t ends[] = {(uintptr_t)linkage_code_start, (uintptr_t)linkage_code_end, image->end};
	struct module_image piece = *image;

	for (size_t i = 0; i <= EXTRA_PIECES; i++, piece.start = piece.end) {
		piece.end = ends[i];
		keep_module(&piece, i == 1 ? 0 : number, i == 1);
	}
}

/* This is a dl_iterate_phdr callback only in order to run under the loader's lock, which is
 * recursive. */
static int scan_under_loader_lock(struct dl_phdr_info *info, size_t size, void *unused)
{
	(void)info;
	(void)size;
	struct memory_view view;
	bool passed_libc = false;

	listed_count = 0;
	dl_iterate_phdr(list_module, unused);
	size_t startup_count = count_startup_modules();
	if (startup_count + EXTRA_PIECES >= sizeof few_modules / sizeof *few_modules)
		modules = many_modules;
	view_init(&view, 1, UINTPTR_MAX);

	for (size_t i = 0; i < listed_count; i++) {
		const struct listed_module *module = &listed[i];
		struct module_image image;

		if (!module_image_read(&view, (uintptr_t)module->headers, module->header_count,
				       module->bias, &image))
			continue;
		/* The collector counts as a start-up module even when loaded late, since it is
		 * linked with -z nodelete. Compare with code_end, because we may lie in the hole
		 * between another module's code and its data. */
		bool is_ours = (uintptr_t)scan_under_loader_lock - image.start <
			       image.code_end - image.start;
		if (is_ours)
			interposed = i < startup_count && !passed_libc;
		else if (i >= startup_count)
			continue;
		passed_libc |= is_part_of_libc(module, &image);

		uint8_t flags = i == 0                                      ? MODULE_EXECUTABLE
				: image.start == getauxval(AT_SYSINFO_EHDR) ? MODULE_VDSO
									    : 0;
		uint32_t number = module_table_add(
			&image, flags, &view, (uintptr_t)(i == 0 ? program_path() : module->path));
		if (number && is_ours && linkage_is_static())
			keep_module_around_us(&image, number);
		else if (number)
			keep_module(&image, number,
				    (is_ours && i != 0) ||
					    strcmp(module->soname, HEAP_HOOKS_SONAME) == 0);
	}
	return 1;
}

int startup_modules_scan(void)
{
	if (module_count == 0)
		dl_iterate_phdr(scan_under_loader_lock, NULL);
	return module_count ? 0 : -ENOEXEC;
}

bool startup_modules_interposed(void)
{
	return linkage_is_static() ? linkage_is_interposing() : interposed;
}

HOT_CODE const struct mapped_module *startup_module_at(uintptr_t address)
{
	size_t first = 0;

	for (size_t count = module_count; count > 1; count -= count / 2)
		if (modules[first + count / 2].start <= address)
			first += count / 2;
	return address - modules[first].start < modules[first].size ? &modules[first] : NULL;
}
