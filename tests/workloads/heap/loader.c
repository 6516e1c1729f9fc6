/* loader LIBRARY [ARGUMENT]...: a C program that loads a library RTLD_LOCAL and runs its main.
 */
#include "tests/workloads/hosts/scenario.h"

#include <dlfcn.h>

int main(int argc, char **argv)
{
	void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;

	CHECK(library);
	int status = ((int (*)(int, char **))dlsym(library, "main"))(argc - 1, argv + 1);
	CHECK(dlclose(library) == 0);
	return status;
}
