#include "shm/settings/output_format.h"
#include "shm/settings/text.h"

static const char *const endings[] = {
	[OUTPUT_PAGE] = ".html",     [OUTPUT_SPEEDSCOPE] = ".speedscope.json",
	[OUTPUT_PPROF] = ".pb.gz",   [OUTPUT_FOLDED] = ".folded",
	[OUTPUT_TRACE] = ".pftrace", [OUTPUT_CAPTURE] = CAPTURE_SUFFIX,
	[OUTPUT_UNKNOWN] = "",
};

enum output_format output_format_of(const char *path)
{
	enum output_format format = 0;

	while (format < OUTPUT_UNKNOWN && !text_ends_with(path, endings[format]))
		format++;
	return format;
}

const char *output_format_ending(enum output_format format)
{
	return endings[format];
}
