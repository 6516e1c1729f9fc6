/* unloader LIBRARY ARGUMENT...: runs a library's main, closes the library, and goes on working. */
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
	void *library = dlopen(argv[1], RTLD_NOW);

	CHECK(library);
	CHECK(((int (*)(int, char **))dlsym(library, "main"))(argc - 1, argv + 1) == 0);
	CHECK(dlclose(library) == 0);
	CHECK(dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
	return 0;
}
