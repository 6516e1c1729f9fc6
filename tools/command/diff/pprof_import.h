/* A pprof file of any tool, with all its sample types. */
#ifndef TOOLS_COMMAND_DIFF_PPROF_IMPORT_H
#define TOOLS_COMMAND_DIFF_PPROF_IMPORT_H

#include "exporter/symbolize/rules/rules.h"
#include "tools/command/diff/input.h"

/* `rules` may be NULL. `error` omits the path. */
int pprof_import(const char *path, const struct rules *rules, struct diff_input *out,
		 struct error *error);

#endif
