/*
 * Reads a .dwp file: the split DWARF of many units, with their sections joined and an index of the
 * parts. libdw reads these only from version 0.191 on, so we give it one unit at a time, as a .dwo
 * file in memory.
 */
#ifndef EXPORTER_SYMBOLIZE_WORKER_DWARF_PACKAGE_H
#define EXPORTER_SYMBOLIZE_WORKER_DWARF_PACKAGE_H

#include "exporter/symbolize/worker/elf_file.h"

#include <elfutils/libdw.h>

struct packaged_unit;

/* Whether `file` is a package that has the unit with this id. It may decompress the file's index.
 */
bool dwarf_package_has_unit(struct elf_file *file, uint64_t unit_id);

/* Opens the split unit that belongs to `skeleton`, a unit of `program`. NULL if `package` doesn't
 * have it. Borrows these three, and stores the split unit's root DIE in *tree. */
struct packaged_unit *packaged_unit_new(struct elf_file *package, struct elf_file *program,
					Dwarf_Die *skeleton, Dwarf_Die *tree);
void packaged_unit_free(struct packaged_unit *unit);
/* dwarf_ranges(), but with the skeleton's base address. `unit` is NULL outside a package. */
ptrdiff_t packaged_unit_ranges(const struct packaged_unit *unit, Dwarf_Die *die, ptrdiff_t at,
			       Dwarf_Addr *base, Dwarf_Addr *start, Dwarf_Addr *end);

#endif
