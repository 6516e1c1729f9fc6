/* SSL_CERT_FILE and SSL_CERT_DIR may hold relative paths, and an exporter leaves its folder. */
#ifndef SHM_SETTINGS_TLS_VARIABLES_H
#define SHM_SETTINGS_TLS_VARIABLES_H

#include "shm/settings/text.h"

/* Appends an entry of the environment and its NUL, with absolute paths if it is one of the two. */
void tls_variables_append_entry(struct text_buffer *entries, const char *entry);
/* The same for this process's own environment. Before any thread starts. */
void tls_variables_make_absolute(void);

#endif
