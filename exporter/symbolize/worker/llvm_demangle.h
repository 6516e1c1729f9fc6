/* Calls LLVM's C++ demangler, for the manglings of clang 18 and later, which libiberty does not
 * know. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_LLVM_DEMANGLE_H
#define EXPORTER_SYMBOLIZE_WORKER_LLVM_DEMANGLE_H

#include <stdbool.h>
#include <stddef.h>

/* Writes the function's name without its return type and parameters, cut to fit `capacity` with its
 * NUL. False if the symbol can't be read. */
bool llvm_demangle_name(const char *symbol, char *text, size_t capacity);

#endif
