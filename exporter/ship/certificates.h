/* libcurl knows where the system that built it keeps its certificates. A copy that a package
 * carries may run on another. */
#ifndef EXPORTER_SHIP_CERTIFICATES_H
#define EXPORTER_SHIP_CERTIFICATES_H

#include <curl/curl.h>
#include <limits.h>

/* The file to trust in place of libcurl's, which may be written to `buffer`. NULL when libcurl's
 * exists, or there is no other. */
const char *certificates_find_substitute(CURL *easy, char buffer[PATH_MAX]);

#endif
