/* An error message on its way from the code that failed to the code that reports it. */
#ifndef SHM_BASE_ERROR_H
#define SHM_BASE_ERROR_H

/* One line for the user that names the cause. It never repeats a secret. */
struct error {
	char text[512];
};

/* Writes the message to `error`, which may be NULL, and returns `code`. Control characters become
 * '?', so that quoted input can't break the line or drive a terminal. */
int error_set(struct error *error, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
