/* Writes a profile to the files that the user named with -o. */
#ifndef EXPORTER_OUTPUT_FILES_OUTPUT_H
#define EXPORTER_OUTPUT_FILES_OUTPUT_H

#include "exporter/model/profile.h"
#include "shm/settings/settings.h"

/* Called for each file. `description` is the path, followed by what the file holds if it is one of
 * several. `result` is 0 or -errno. */
typedef void output_report(void *context, const char *path, const char *description, int result);

/* Writes the profile to `path`, whose ending picks the format. If one file of that format can't
 * hold all the profile's types, the rest go to more files, such as NAME.heap.pb.gz. The same
 * profile always gives the same bytes. `report` may be NULL. */
int output_write(const char *path, const struct profile *profile, output_report *report,
		 void *context);
/* Whether one of the outputs shows threads and times, so that windows and the profile need a
 * timeline. */
bool output_needs_timeline(const struct settings *settings);
/* Whether one of them shows single events, so that windows and the profile need a trace. */
bool output_needs_trace(const struct settings *settings);

#endif
