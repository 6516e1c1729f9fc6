/* Only in libringprof.a: leaves the work to libringprof.so if the process has that too, as under
 * `ringprof run`, so that there is one profiler and one set of tags. */
#include "collector/base/linkage.h"
#include "collector/static/forward.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdint.h>
#include <string.h>

#define SHARED_NAME "libringprof.so"

/* From one_object.ld. */
__attribute__((visibility("hidden"))) extern struct forward forwards_start[];
__attribute__((visibility("hidden"))) extern struct forward forwards_end[];

/* These point to the loader's own strings, which stay valid: neither module is ever unloaded. */
struct paths {
	const char *shared;
	const char *own; /* NULL when we are in the program itself */
	bool is_past_program;
};

static _Atomic bool has_begun;
static _Atomic bool defers_to_shared;
static _Atomic bool is_interposing;

static bool is_our_code(const void *address)
{
	return (uintptr_t)address >= (uintptr_t)linkage_code_start &&
	       (uintptr_t)address < (uintptr_t)linkage_code_end;
}

static int note_module(struct dl_phdr_info *module, size_t size, void *argument)
{
	(void)size;
	struct paths *paths = argument;
	const char *path = module->dlpi_name ? module->dlpi_name : "";
	const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	bool is_ours = false;

	for (size_t i = 0; i < module->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &module->dlpi_phdr[i];

		is_ours |= segment->p_type == PT_LOAD &&
			   (uintptr_t)linkage_code_start - module->dlpi_addr - segment->p_vaddr <
				   segment->p_memsz;
	}
	if (is_ours && paths->is_past_program)
		paths->own = path;
	if (!is_ours && !paths->shared && strncmp(name, SHARED_NAME, strlen(SHARED_NAME)) == 0)
		paths->shared = path;
	paths->is_past_program = true;
	return 0;
}

static void point_at(void *shared, void *libc_scope)
{
	for (struct forward *forward = forwards_start; forward < forwards_end; forward++) {
		void *found = !shared                  ? NULL
			      : forward->is_interposer ? dlsym(libc_scope, forward->name)
						       : dlsym(shared, forward->name);

		/* A function that an older libringprof.so lacks stays ours, and does nothing, since
		 * this copy is turned off. */
		atomic_store(&forward->target, found ? (forward_target)found : forward->own);
	}
}

/* Never waits for another caller, since the loader may allocate, and the allocator may call back
 * into this function. */
static void resolve_all(void)
{
	struct paths paths = {0};

	if (atomic_load(&has_begun))
		return;
	dl_iterate_phdr(note_module, &paths);
	atomic_store(&defers_to_shared, paths.shared != NULL);
	if (atomic_exchange(&has_begun, true))
		return;

	int saved_errno = errno;
	/* Our handler and the threads' destructors are never removed, so the module must never be
	 * unloaded. */
	void *own = paths.own ? dlopen(paths.own, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE) : NULL;
	void *shared = paths.shared ? dlopen(paths.shared, RTLD_LAZY | RTLD_NOLOAD) : NULL;
	/* If our library hides the interposers, they are not in the lookup order, so RTLD_NEXT has
	 * no place to continue from. */
	bool is_hidden = own && !is_our_code(dlsym(own, "pthread_create"));

	atomic_store(&is_interposing, is_our_code(dlsym(RTLD_DEFAULT, "pthread_create")));
	point_at(shared, is_hidden ? RTLD_DEFAULT : RTLD_NEXT);
	dlerror();
	errno = saved_errno;
}

forward_target forward_resolve(const struct forward *forward)
{
	resolve_all();
	forward_target target = atomic_load(&forward->target);

	return target ? target : forward->own;
}

bool linkage_defers_to_shared(void)
{
	resolve_all();
	return atomic_load(&defers_to_shared);
}

bool linkage_is_interposing(void)
{
	return atomic_load(&is_interposing);
}

/* Before the host's own constructors, which may start threads or install a seccomp filter. */
__attribute__((constructor(101))) static void resolve_at_load(void)
{
	resolve_all();
}
