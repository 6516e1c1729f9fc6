#include "shm/settings/tls_variables.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct tls_variable {
	const char *name;
	const char *separators;
} variables[] = {{"SSL_CERT_FILE", ""}, {"SSL_CERT_DIR", ":"}, {0}};

static void append_paths(struct text_buffer *out, const char *paths, const char *separators)
{
	char *current = getcwd(NULL, 0);

	for (bool is_last = false; !is_last;) {
		size_t length = strcspn(paths, separators);

		if (current && length > 0 && *paths != '/') {
			text_append(out, current);
			text_append(out, "/");
		}
		text_append_bytes(out, paths, length + 1);
		is_last = paths[length] == '\0';
		paths += length + 1;
	}
	free(current);
}

void tls_variables_append_entry(struct text_buffer *entries, const char *entry)
{
	for (const struct tls_variable *variable = variables; variable->name; variable++) {
		size_t length = strlen(variable->name);

		if (text_starts_with(entry, variable->name) && entry[length] == '=') {
			text_append_bytes(entries, entry, length + 1);
			append_paths(entries, entry + length + 1, variable->separators);
			return;
		}
	}
	text_append_bytes(entries, entry, strlen(entry) + 1);
}

void tls_variables_make_absolute(void)
{
	for (const struct tls_variable *variable = variables; variable->name; variable++) {
		const char *paths = getenv(variable->name);
		struct text_buffer absolute = {0};

		if (!paths)
			continue;
		append_paths(&absolute, paths, variable->separators);
		if (!absolute.failed)
			setenv(variable->name, absolute.bytes, 1);
		free(absolute.bytes);
	}
}
