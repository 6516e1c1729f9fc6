/* In place of llvm_demangle.c, in a build that has found no libc++abi. */
#include "exporter/symbolize/worker/llvm_demangle.h"

bool llvm_demangle_name(const char *symbol, char *text, size_t capacity)
{
	(void)symbol, (void)capacity;
	*text = '\0';
	return false;
}
