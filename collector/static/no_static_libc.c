/*
 * With libc linked statically there is no way to its functions from ours that stand in front of
 * them, and the program would crash. These names exist only in a static glibc and a static musl,
 * so such a link fails instead, with the section's name as the linker's message.
 */
__asm__(".pushsection \"ringprof needs a dynamically linked libc: link without -static\", \"a\"\n"
	".globl _dl_non_dynamic_init, __init_libc\n"
	".hidden _dl_non_dynamic_init, __init_libc\n"
	"_dl_non_dynamic_init:\n"
	"__init_libc:\n"
	".byte 0\n"
	".popsection");
