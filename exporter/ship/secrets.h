/* Masks our credentials in text that may be logged, such as a server's error message. */
#ifndef EXPORTER_SHIP_SECRETS_H
#define EXPORTER_SHIP_SECRETS_H

#include "exporter/base/interner.h"
#include "exporter/ship/libcurl.h"
#include "shm/settings/settings.h"

struct secrets {
	struct interner texts;
};

void secrets_init(struct secrets *secrets, const struct settings *settings,
		  const struct libcurl *libcurl);
void secrets_fini(struct secrets *secrets);
/* Replaces each part of `text` that repeats a secret with "***". */
void secrets_hide(const struct secrets *secrets, char *text);

#endif
