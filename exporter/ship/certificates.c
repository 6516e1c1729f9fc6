#include "exporter/ship/certificates.h"
#include "exporter/base/file.h"
#include "exporter/base/interner.h"
#include "exporter/base/log.h"
#include "exporter/base/memory.h"
#include "exporter/ship/libcurl.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"
#define PEM_TRUSTED_END "-----END TRUSTED CERTIFICATE-----"
#define MAX_FILE_BYTES (16 << 20)
/* Relative to the program's folder. tools/package/bundle.py puts it there. */
#define BUNDLED_FILE "../lib/ringprof/bundled/ca-certificates.crt"

static const char *const system_files[] = {
	"/etc/ssl/certs/ca-certificates.crt", /* Debian, Ubuntu, Arch */
	"/etc/pki/tls/certs/ca-bundle.crt",   /* Red Hat, Amazon Linux */
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	"/etc/ssl/ca-bundle.pem", /* SUSE */
	"/etc/ssl/cert.pem",
};

/* A file in memory that holds each certificate once. */
struct bundle {
	int fd;
	struct interner certificates;
};

static const char *default_ca_file(const struct libcurl *libcurl, CURL *easy)
{
	char *file = NULL;

#if CURL_AT_LEAST_VERSION(7, 84, 0)
	libcurl->easy_getinfo(easy, CURLINFO_CAINFO, &file);
#else
	(void)libcurl, (void)easy;
	file = (char *)system_files[0];
#endif
	return file;
}

/* libcurl's default path is that of the distribution that built it, but a libcurl that is bundled
 * in a package may run on another. NULL when the default file exists, or no other is found. */
static const char *find_fallback_ca_file(const struct libcurl *libcurl, CURL *easy,
					 char buffer[PATH_MAX])
{
	const char *own = default_ca_file(libcurl, easy);
	char folder[PATH_MAX];

	if (!own || access(own, F_OK) == 0)
		return NULL;
	for (size_t i = 0; i < sizeof system_files / sizeof *system_files; i++)
		if (access(system_files[i], F_OK) == 0)
			return system_files[i];
	/* Our bundled file comes last, because the system's owner decides whom to trust, and keeps
	 * that up to date. */
	if (!realpath("/proc/self/exe", folder))
		return NULL;
	*strrchr(folder, '/') = '\0';
	if (snprintf(buffer, PATH_MAX, "%s/" BUNDLED_FILE, folder) >= PATH_MAX)
		return NULL;
	return access(buffer, F_OK) == 0 ? buffer : NULL;
}

/* For free(). Empty for what is not a readable, regular file of a sane size. */
static char *read_file(int folder_fd, const char *name)
{
	struct buffer text = {0};

	if (file_read(folder_fd, name, 0, MAX_FILE_BYTES, &text) < 0)
		text.size = 0;
	buffer_append(&text, "", 1);
	return (char *)text.bytes;
}

/* Only certificates are copied: a key or a stray file beside them would spoil the whole bundle. */
static void add_file(struct bundle *bundle, int folder_fd, const char *name)
{
	AUTO_FREE char *text = read_file(folder_fd, name);
	const char *begin = text;

	while ((begin = strstr(begin, PEM_BEGIN))) {
		const char *body = begin + strlen(PEM_BEGIN);
		const char *end = body + strcspn(body, "-");
		size_t size = (size_t)(end - begin);

		if (strncmp(end, PEM_END, strlen(PEM_END)) == 0 &&
		    interner_add_new(&bundle->certificates, begin, size))
			dprintf(bundle->fd, "%.*s" PEM_END "\n", (int)size, begin);
		begin = end;
	}
}

static void add_folders(struct bundle *bundle, const char *list)
{
	AUTO_FREE char *copy = memory_copy_string(list);
	char *rest = copy;

	for (const char *path; (path = strsep(&rest, ":"));) {
		AUTO_CLOSEDIR DIR *folder = *path ? opendir(path) : NULL;

		if (!folder && *path)
			log_message(LOG_WARNING, "ignoring %s in SSL_CERT_DIR: %s", path,
				    strerror(errno));
		for (const struct dirent *entry; folder && (entry = readdir(folder));)
			add_file(bundle, dirfd(folder), entry->d_name);
	}
}

/* The SDKs read every file in SSL_CERT_DIR, where libcurl would want them named by their hashes.
 * Returns a file with those certificates and the ones in `file`, or -1 if there are none. */
static int make_bundle(const char *file, const char *folders)
{
	struct bundle bundle = {.fd = memfd_create("certificates", MFD_CLOEXEC)};

	if (bundle.fd < 0) {
		log_message(LOG_WARNING, "ignoring SSL_CERT_DIR: %s", strerror(errno));
		return -1;
	}
	if (file)
		add_file(&bundle, AT_FDCWD, file);
	add_folders(&bundle, folders);
	if (bundle.certificates.count == 0)
		file_close(&bundle.fd);
	interner_fini(&bundle.certificates);
	return bundle.fd;
}

/* The variable is set for many programs at once, so a stale value must not stop us from pushing. */
static const char *file_from_variable(void)
{
	const char *file = getenv("SSL_CERT_FILE");

	if (!file || !*file)
		return NULL;
	if (access(file, R_OK) < 0) {
		log_message(LOG_WARNING, "ignoring SSL_CERT_FILE: can't read %s: %s", file,
			    strerror(errno));
		return NULL;
	}

	AUTO_FREE char *text = read_file(AT_FDCWD, file);
	if (strstr(text, PEM_END) || strstr(text, PEM_TRUSTED_END))
		return file;
	log_message(LOG_WARNING, "ignoring SSL_CERT_FILE: %s is not a file of PEM certificates",
		    file);
	return NULL;
}

static bool trust(const struct libcurl *libcurl, CURL *easy, const char *file)
{
	return !file || !(libcurl->easy_setopt(easy, CURLOPT_CAINFO, file) ||
			  libcurl->easy_setopt(easy, CURLOPT_PROXY_CAINFO, file));
}

bool certificates_configure(const struct libcurl *libcurl, CURL *easy, const char *ca_file,
			    int *bundle_fd)
{
	const char *folders = getenv("SSL_CERT_DIR");
	char path[PATH_MAX];

	if (ca_file)
		return trust(libcurl, easy, ca_file);

	const char *file = file_from_variable();
	if (!file)
		file = find_fallback_ca_file(libcurl, easy, path);
	if (folders && *folders)
		*bundle_fd = make_bundle(file ? file : default_ca_file(libcurl, easy), folders);
	if (*bundle_fd < 0)
		return trust(libcurl, easy, file);
	snprintf(path, sizeof path, "/proc/self/fd/%d", *bundle_fd);
	return trust(libcurl, easy, path);
}
