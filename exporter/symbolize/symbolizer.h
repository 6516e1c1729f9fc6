/* Names addresses. One thread at a time may use a symbolizer; calls can take seconds. */
#ifndef EXPORTER_SYMBOLIZE_SYMBOLIZER_H
#define EXPORTER_SYMBOLIZE_SYMBOLIZER_H

#include "exporter/model/module.h"
#include "shm/settings/settings.h"

struct symbolizer;

/* Strings are never NULL, and need not be UTF-8. */
struct symbol_line {
	const char *function;    /* demangled */
	const char *system_name; /* as the linker knows it */
	const char *file;        /* "" when unknown */
	uint32_t line;           /* 0 when unknown */
	uint32_t start_line;
};

/* Called once for each address, in any order. `lines` run from the innermost inlined function to
 * the one that holds the code, and are valid during the call. A function without a name has one
 * line, whose name is the module's offset name for its start. No lines: not even that is known. */
typedef void symbol_callback(void *context, size_t index, const struct symbol_line *lines,
			     size_t line_count);

/* The symbolizers that a process has used divide `symbol-cache` among them. */
struct symbolizer *symbolizer_new(const struct settings *settings);
/* One that names only interpreters' frames, whose names no file but their ring holds. */
struct symbolizer *symbolizer_new_for_rings(void);
void symbolizer_free(struct symbolizer *symbolizer);
/* Lets the worker load while the caller does other work. A failure shows at the first look-up. */
void symbolizer_warm_up(struct symbolizer *symbolizer);

/* `addresses` are as in the ELF file, without the load bias. Answers are cached for each copy of a
 * file. */
void symbolizer_resolve(struct symbolizer *symbolizer, struct module *module,
			const uint64_t *addresses, size_t count, symbol_callback *callback,
			void *context);

typedef void symbol_resolver(void *own_context, struct module *module, const uint64_t *addresses,
			     size_t count, symbol_callback *callback, void *context);
/* From now on `resolver` answers in the symbolizer's place. */
void symbolizer_delegate(struct symbolizer *symbolizer, symbol_resolver *resolver,
			 void *own_context);

/* Any thread. From this CLOCK_MONOTONIC time on, look-ups are given up instead of waited for. */
void symbolizer_set_deadline(struct symbolizer *symbolizer, uint64_t deadline_ns);

/* Changes how long the worker may take over one address, and how long it stays when idle. */
void symbolizer_set_patience(struct symbolizer *symbolizer, uint32_t answer_ms, uint32_t idle_ms);

/* What the cached answers and the perf maps' entries take up now. */
size_t symbolizer_cache_bytes(const struct symbolizer *symbolizer);

/* Look-ups run in a copy of the calling program, so that a bad file crashes only that. Call this
 * first in main(): in the copy it never returns. */
void symbolizer_worker_entry(int argc, char **argv);

#endif
