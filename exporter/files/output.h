/* Profiles as files. */
#ifndef EXPORTER_FILES_OUTPUT_H
#define EXPORTER_FILES_OUTPUT_H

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

struct output_words {
	char text[PATH_MAX + 64];
};

/* Its path, and where it is one of several, what it holds. */
struct output_words output_describe(const struct output_file *file, size_t file_count);

/* Writes them all. The path's ending picks the format. The same profile always gives the same
 * bytes. */
int output_write(const char *path, const struct profile *profile);
/* Whether one of the outputs shows threads and times, so that windows and the profile need a
 * timeline. */
bool output_needs_timeline(const struct settings *settings);

#endif
