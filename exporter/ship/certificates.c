#include "exporter/ship/certificates.h"
#include "exporter/ship/libcurl.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* From the program's folder. tools/package/bundle.py puts it there. */
#define CARRIED_FILE "../lib/ringprof/bundled/ca-certificates.crt"

static const char *const system_files[] = {
	"/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch */
	"/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat, Amazon Linux */
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/ssl/ca-bundle.pem", /* SUSE */
	"/etc/ssl/cert.pem",
};

static bool lacks_its_file(CURL *easy)
{
	char *file = NULL;

#if CURL_AT_LEAST_VERSION(7, 84, 0)
	libcurl.easy_getinfo(easy, CURLINFO_CAINFO, &file);
#else
	(void)easy;
	file = (char *)system_files[0];
#endif
	return file && access(file, F_OK) < 0;
}

const char *certificates_find_substitute(CURL *easy, char buffer[PATH_MAX])
{
	char folder[PATH_MAX];

	if (!lacks_its_file(easy))
		return NULL;
	for (size_t i = 0; i < sizeof system_files / sizeof *system_files; i++)
		if (access(system_files[i], F_OK) == 0)
			return system_files[i];
	/* Last, because the system's owner decides whom to trust, and keeps that up to date. */
	if (!realpath("/proc/self/exe", folder))
		return NULL;
	*strrchr(folder, '/') = '\0';
	if (snprintf(buffer, PATH_MAX, "%s/" CARRIED_FILE, folder) >= PATH_MAX)
		return NULL;
	return access(buffer, F_OK) == 0 ? buffer : NULL;
}
