/* One line of `ringprof doctor`. */
#ifndef TOOLS_COMMAND_DOCTOR_REPORT_H
#define TOOLS_COMMAND_DOCTOR_REPORT_H

enum verdict {
	VERDICT_OK,
	VERDICT_NOTE,
	VERDICT_FAIL,
};

/* Returns 1 for a failure, to be added up. */
int report(enum verdict verdict, const char *topic, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
