/* The CPU time, wall time and memory of a pprof file, as a profile. */
#ifndef TOOLS_COMMAND_DIFF_PPROF_IMPORT_H
#define TOOLS_COMMAND_DIFF_PPROF_IMPORT_H

#include "exporter/model/profile.h"
#include "exporter/rules/rules.h"

/* `rules` may be NULL. `error` omits the path. */
int pprof_import(const char *path, const struct rules *rules, struct profile **out,
		 struct settings_error *error);

#endif
