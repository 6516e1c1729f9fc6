#include "exporter/encode/output.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/encode/folded.h"
#include "exporter/encode/pprof.h"
#include "exporter/encode/speedscope.h"
#include "exporter/page/page.h"
#include "shm/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_SYMLINKS 40

struct format {
	const char *ending;
	/* One of the two. */
	void (*encode_all)(const struct profile *profile, struct buffer *out);
	void (*encode_one)(const struct profile *profile, const struct measure *measure,
			   struct buffer *out);
	bool holds_kind; /* the measure's whole kind */
	bool gzipped;
	bool needs_timeline;
};

static const struct format formats[] = {
	{".pb.gz", .encode_one = pprof_encode, .holds_kind = true, .gzipped = true},
	{".folded", .encode_one = folded_encode},
	{".html", page_encode, .needs_timeline = true},
	{".speedscope.json", speedscope_encode, .needs_timeline = true},
};

static const struct format *find_format(const char *path)
{
	size_t length = strlen(path);

	for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
		size_t ending_length = strlen(formats[i].ending);

		if (length >= ending_length &&
		    strcasecmp(path + length - ending_length, formats[i].ending) == 0)
			return &formats[i];
	}
	return NULL;
}

bool output_needs_timeline(const struct settings *settings)
{
	for (size_t i = 0; i < settings->outputs.count; i++) {
		const struct format *format = find_format(settings->outputs.items[i]);

		if (format && format->needs_timeline)
			return true;
	}
	return false;
}

size_t output_list_files(const char *path, unsigned types,
			 struct output_file files[OUTPUT_MAX_FILES])
{
	const struct format *format = find_format(path);
	int stem = (int)(strlen(path) - (format ? strlen(format->ending) : 0));
	size_t count = 0;

	for (const struct measure *const *next = measures; *next; next++) {
		const struct measure *measure = *next;
		struct output_file *file = &files[count];

		if (!(types & TYPE_BIT(measure->type)))
			continue;
		file->measure = measure;
		file->content = format && format->holds_kind ? profile_type_kind(measure->type)
							     : measure->name;
		if (count++)
			snprintf(file->path, sizeof file->path, "%.*s.%s%s", stem, path,
				 file->content, path + stem);
		else
			snprintf(file->path, sizeof file->path, "%s", path);
		if (!format || format->encode_all)
			break;
		if (format->holds_kind)
			types &= ~profile_type_kin(measure->type);
	}
	return count;
}

struct output_words output_describe(const struct output_file *file, size_t file_count)
{
	struct output_words words;

	if (file_count > 1)
		snprintf(words.text, sizeof words.text, "%s (%s)", file->path, file->content);
	else
		snprintf(words.text, sizeof words.text, "%s", file->path);
	return words;
}

/* Closes `fd`. */
static int write_and_close(int fd, const struct buffer *content)
{
	int error = 0;

	for (size_t done = 0; done < content->size && !error;) {
		ssize_t written = write(fd, content->bytes + done, content->size - done);

		if (written >= 0)
			done += (size_t)written;
		else if (errno != EINTR)
			error = -errno;
	}
	if (close(fd) < 0 && !error)
		error = -errno;
	return error;
}

static int write_in_place(const char *path, const struct buffer *content)
{
	/* Opened without waiting, so that a FIFO with no reader is an error and not a hang. */
	int fd = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

	if (fd < 0)
		return -errno;
	fcntl(fd, F_SETFL, 0);
	return write_and_close(fd, content);
}

static int folder_length(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? (int)(slash - path + 1) : 0;
}

/* Unlike realpath, this also follows a link to a file that doesn't exist yet. */
static int follow_links(const char *path, char target[PATH_MAX])
{
	if (snprintf(target, PATH_MAX, "%s", path) >= PATH_MAX)
		return -ENAMETOOLONG;
	for (int i = 0; i < MAX_SYMLINKS; i++) {
		char link[PATH_MAX];
		ssize_t length = readlink(target, link, sizeof link);

		if (length <= 0)
			return 0;
		int kept = link[0] == '/' ? 0 : folder_length(target);
		if (kept + length >= PATH_MAX)
			return -ENAMETOOLONG;
		*(char *)mempcpy(target + kept, link, (size_t)length) = '\0';
	}
	return -ELOOP;
}

/* `old` describes the file that is replaced, if there is one. */
static int write_by_rename(const char *path, const struct stat *old, const struct buffer *content)
{
	char target[PATH_MAX];
	char *draft;
	int error = follow_links(path, target);

	if (error)
		return error;
	if (asprintf(&draft, "%.*s.ringprof-%d-%" PRIx64, folder_length(target), target, gettid(),
		     clock_ns(CLOCK_REALTIME)) < 0)
		memory_exhausted();

	int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, old ? 0600 : 0666);
	if (fd < 0) {
		error = -errno;
	} else {
		if (old)
			fchmod(fd, old->st_mode & ACCESSPERMS);
		error = write_and_close(fd, content);
		if (!error && rename(draft, target) < 0)
			error = -errno;
		if (error)
			unlink(draft);
	}
	free(draft);
	return error;
}

int output_write_bytes(const char *path, const struct buffer *content)
{
	struct stat old;

	if (stat(path, &old) < 0)
		return errno == ENOENT ? write_by_rename(path, NULL, content) : -errno;
	if (!S_ISREG(old.st_mode))
		return write_in_place(path, content);

	/* A file that is a mount point, or whose folder is closed to us, can only be rewritten. */
	int error = write_by_rename(path, &old, content);
	if (error == -EBUSY || error == -EACCES || error == -EPERM || error == -EROFS)
		return write_in_place(path, content);
	return error;
}

static int write_file(const struct format *format, const struct output_file *file,
		      const struct profile *profile)
{
	struct buffer content = {0};

	if (format->encode_all)
		format->encode_all(profile, &content);
	else
		format->encode_one(profile, file->measure, &content);
	if (format->gzipped)
		buffer_gzip(&content);

	int error = output_write_bytes(file->path, &content);
	buffer_fini(&content);
	return error;
}

int output_write(const char *path, const struct profile *profile)
{
	const struct format *format = find_format(path);
	struct output_file files[OUTPUT_MAX_FILES];
	size_t count = output_list_files(path, profile_types(profile), files);
	int error = 0;

	if (!format)
		return -EINVAL;
	for (size_t i = 0; i < count; i++) {
		int own = write_file(format, &files[i], profile);

		if (own < 0 && i > 0)
			log_message(LOG_ERROR, "cannot write %s: %s", files[i].path,
				    strerror(-own));
		error = error ? error : own;
	}
	return error;
}
