/* Parses times as people type them, or paste them from logs and from `date`. */
#ifndef TOOLS_LIB_TIME_TEXT_H
#define TOOLS_LIB_TIME_TEXT_H

#include "exporter/replay/replay.h"

/* For --from and --to. docs/replay.md lists the forms. */
bool time_text_read(const char *text, struct replay_time *time);
/* For --last. Parses a duration, and gives the moment that long before the end of the recording. */
bool time_text_read_length(const char *text, struct replay_time *time);

#endif
