/*
 * Shortens the C++ names of lambdas and of other things that are local to a function, to one form
 * for every compiler and demangler: "shop::pay(int) const::{lambda()#2}" becomes
 * "shop::pay::{lambda#2}".
 */
#ifndef EXPORTER_SYMBOLIZE_WORKER_LOCAL_NAMES_H
#define EXPORTER_SYMBOLIZE_WORKER_LOCAL_NAMES_H

#include "exporter/symbolize/worker/names.h"

enum name_dialect {
	DIALECT_GNU, /* libiberty's demangler, and gcc's debug information */
	DIALECT_LLVM,
};

/* Cuts the result to fit. A GNU name that has nothing local in it stays as it is. */
void local_names_shorten(const char *name, enum name_dialect dialect,
			 char shortened[NAME_MAX_BYTES + 1]);

#endif
