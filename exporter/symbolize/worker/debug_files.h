/* Finds the separate files that hold a module's debug information. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_DEBUG_FILES_H
#define EXPORTER_SYMBOLIZE_WORKER_DEBUG_FILES_H

#include "exporter/symbolize/worker/debug_info.h"
#include "shm/settings/settings.h"

/* Returns the first matching file with DWARF, else the first with symbols, else NULL. `own` is the
 * module's own file, or NULL. */
struct elf_file *debug_files_find(const struct setting_list *debug_path,
				  const struct lookup_request *request, const struct elf_file *own);

/* Finds the file into which dwz moved the DWARF that `file` shares with other files. `id` gets its
 * build id, or stays as it is if `file` needs none. */
struct elf_file *debug_files_find_shared(const struct setting_list *debug_path,
					 const struct lookup_request *request,
					 const struct elf_file *file, struct build_id *id);

/* The .dwp file that holds split units of `info`, which was read from `file`. `own` may be NULL. */
struct elf_file *debug_files_find_package(const struct setting_list *debug_path,
					  const struct lookup_request *request,
					  const struct elf_file *own, const struct elf_file *file,
					  struct debug_info *info);

#endif
