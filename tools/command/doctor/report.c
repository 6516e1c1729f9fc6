#include "tools/command/doctor/report.h"

#include <stdarg.h>
#include <stdio.h>

int report(enum verdict verdict, const char *topic, const char *format, ...)
{
	static const char *const words[] = {"ok", "note", "FAIL"};
	va_list arguments;

	printf("%-5s %-15s ", words[verdict], topic);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	putchar('\n');
	fflush(stdout);
	return verdict == VERDICT_FAIL;
}
