#include "shm/settings/check.h"
#include "shm/settings/table.h"

#include "shm/ring/layout.h"
#include "shm/ring/tag_bytes.h"
#include "shm/settings/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHORTEST_CUT_BYTES 64

static size_t encoded_bytes(const struct setting_pairs *tags, size_t value_limit)
{
	size_t size = 0;

	for (size_t i = 0; i < tags->count; i++)
		size += sizeof(struct tag_header) + strlen(tags->items[i].key) +
			strnlen(tags->items[i].value, value_limit);
	return size;
}

bool settings_tags_fit(const struct setting_pairs *tags)
{
	return encoded_bytes(tags, TAG_MAX_VALUE_BYTES) <= SEGMENT_TAG_BYTES;
}

static int fit_tags(struct setting_pairs *tags, struct error *error)
{
	size_t limit = TAG_MAX_VALUE_BYTES;

	while (encoded_bytes(tags, limit) > SEGMENT_TAG_BYTES)
		if (--limit < SHORTEST_CUT_BYTES)
			return error_set(error, -E2BIG,
					 "tags: these %zu take more than %d bytes; use fewer",
					 tags->count, SEGMENT_TAG_BYTES);
	for (size_t i = 0; i < tags->count; i++)
		text_cut(tags->items[i].value, limit);
	return 0;
}

/* People often paste a token with "Authorization: Bearer" in front, which is removed, or with curly
 * quotes or invisible spaces from a web page, which are refused. */
static int tidy_token(char *token, struct error *error)
{
	static const char *const starts[] = {"authorization:", "bearer "};

	for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
		size_t length = strlen(starts[i]);

		if (strlen(token) > length && text_matches(token, length, starts[i])) {
			const char *rest = text_trim(token + length);

			memmove(token, rest, strlen(rest) + 1);
		}
	}
	for (; *token; token++)
		if (*token & 0x80)
			return error_set(error, -EINVAL,
					 "auth-token: it holds a character that is not ASCII, "
					 "such as a curly quote or an invisible space");
	return 0;
}

static int check_credentials(struct settings *settings, struct error *error)
{
	if (settings->auth_token && (settings->auth_user || settings->auth_password))
		return error_set(error, -EINVAL,
				 "auth-token: give either a token, or auth-user and "
				 "auth-password, but not both");
	if (settings->auth_password && !settings->auth_user)
		return error_set(error, -EINVAL, "auth-password: auth-user is needed as well");
	return settings->auth_token ? tidy_token(settings->auth_token, error) : 0;
}

static int can_access(const char *path, int mode)
{
	return faccessat(AT_FDCWD, path, mode, AT_EACCESS) < 0 ? -errno : 0;
}

/* With `replaced`, a new file will be renamed over `path`, so its folder must be writable too. */
static int can_write(const char *path, bool replaced)
{
	struct stat status;

	if (stat(path, &status) == 0) {
		int result = S_ISDIR(status.st_mode) ? -EISDIR : can_access(path, W_OK);

		if (result < 0 || !replaced || !S_ISREG(status.st_mode))
			return result;
	} else if (errno != ENOENT) {
		return -errno;
	}
	char *folder = strndup(path, strrchr(path, '/') + 1 - path);
	int result = folder ? can_access(folder, W_OK | X_OK) : -ENOMEM;
	free(folder);
	return result;
}

static int check_files(const struct settings *settings, struct error *error)
{
	int result;

	for (size_t i = 0; i < settings->outputs.count; i++) {
		result = can_write(settings->outputs.items[i], true);
		if (result < 0)
			return error_set(error, result, "output: can't write %.300s: %s",
					 settings->outputs.items[i], strerror(-result));
	}
	result = settings->log_file ? can_write(settings->log_file, false) : 0;
	if (result < 0)
		return error_set(error, result, "log-file: can't write %.300s: %s",
				 settings->log_file, strerror(-result));
	result = settings->ca_file ? can_access(settings->ca_file, R_OK) : 0;
	if (result < 0)
		return error_set(error, result, "ca-file: can't read %.300s: %s", settings->ca_file,
				 strerror(-result));
	return 0;
}

bool settings_use_jemalloc(const struct settings *settings)
{
	return settings->profiles & SEGMENT_PROFILE_HEAP &&
	       settings->heap_backend == HEAP_BACKEND_JEMALLOC;
}

static int check_memory(struct settings *settings, struct error *error)
{
	/* --heap-backend jemalloc implies a heap profile, unless --profile was given. */
	if (settings->heap_backend == HEAP_BACKEND_JEMALLOC &&
	    !settings_is_given(settings, SETTING_FIELD(profiles)))
		settings->profiles |= SEGMENT_PROFILE_HEAP;
	if (settings->helper_thread != SWITCH_OFF)
		return 0;
	if (settings_use_jemalloc(settings))
		return error_set(
			error, -EINVAL,
			"heap-backend: jemalloc needs the helper thread, and helper-thread is off");
	if (settings->memory_telemetry == SWITCH_ON)
		return error_set(
			error, -EINVAL,
			"memory-telemetry: on needs the helper thread, and helper-thread is off");
	return 0;
}

int settings_check(struct settings *settings, unsigned scopes, struct error *error)
{
	int result = scopes & (SCOPE_HOST | SCOPE_LAUNCHER) ? fit_tags(&settings->tags, error) : 0;

	if (result == 0 && (scopes & SCOPE_HOST) && (settings->profiles & SEGMENT_PROFILE_WALL) &&
	    settings->helper_thread == SWITCH_OFF)
		result = error_set(error, -EINVAL,
				   "profile: wall needs a thread in the program, but "
				   "helper-thread is off");
	if (result == 0 && (scopes & SCOPE_HOST))
		result = check_memory(settings, error);
	if (result == 0 && (scopes & SCOPE_EXPORTER))
		result = check_credentials(settings, error);
	if (result == 0 && settings->otlp_path && strpbrk(settings->otlp_path, "#" TEXT_BLANKS))
		result = error_set(error, -EINVAL, "otlp-path: it holds a blank or a fragment");
	if (result == 0 && (scopes & SCOPE_EXPORTER) && (scopes & SCOPE_LAUNCHER))
		result = check_files(settings, error);
	return result;
}
