/* Tells an output file's format from the ending of its path. */
#ifndef SHM_SETTINGS_OUTPUT_FORMAT_H
#define SHM_SETTINGS_OUTPUT_FORMAT_H

#define CAPTURE_SUFFIX ".rcap"
#define OUTPUT_ENDINGS_IN_WORDS                                                                    \
	".html, .speedscope.json, .pftrace, .pb.gz, .folded or " CAPTURE_SUFFIX

enum output_format {
	OUTPUT_PAGE,
	OUTPUT_SPEEDSCOPE,
	OUTPUT_PPROF,
	OUTPUT_FOLDED,
	OUTPUT_TRACE,
	OUTPUT_CAPTURE,
	OUTPUT_UNKNOWN,
};

enum output_format output_format_of(const char *path);
/* "" for OUTPUT_UNKNOWN. */
const char *output_format_ending(enum output_format format);

#endif
