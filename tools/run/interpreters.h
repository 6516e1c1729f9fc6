/* The variables that make an interpreter load our binding by itself. */
#ifndef TOOLS_RUN_INTERPRETERS_H
#define TOOLS_RUN_INTERPRETERS_H

/* Changes our own environment. `library` is the collector's absolute path. */
int interpreters_hook(const char *library);

#endif
