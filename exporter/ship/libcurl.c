#include "exporter/ship/libcurl.h"
#include "exporter/base/log.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdbool.h>

/* The packages that tools/package/ makes bundle this library, or depend on it. */
#define LIBRARY "libcurl.so.4"

struct libcurl libcurl;

static int load_result;

static bool find_functions(void *library)
{
#define FIND(name) &&(libcurl.name = (__typeof__(libcurl.name))dlsym(library, "curl_" #name))
	return library LIBCURL_FUNCTIONS(FIND);
}

static void load(void)
{
	if (!find_functions(dlopen(LIBRARY, RTLD_LAZY))) {
		log_message(LOG_ERROR,
			    "pushing needs libcurl 7.68 or later (Debian's libcurl4): %s",
			    dlerror());
		load_result = -ELIBACC;
	} else if (libcurl.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
		load_result = -ENOTSUP;
	}
}

int libcurl_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
	return load_result;
}
