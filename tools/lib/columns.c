#include "tools/lib/columns.h"
#include "exporter/base/text.h"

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
	char *printable = text_printable(text);
	int used;
	size_t size = fit(printable, columns, &used);
	bool marked = printable[size] && marks_cut && columns > mark_columns;

	if (marked)
		size = fit(printable, columns - mark_columns, &used);
	fprintf(stream, "%.*s%s", (int)size, printable, marked ? ELLIPSIS : "");
	free(printable);
	return used + (marked ? mark_columns : 0);
}

void columns_print_padded(FILE *stream, const char *text, int columns)
{
	int used = columns_print(stream, text, columns, true);

	fprintf(stream, "%*s", columns - used, "");
}
