/*
 * OpenTelemetry's variables, the weakest source of settings. Many programs have them set for their
 * traces, so they count only once our own settings have asked for OpenTelemetry.
 */
#ifndef SHM_SETTINGS_OTEL_VARIABLES_H
#define SHM_SETTINGS_OTEL_VARIABLES_H

#include "shm/settings/settings.h"

/* After the other sources. */
int otel_variables_load(struct settings *settings, unsigned scopes, struct error *error);

#endif
