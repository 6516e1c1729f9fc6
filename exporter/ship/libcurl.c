#include "exporter/ship/libcurl.h"
#include "exporter/base/log.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>

/* The packages that tools/package/ makes bundle this library, or depend on it. */
#define LIBRARY "libcurl.so.4"

#define FIND(name) &&(libcurl->name = (__typeof__(libcurl->name))dlsym(library, "curl_" #name))

int libcurl_load(struct libcurl *libcurl)
{
	void *library = dlopen(LIBRARY, RTLD_LAZY);

	if (library LIBCURL_FUNCTIONS(FIND))
		return libcurl->global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? 0 : -ENOTSUP;
	log_message(LOG_ERROR, "pushing needs libcurl 7.68 or later (Debian's libcurl4): %s",
		    dlerror());
	return -ELIBACC;
}
