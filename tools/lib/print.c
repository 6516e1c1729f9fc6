#include "tools/lib/print.h"

#include "exporter/base/text.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void print_text(const char *before, const char *text, const char *after)
{
	char *printable = text_printable(text);

	printf("%s%s%s", before, printable, after);
	free(printable);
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
	print_message("can't write the output: %s", strerror(errno));
	return EXIT_FAILURE;
}
