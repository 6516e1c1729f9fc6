#include "exporter/output/files/output.h"
#include "exporter/base/cleanup.h"
#include "exporter/output/files/replace.h"
#include "exporter/output/formats/folded.h"
#include "exporter/output/formats/perfetto.h"
#include "exporter/output/formats/pprof.h"
#include "exporter/output/formats/speedscope.h"
#include "exporter/output/page/page.h"
#include "shm/settings/output_format.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

struct output_file {
	char path[PATH_MAX + 32];
	const char *content; /* the kind or the measure that it holds, such as "heap" */
	const struct measure *measure;
};

struct format {
	/* Exactly one is set. The second is for a format that needs several files. */
	void (*encode_all)(const struct profile *profile, struct buffer *out);
	void (*encode_one)(const struct profile *profile, const struct measure *measure,
			   struct buffer *out);
	bool holds_kind; /* encode_one writes all types of the measure's kind */
	bool gzipped;
	bool needs_timeline;
};

static const struct format formats[] = {
	[OUTPUT_PPROF] = {.encode_one = pprof_encode, .holds_kind = true, .gzipped = true},
	[OUTPUT_FOLDED] = {.encode_one = folded_encode},
	[OUTPUT_PAGE] = {page_encode, .needs_timeline = true},
	[OUTPUT_SPEEDSCOPE] = {speedscope_encode, .needs_timeline = true},
	[OUTPUT_TRACE] = {perfetto_encode},
};

/* NULL for a capture too, which is not made from a profile. */
static const struct format *find_format(const char *path)
{
	enum output_format format = output_format_of(path);

	return format == OUTPUT_CAPTURE || format == OUTPUT_UNKNOWN ? NULL : &formats[format];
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

bool output_needs_trace(const struct settings *settings)
{
	for (size_t i = 0; i < settings->outputs.count; i++)
		if (output_format_of(settings->outputs.items[i]) == OUTPUT_TRACE)
			return true;
	return false;
}

/* Returns how many files it takes to hold these types. The first is `path` itself. */
static size_t list_files(const struct format *format, const char *path, unsigned types,
			 struct output_file files[MEASURE_MAX_COUNT])
{
	int stem = (int)(strlen(path) - strlen(output_format_ending(output_format_of(path))));
	struct measure_list measures = measures_to_choose(types);
	size_t count = 0;

	for (size_t i = 0; i < measures.count; i++) {
		const struct measure *measure = measures.items[i];
		struct output_file *file = &files[count];

		if (!(types & TYPE_BIT(measure->type)))
			continue;
		file->measure = measure;
		file->content =
			format->holds_kind ? profile_type_table[measure->type].kind : measure->name;
		if (count++)
			snprintf(file->path, sizeof file->path, "%.*s.%s%s", stem, path,
				 file->content, path + stem);
		else
			snprintf(file->path, sizeof file->path, "%s", path);
		if (format->encode_all)
			break;
		if (format->holds_kind)
			types &= ~profile_types_of_same_kind(measure->type);
	}
	return count;
}

static int write_file(const struct format *format, const struct output_file *file,
		      const struct profile *profile)
{
	AUTO(buffer) content = {0};

	if (format->encode_all)
		format->encode_all(profile, &content);
	else
		format->encode_one(profile, file->measure, &content);
	if (format->gzipped)
		buffer_gzip(&content);
	return replace_file(file->path, &content);
}

int output_write(const char *path, const struct profile *profile, output_report *report,
		 void *context)
{
	const struct format *format = find_format(path);
	struct output_file files[MEASURE_MAX_COUNT];
	int error = 0;

	if (!format)
		return -EINVAL;

	size_t count = list_files(format, path, profile_types(profile), files);
	for (size_t i = 0; i < count; i++) {
		int own = write_file(format, &files[i], profile);
		char description[sizeof files[i].path + 32];

		snprintf(description, sizeof description, count > 1 ? "%s (%s)" : "%s",
			 files[i].path, files[i].content);
		if (report)
			report(context, files[i].path, description, own);
		error = error ? error : own;
	}
	return error;
}
