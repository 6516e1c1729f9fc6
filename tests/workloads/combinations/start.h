/* Starts the profiler in the embedded build of a host, with its arguments as the settings. Only
 * that build times requests. */
#ifndef TESTS_WORKLOADS_COMBINATIONS_START_H
#define TESTS_WORKLOADS_COMBINATIONS_START_H

#include <stdbool.h>

#ifdef EMBEDDED
#include <ringprof.h>
#include <stdio.h>
#include <string.h>

static inline bool start_profiler(char **argv)
{
	struct ringprof_options options;

	memset(&options, 0, sizeof options);
	options.size = sizeof options;
	options.settings = (const char *const *)argv + 1;
	if (ringprof_start(&options) == 0)
		return true;
	fprintf(stderr, "not profiling: %s\n", ringprof_last_error());
	return false;
}

static inline void begin_request(void)
{
	ringprof_tag_set("route", "/till");
	ringprof_request_begin();
}

static inline void end_request(void)
{
	ringprof_request_end();
}
#else
static inline bool start_profiler(char **argv)
{
	return !argv[1];
}

static inline void begin_request(void)
{
}

static inline void end_request(void)
{
}
#endif

#endif
