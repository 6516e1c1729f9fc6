#include "tools/lib/print.h"
#include "exporter/base/cleanup.h"
#include "exporter/base/text.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define ELLIPSIS "..."

/* Returns how many bytes fit. A character that the locale doesn't know counts as two columns. */
static size_t fit(const char *text, int columns, int *used)
{
	size_t size = strlen(text);
	size_t offset = 0;
	uint32_t code_point;

	*used = 0;
	for (size_t length;
	     offset < size && (length = text_decode(text + offset, size - offset, &code_point));
	     offset += length) {
		int width = wcwidth((wchar_t)code_point);

		if (width < 0)
			width = 2;
		if (*used + width > columns)
			break;
		*used += width;
	}
	return offset;
}

int columns_print(FILE *stream, const char *text, int columns, bool marks_cut)
{
	const int mark_columns = strlen(ELLIPSIS);
	AUTO_FREE char *printable = text_printable(text);
	int used;
	size_t size = fit(printable, columns, &used);
	bool marked = printable[size] && marks_cut && columns > mark_columns;

	if (marked)
		size = fit(printable, columns - mark_columns, &used);
	fprintf(stream, "%.*s%s", (int)size, printable, marked ? ELLIPSIS : "");
	return used + (marked ? mark_columns : 0);
}

void columns_print_padded(FILE *stream, const char *text, int columns)
{
	int used = columns_print(stream, text, columns, true);

	fprintf(stream, "%*s", columns - used, "");
}

void print_text(const char *before, const char *text, const char *after)
{
	AUTO_FREE char *printable = text_printable(text);

	printf("%s%s%s", before, printable, after);
}

void print_message(const char *format, ...)
{
	char line[PATH_MAX + 512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof line, format, arguments);
	va_end(arguments);
	/* A name with an escape sequence in it must not reach the terminal. */
	for (char *c = line; *c; c++)
		if ((unsigned char)*c < ' ' || *c == 0x7f)
			*c = '?';
	fprintf(stderr, "ringprof: %s\n", line);
}

void print_json(const json_t *value)
{
	/* ASCII, because some terminals obey the control characters from U+0080. */
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(13));
	putchar('\n');
}

int print_finish(void)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return EXIT_SUCCESS;
	return print_failure(EXIT_FAILURE, "can't write the output: %s", strerror(errno));
}
