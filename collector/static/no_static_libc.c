/*
 * Makes a link with a static libc fail. Our interposers could not find libc's functions there, and
 * the program would crash. These names exist only in a static glibc and a static musl, so the
 * linker reports a duplicate, and prints the section's name as the message.
 */
__asm__(".pushsection \"ringprof needs a dynamically linked libc: link without -static\", \"a\"\n"
	".globl _dl_non_dynamic_init, __init_libc\n"
	".hidden _dl_non_dynamic_init, __init_libc\n"
	"_dl_non_dynamic_init:\n"
	"__init_libc:\n"
	".byte 0\n"
	".popsection");
