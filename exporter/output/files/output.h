/* Profiles as files. */
#ifndef EXPORTER_OUTPUT_FILES_OUTPUT_H
#define EXPORTER_OUTPUT_FILES_OUTPUT_H

#include "exporter/model/profile.h"
#include "shm/settings/settings.h"

#include <limits.h>

#define OUTPUT_MAX_FILES 6

struct output_file {
	char path[PATH_MAX + 32];
	const char *content; /* in a word */
	const struct measure *measure;
};

/* The files that `path` stands for with these types: itself, and where its format can't hold them
 * all, one more for each that is left, such as NAME.heap.pb.gz. Returns how many. */
size_t output_list_files(const char *path, unsigned types,
			 struct output_file files[OUTPUT_MAX_FILES]);

/* `description` is the path, and where the file is one of several, what it holds. `result` is 0 or
 * -errno. */
typedef void output_report(void *context, const char *path, const char *description, int result);

/* Writes them all. The path's ending picks the format. The same profile always gives the same
 * bytes. */
int output_write(const char *path, const struct profile *profile);
/* The same, and reports how each file went. */
int output_write_each(const char *path, const struct profile *profile, output_report *report,
		      void *context);
/* Whether one of the outputs shows threads and times, so that windows and the profile need a
 * timeline. */
bool output_needs_timeline(const struct settings *settings);

#endif
