/* Matches the functions of two profiles, even if the programs were built in different folders. */
#ifndef EXPORTER_MODEL_FUNCTION_PAIRS_H
#define EXPORTER_MODEL_FUNCTION_PAIRS_H

#include "exporter/model/function_identity.h"

#define FUNCTION_UNPAIRED UINT32_MAX

/* For each function of sides[1], its id in sides[0] or FUNCTION_UNPAIRED. For free(). */
uint32_t *function_pairs_find(const struct function_identities sides[2]);

#endif
