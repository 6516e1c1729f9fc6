#include "exporter/service/post_mortem.h"
#include "exporter/base/file.h"
#include "exporter/base/log.h"
#include "exporter/base/text.h"
#include "shm/base/clock.h"
#include "shm/base/folder_group.h"
#include "shm/settings/output_format.h"
#include "shm/settings/text.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The folder may hold other files, which are not ours to remove. */
#define NAME_PATTERN "*-????????T??????Z-[0-9]*-????????."
static const char *const patterns[] = {NAME_PATTERN "failed" CAPTURE_SUFFIX,
				       NAME_PATTERN "killed" CAPTURE_SUFFIX};

struct file_count {
	uint32_t files;
	uint64_t oldest_ns;
	char oldest[NAME_MAX + 1];
};

/* The same for one ring, so that an exporter that is started again makes no second file. */
static void make_name(const struct segment_identity *identity, bool was_killed,
		      char name[NAME_MAX + 1])
{
	time_t start = (time_t)(identity->start_time_ns / NS_PER_SECOND);
	char stamp[32] = "";
	char app[65];
	struct tm utc;

	snprintf(app, sizeof app, "%.64s", *identity->app ? identity->app : "unknown");
	for (char *c = app; *c; c++)
		if (!text_is_letter(*c) && !text_is_digit(*c) && (c == app || !strchr("-.", *c)))
			*c = '_';
	if (gmtime_r(&start, &utc))
		strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", &utc);
	snprintf(name, NAME_MAX + 1, "%s-%s-%u-%.8s.%s" CAPTURE_SUFFIX, app, stamp, identity->pid,
		 text_hex(identity->id, 4).text, was_killed ? "killed" : "failed");
}

static void count_file(DIR *folder, const char *name, const char *newest, struct file_count *count)
{
	struct stat file;

	if (fstatat(dirfd(folder), name, &file, 0) < 0 || !S_ISREG(file.st_mode))
		return;

	uint64_t time_ns = timespec_ns(file.st_mtim);
	count->files++;
	if (strcmp(name, newest) != 0 && (!*count->oldest || time_ns < count->oldest_ns)) {
		count->oldest_ns = time_ns;
		snprintf(count->oldest, sizeof count->oldest, "%s", name);
	}
}

/* Removes the oldest of the kind that has more files, so that a script full of failing commands
 * does not push out the capture of a crash. */
static bool remove_one(DIR *folder, const char *newest, uint32_t kept)
{
	struct file_count counts[2] = {0};

	rewinddir(folder);
	for (const struct dirent *entry; (entry = readdir(folder));)
		for (size_t kind = 0; kind < 2; kind++)
			if (fnmatch(patterns[kind], entry->d_name, 0) == 0)
				count_file(folder, entry->d_name, newest, &counts[kind]);

	size_t kind = counts[1].files > counts[0].files;
	if (!*counts[kind].oldest)
		kind = !kind;
	return counts[0].files + counts[1].files > kept &&
	       unlinkat(dirfd(folder), counts[kind].oldest, 0) == 0;
}

int post_mortem_write(const struct settings *settings, struct capture_writer *writer,
		      struct ring_copy *copy)
{
	const struct segment_identity *identity = ring_copy_identity(copy);
	bool was_killed = ring_copy_was_killed(copy);
	struct exec_chains chains = {0};
	int damage = 0;
	char name[NAME_MAX + 1];
	char path[PATH_MAX + sizeof name];

	make_name(identity, was_killed, name);
	snprintf(path, sizeof path, "%s/%s", settings->post_mortem, name);
	folder_make(settings->post_mortem);
	if (capture_writer_create(writer, path, 0600) == 0)
		damage = ring_copy_write(copy, false, &chains, writer);
	exec_chains_fini(&chains);

	int result = capture_writer_finish(writer);
	if (result < 0) {
		log_message(LOG_ERROR, "post-mortem: can't write %s: %s", path, strerror(-result));
		return result;
	}
	if (damage < 0)
		log_message(LOG_WARNING, "post-mortem: %s lacks part of its ring: %s", path,
			    reader_error_text(damage));
	log_message(LOG_WARNING, "%s (pid %u) %s; its last samples are in %s", identity->app,
		    identity->pid, was_killed ? "was killed" : "failed", path);

	AUTO_CLOSEDIR DIR *folder = opendir(settings->post_mortem);
	while (folder && remove_one(folder, name, settings->post_mortem_files))
		;
	return 0;
}
