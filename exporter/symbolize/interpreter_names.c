#include "exporter/symbolize/interpreter_names.h"
#include "shm/base/clock.h"
#include "shm/ring/names_reader.h"
#include "shm/ring/reader.h"

#include <stdio.h>

/* Ruby writes a name just after the first sample that needs it. */
#define LATE_NAME_POLLS 25
#define LATE_NAME_POLL_NS (2 * NS_PER_MS)
/* Keeps these cache scopes apart from those of ELF files. */
#define SCOPE_BIT (UINT64_C(1) << 63)

struct name_lookup {
	struct answer_cache *cache;
	uint64_t scope;
	int fd;
	uint64_t names_off;
	unsigned polls_left;
};

static bool read_name(struct name_lookup *lookup, uint32_t id, struct reader_name *name)
{
	while (names_read(lookup->fd, lookup->names_off, id, name) < 0) {
		if (lookup->polls_left == 0)
			return false;
		lookup->polls_left = reader_host_alive(lookup->fd) ? lookup->polls_left - 1 : 0;
		if (lookup->polls_left)
			nanosleep(&(struct timespec){.tv_nsec = LATE_NAME_POLL_NS}, NULL);
	}
	return true;
}

/* Acquires a function's entry in the cache, reading it from the ring first if need be. NULL if the
 * ring does not have it either. */
static const struct symbol_line *acquire_function(struct name_lookup *lookup, uint32_t id)
{
	char function[NAME_MAX_FUNCTION_BYTES + 1];
	char file[NAME_MAX_FILE_BYTES + 1];
	const struct symbol_line *line;
	struct reader_name name;
	size_t count;

	/* A second round is needed only if another thread trims the cache right after we add. */
	while (!(line = answer_cache_acquire(lookup->cache, lookup->scope, id, &count))) {
		if (id == 0 || !read_name(lookup, id, &name) || name.entry.function_bytes == 0)
			return NULL;
		snprintf(function, sizeof function, "%.*s", name.entry.function_bytes, name.text);
		snprintf(file, sizeof file, "%.*s", name.entry.file_bytes,
			 name.text + name.entry.function_bytes);
		answer_cache_add(lookup->cache, lookup->scope, id,
				 &(struct symbol_line){.function = function,
						       .system_name = function,
						       .file = file,
						       .start_line = name.entry.first_line},
				 1);
	}
	return line;
}

void interpreter_names_resolve(struct answer_cache *cache, const struct module *module,
			       bool may_wait, const uint64_t *addresses, size_t count,
			       symbol_callback *callback, void *context)
{
	struct name_lookup lookup = {
		.cache = cache,
		.scope = module->serial | SCOPE_BIT,
		.fd = module->fd,
		.names_off = names_find(module->fd),
	};

	lookup.polls_left = may_wait && lookup.names_off ? LATE_NAME_POLLS : 0;
	for (size_t i = 0; i < count; i++) {
		const struct symbol_line *function =
			acquire_function(&lookup, (uint32_t)(addresses[i] >> FRAME_LINE_BITS));

		if (!function) {
			callback(context, i, NULL, 0);
			continue;
		}
		struct symbol_line line = *function;
		line.line = addresses[i] & ((1U << FRAME_LINE_BITS) - 1);
		callback(context, i, &line, 1);
		answer_cache_release(cache, function);
	}
}
