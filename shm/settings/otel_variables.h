/*
 * Loads OpenTelemetry's OTEL_ variables, the source of settings with the lowest precedence. Many
 * programs set them for their traces, so they apply only if our own settings ask for OpenTelemetry.
 */
#ifndef SHM_SETTINGS_OTEL_VARIABLES_H
#define SHM_SETTINGS_OTEL_VARIABLES_H

#include "shm/settings/settings.h"

/* Call it after loading the other sources. */
int otel_variables_load(struct settings *settings, unsigned scopes, struct error *error);

#endif
