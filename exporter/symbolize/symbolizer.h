/*
 * Turns addresses into function names, files and lines.
 *
 * A process makes one symbol service, which holds the cache and the worker processes. Each thread
 * that needs names makes a symbolizer: its own client of the service, with its own deadline.
 */
#ifndef EXPORTER_SYMBOLIZE_SYMBOLIZER_H
#define EXPORTER_SYMBOLIZE_SYMBOLIZER_H

#include "exporter/model/module.h"
#include "shm/settings/settings.h"

struct symbol_service;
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
 * line, named after its start address (module_format_offset_name). If even the start is unknown,
 * there are no lines. */
typedef void symbol_callback(void *context, size_t index, const struct symbol_line *lines,
			     size_t line_count);

/* Copies what it needs from `settings`. No process is started until a look-up needs one. */
struct symbol_service *symbol_service_new(const struct settings *settings);
/* Free its symbolizers first. */
void symbol_service_free(struct symbol_service *service);
/* Starts a worker process, so that it loads while the caller does other work. A failure is reported
 * at the first look-up. */
void symbol_service_warm_up(struct symbol_service *service);
/* For tests. Sets how long a worker process may take over one address, and how long it stays when
 * idle. */
void symbol_service_set_timeouts(struct symbol_service *service, uint32_t answer_ms,
				 uint32_t idle_ms);
/* The memory that cached answers and perf map entries take up. */
size_t symbol_service_cache_bytes(struct symbol_service *service);

/* Any thread. `service` is borrowed. */
struct symbolizer *symbolizer_new(struct symbol_service *service);

typedef void symbol_resolver(void *own_context, struct module *module, const uint64_t *addresses,
			     size_t count, symbol_callback *callback, void *context);
/* A symbolizer that gets its answers from `resolver` instead of a service. */
struct symbolizer *symbolizer_new_custom(symbol_resolver *resolver, void *own_context);
/* A symbolizer that names only interpreted frames. Their names are in the ring, so it needs no
 * service. */
struct symbolizer *symbolizer_new_for_rings(void);
void symbolizer_free(struct symbolizer *symbolizer);

/* One thread at a time for each symbolizer; a call can take seconds. `addresses` are as in the ELF
 * file, without the load bias. Answers are cached for each copy of a file. */
void symbolizer_resolve(struct symbolizer *symbolizer, struct module *module,
			const uint64_t *addresses, size_t count, symbol_callback *callback,
			void *context);

/* Any thread. From this CLOCK_MONOTONIC time on, this symbolizer leaves addresses unnamed rather
 * than wait for a worker process. Other symbolizers are not affected. */
void symbolizer_set_deadline(struct symbolizer *symbolizer, uint64_t deadline_ns);

/* A worker process is a copy of the calling program, so that a bad file crashes only that copy.
 * Call this first in main(): in the copy it never returns. */
void symbolizer_worker_entry(int argc, char **argv);

#endif
