#include "exporter/replay/names.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"
#include "exporter/source/proc/file_access.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct local_lookup {
	struct stored_names *stored;
	const struct module *module;
	const uint64_t *addresses;
};

/* Where it was, or by its name in a folder of the debug path. -1 when it is in none. */
static int open_binary(const struct settings *settings, const struct module *module,
		       enum binary_state *state)
{
	char path[PATH_MAX];
	struct stat file;

	*state = module->kind == MODULE_KIND_FILE ? BINARY_ABSENT : BINARY_NONE;
	for (size_t i = 0; *state != BINARY_NONE && i <= settings->debug_path.count; i++) {
		if (i)
			snprintf(path, sizeof path, "%s/%s", settings->debug_path.items[i - 1],
				 basename(module->path));

		int fd = file_open_regular(AT_FDCWD, i ? path : module->path, 0, &file);
		if (fd < 0)
			continue;
		if (module_entry_matches_file(&module->entry, fd)) {
			*state = BINARY_FOUND;
			return fd;
		}
		*state = BINARY_DIFFERENT;
		close(fd);
	}
	return -1;
}

enum binary_state replay_names_find_binary(const struct replay_names *names,
					   const struct module *module)
{
	enum binary_state state;

	file_close(&(int){open_binary(names->settings, module, &state)});
	return state;
}

static void store_name(void *context, size_t index, const struct symbol_line *lines,
		       size_t line_count)
{
	struct local_lookup *lookup = context;

	stored_names_offer(lookup->stored, lookup->module, lookup->addresses[index], lines,
			   line_count);
}

static void improve(struct replay_names *names, const struct module *module,
		    const uint64_t *addresses, size_t count)
{
	AUTO_FREE uint64_t *wanted = memory_resize(NULL, count, sizeof *wanted);
	size_t wanted_count = 0;
	size_t line_count;

	for (size_t i = 0; i < count; i++)
		if (stored_names_find(names->stored, module, addresses[i], NULL, &line_count) <
		    NAME_WITH_LINE)
			wanted[wanted_count++] = addresses[i];
	if (wanted_count) {
		/* Only this copy holds the file open, so that thousands of modules need no
		 * descriptors. */
		struct module *opened = module_new(module->kind, &module->entry, module->path);
		enum binary_state state;

		opened->fd = open_binary(names->settings, module, &state);
		symbolizer_resolve(names->local, opened, wanted, wanted_count, store_name,
				   &(struct local_lookup){names->stored, module, wanted});
		module_release(opened);
	}
}

static void resolve(void *own_context, struct module *module, const uint64_t *addresses,
		    size_t count, symbol_callback *callback, void *context)
{
	struct replay_names *names = own_context;
	struct symbol_line lines[NAME_MAX_LINES];
	size_t line_count;

	/* A perf map on this machine would be another process's. */
	if (!module_is_generated(module))
		improve(names, module, addresses, count);
	for (size_t i = 0; i < count; i++) {
		stored_names_find(names->stored, module, addresses[i], lines, &line_count);
		callback(context, i, lines, line_count);
	}
}

void replay_names_init(struct replay_names *names, const struct settings *settings,
		       struct stored_names *stored)
{
	*names = (struct replay_names){
		.settings = settings,
		.stored = stored,
		.symbols = symbol_service_new(settings),
		.symbolizer = symbolizer_new_custom(resolve, names),
	};
	names->local = symbolizer_new(names->symbols);
	symbol_service_warm_up(names->symbols);
}

void replay_names_fini(struct replay_names *names)
{
	symbolizer_free(names->symbolizer);
	symbolizer_free(names->local);
	symbol_service_free(names->symbols);
}
