/* Chooses the CA certificates that HTTPS trusts: `ca-file`, or else SSL_CERT_FILE and SSL_CERT_DIR,
 * or else the system's. */
#ifndef EXPORTER_SHIP_CERTIFICATES_H
#define EXPORTER_SHIP_CERTIFICATES_H

#include "exporter/ship/libcurl.h"

#include <stdbool.h>

/* Applies them to both the server and a proxy. `ca_file` may be NULL. It may set *bundle_fd to a
 * descriptor, which the caller closes when it is done with `easy`. False when libcurl refuses. */
bool certificates_configure(const struct libcurl *libcurl, CURL *easy, const char *ca_file,
			    int *bundle_fd);

#endif
