/*
 * Interposes dlopen, to send the library's file to the exporter first. A host may delete a library
 * as soon as it has loaded it, and then only root can open it.
 *
 * dlopen takes its search path, $ORIGIN and namespace from the module that contains its return
 * address. So we must end in a jump, with the stack as we found it, which needs assembly.
 */
#include "collector/base/libc.h"
#include "collector/base/process.h"
#include "collector/control/helper.h"
#include "collector/control/link.h"
#include "collector/sampling/recording.h"

#include <dlfcn.h>
#include <string.h>

/* Returns the function to jump to. It makes raw system calls only, and so leaves errno alone. */
__attribute__((used)) void *loader_before_dlopen(const char *path, int flags);

void *loader_before_dlopen(const char *path, int flags)
{
	/* Without a slash, or with a variable, only the loader knows which file is meant. A filter
	 * that the host has installed may allow loading, and none of our calls. */
	if (path && !(flags & RTLD_NOLOAD) && strchr(path, '/') && !strchr(path, '$') &&
	    !helper_has_seen_filter() && recording_is_open() && process_is_ours())
		link_send_library(path);
	return libc()->dlopen;
}

__asm__(".pushsection .text\n"
	".globl dlopen\n"
	".type dlopen, %function\n"
	".p2align 4\n"
	"dlopen:\n"
	".cfi_startproc\n"
#if defined(__x86_64__)
	"endbr64\n"
	"sub $24, %rsp\n"
	".cfi_def_cfa_offset 32\n"
	"mov %rdi, (%rsp)\n"
	"mov %rsi, 8(%rsp)\n"
	"call loader_before_dlopen\n"
	"mov (%rsp), %rdi\n"
	"mov 8(%rsp), %rsi\n"
	"add $24, %rsp\n"
	".cfi_def_cfa_offset 8\n"
	"jmp *%rax\n"
#else
	"hint 34\n" /* bti c */
	"stp x29, x30, [sp, -32]!\n"
	".cfi_def_cfa_offset 32\n"
	".cfi_offset 29, -32\n"
	".cfi_offset 30, -24\n"
	"mov x29, sp\n"
	"stp x0, x1, [sp, 16]\n"
	"bl loader_before_dlopen\n"
	"mov x16, x0\n"
	"ldp x0, x1, [sp, 16]\n"
	"ldp x29, x30, [sp], 32\n"
	".cfi_def_cfa_offset 0\n"
	".cfi_restore 29\n"
	".cfi_restore 30\n"
	"br x16\n"
#endif
	".cfi_endproc\n"
	".size dlopen, . - dlopen\n"
	".popsection\n");
