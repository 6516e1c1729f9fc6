/* Opens an ELF file, and reads its sections, its code and its unwind table. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_ELF_FILE_H
#define EXPORTER_SYMBOLIZE_WORKER_ELF_FILE_H

#include "exporter/base/memory.h"
#include "exporter/symbolize/protocol.h"

#include <gelf.h>

struct elf_file {
	Elf *elf;
	int fd;               /* -1 for an image in memory */
	char *path;           /* NULL unless opened by path */
	ARRAY(void *) blocks; /* memory that `elf` points into */
	struct build_id build_id;
	bool is_confined; /* as in struct module: paths that the file names must not be opened */
};

/* Each returns NULL if that is not an ELF file. */
struct elf_file *elf_file_from_fd(int taken_fd);
struct elf_file *elf_file_from_path(const char *path);
struct elf_file *elf_file_from_own_vdso(void);
/* The symbols that MiniDebugInfo keeps, compressed, in .gnu_debugdata. */
struct elf_file *elf_file_from_mini_debug_info(const struct elf_file *outer);
void elf_file_free(struct elf_file *file);

/* NULL unless the section is there with contents. `header` may be NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *header);
/* The `size` bytes that are loaded at `address`, or NULL. */
const uint8_t *elf_file_bytes_at(const struct elf_file *file, uint64_t address, uint64_t size);
/* The start of the function that holds `address`, by its unwind entry. 0 if none does. */
uint64_t elf_file_function_start(const struct elf_file *file, uint64_t address);
/* The end of the function that starts just at `address`, by its unwind entry. 0 if unknown. */
uint64_t elf_file_function_end(const struct elf_file *file, uint64_t address);
bool elf_file_has_dwarf(const struct elf_file *file);
/* A section's contents, whether or not it was compressed. NULL if it is missing. */
Elf_Data *elf_file_decompressed(struct elf_file *file, const char *name);
/* Call once before libdw gets the file. Hides the sections that it must not or need not read. */
void elf_file_prepare_dwarf(struct elf_file *file);
/* Takes the file's pages out of our resident set. They return when touched. */
void elf_file_release_pages(const struct elf_file *file);

void build_id_init(struct build_id *id, const void *bytes, size_t size);
bool build_id_equal(const struct build_id *a, const struct build_id *b);

#endif
