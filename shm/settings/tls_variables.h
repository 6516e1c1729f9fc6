/* Makes the paths in SSL_CERT_FILE and SSL_CERT_DIR absolute, because an exporter changes its
 * working folder. */
#ifndef SHM_SETTINGS_TLS_VARIABLES_H
#define SHM_SETTINGS_TLS_VARIABLES_H

#include "shm/settings/text.h"

/* Appends an entry of the environment and its NUL, with absolute paths if it is one of the two. */
void tls_variables_append_entry(struct text_buffer *entries, const char *entry);
/* Does the same in this process's own environment. Call it before any thread starts. */
void tls_variables_make_absolute(void);

#endif
