/*
 * Does what each line of its input says, and then prints "ok":
 *   load PATH   opens a plugin, without running it
 *   burn        runs that plugin, or else its own copy of one
 */
#include "tests/workloads/exporter/plugin.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(void)
{
	void (*burn)(void) = plugin_burn;
	char line[4096];

	while (fgets(line, sizeof line, stdin)) {
		line[strcspn(line, "\n")] = '\0';
		if (strncmp(line, "load ", 5) == 0) {
			void *plugin = dlopen(line + 5, RTLD_NOW);

			if (!plugin)
				return 1;
			burn = (void (*)(void))dlsym(plugin, "plugin_burn");
		} else if (strcmp(line, "burn") == 0) {
			burn();
		}
		puts("ok");
		fflush(stdout);
	}
	return 0;
}
