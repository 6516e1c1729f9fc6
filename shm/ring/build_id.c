#include "shm/ring/build_id.h"
#include "shm/base/raw_syscall.h"
#include "shm/base/rounding.h"

#include <elf.h>
#include <stdbool.h>
#include <string.h>

#define MAX_PROGRAM_HEADERS 128
#define MAX_NOTES 64 /* in one segment */

static bool read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
	return offset <= INT64_MAX &&
	       raw_syscall(SYS_pread64, fd, bytes, size, offset) == (long)size;
}

static size_t search_notes(int fd, const Elf64_Phdr *segment, uint8_t id[MODULE_BUILD_ID_BYTES])
{
	uint64_t unit = segment->p_align == 8 ? 8 : 4;
	uint64_t offset = 0;
	struct {
		Elf64_Nhdr header;
		char name[sizeof ELF_NOTE_GNU];
	} note = {0};

	for (int i = 0; i < MAX_NOTES && offset + sizeof note <= segment->p_filesz; i++) {
		if (!read_at(fd, &note, sizeof note, segment->p_offset + offset))
			return 0;

		uint64_t id_off =
			round_up(offset + sizeof note.header + note.header.n_namesz, unit);
		size_t size = note.header.n_descsz;
		if (id_off + size > segment->p_filesz)
			return 0;
		if (note.header.n_type == NT_GNU_BUILD_ID &&
		    note.header.n_namesz == sizeof note.name &&
		    memcmp(note.name, ELF_NOTE_GNU, sizeof note.name) == 0) {
			size = size < MODULE_BUILD_ID_BYTES ? size : MODULE_BUILD_ID_BYTES;
			return read_at(fd, id, size, segment->p_offset + id_off) ? size : 0;
		}
		offset = round_up(id_off + size, unit);
	}
	return 0;
}

size_t build_id_read(int fd, uint8_t id[MODULE_BUILD_ID_BYTES])
{
	Elf64_Phdr segment = {0};
	Elf64_Ehdr header = {0};
	size_t size = 0;

	if (!read_at(fd, &header, sizeof header, 0) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
	    header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_phentsize != sizeof segment)
		return 0;

	size_t count = header.e_phnum < MAX_PROGRAM_HEADERS ? header.e_phnum : MAX_PROGRAM_HEADERS;
	for (size_t i = 0; i < count && size == 0; i++) {
		if (!read_at(fd, &segment, sizeof segment, header.e_phoff + i * sizeof segment))
			return 0;
		if (segment.p_type == PT_NOTE)
			size = search_notes(fd, &segment, id);
	}
	return size;
}
