#include "collector/base/last_error.h"
#include "collector/ringprof.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define TEXT_BYTES 1024

_Thread_local const char *last_error_text;
static pthread_key_t buffer_key;
static bool has_buffer_key;

static void free_buffer(void *buffer)
{
	last_error_text = NULL;
	free(buffer);
}

static void create_buffer_key(void)
{
	has_buffer_key = pthread_key_create(&buffer_key, free_buffer) == 0;
}

static char *thread_buffer(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, create_buffer_key);
	if (!has_buffer_key)
		return NULL;

	char *buffer = pthread_getspecific(buffer_key);
	if (buffer)
		return buffer;
	buffer = malloc(TEXT_BYTES);
	if (buffer && pthread_setspecific(buffer_key, buffer) == 0)
		return buffer;
	free(buffer);
	return NULL;
}

int last_error_set(int error, const char *format, ...)
{
	char *buffer = thread_buffer();
	va_list arguments;

	if (!buffer)
		return last_error_set_fixed(error, "there was no memory left to say why");
	va_start(arguments, format);
	vsnprintf(buffer, TEXT_BYTES, format, arguments);
	va_end(arguments);
	return last_error_set_fixed(error, buffer);
}

const char *ringprof_last_error(void)
{
	return last_error_text ? last_error_text : "";
}
