#include "tools/lib/run/jemalloc_options.h"
#include "shm/ring/memory_layout.h"
#include "shm/settings/table.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* A jemalloc that is built with a symbol prefix reads a prefixed variable. Rust's crates use
 * _RJEM_, and the usual prefix is JE_. */
static const char *const variables[] = {"MALLOC_CONF", "_RJEM_MALLOC_CONF", "JE_MALLOC_CONF"};

/* If an option is given twice the later value wins, so ours go last. */
static int add_options(const char *variable, const char *options)
{
	const char *own = getenv(variable);
	char *joined;

	own = own ? own : "";
	size_t length = strlen(own);
	while (length && strchr(", \t\r\n", own[length - 1]))
		length--;
	if (asprintf(&joined, "%.*s%s%s", (int)length, own, length ? "," : "", options) < 0)
		return -ENOMEM;

	int result = setenv(variable, joined, 1) < 0 ? -errno : 0;
	free(joined);
	return result;
}

int jemalloc_options_set(const struct settings *settings)
{
	char options[64] = "prof:true";
	int result = 0;

	if (!settings_use_jemalloc(settings))
		return 0;
	if (settings_is_given(settings, SETTING_FIELD(heap_interval_bytes)))
		snprintf(options, sizeof options, "prof:true,lg_prof_sample:%u",
			 jemalloc_exponent_for(settings->heap_interval_bytes));
	for (size_t i = 0; result == 0 && i < sizeof variables / sizeof *variables; i++)
		result = add_options(variables[i], options);
	return result;
}
