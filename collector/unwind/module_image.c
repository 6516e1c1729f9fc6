#include "collector/unwind/module_image.h"

#include <elf.h>
#include <string.h>

#define MAX_PROGRAM_HEADERS 256
#define MAX_NOTES 32
#define PAGE_MASK (~(uintptr_t)4095)

static bool read_segment(struct memory_view *view, uintptr_t program_headers, size_t index,
			 Elf64_Phdr *segment)
{
	return view_read(view, program_headers + index * sizeof *segment, segment, sizeof *segment);
}

static void find_build_id(struct memory_view *view, const Elf64_Phdr *segment,
			  struct module_image *image)
{
	uintptr_t mask = segment->p_align == 8 ? 7 : 3;
	uintptr_t at = image->bias + segment->p_vaddr;
	uintptr_t end = at + segment->p_filesz;
	struct {
		Elf64_Nhdr header;
		char name[4];
	} note;

	for (size_t i = 0; i < MAX_NOTES && at + sizeof note <= end; i++) {
		if (!view_read(view, at, &note, sizeof note))
			return;

		uintptr_t data = (at + sizeof note.header + note.header.n_namesz + mask) & ~mask;
		size_t size = note.header.n_descsz < MODULE_BUILD_ID_BYTES ? note.header.n_descsz
									   : MODULE_BUILD_ID_BYTES;
		if (note.header.n_type == NT_GNU_BUILD_ID && note.header.n_namesz == 4 &&
		    memcmp(note.name, "GNU", 4) == 0 &&
		    view_read(view, data, image->build_id, size)) {
			image->build_id_address = data;
			image->build_id_bytes = (uint8_t)size;
			return;
		}
		at = (data + note.header.n_descsz + mask) & ~mask;
	}
}

bool module_image_read(struct memory_view *view, uintptr_t program_headers, size_t count,
		       uintptr_t bias, struct module_image *image)
{
	Elf64_Phdr segment;

	*image = (struct module_image){.start = UINTPTR_MAX, .bias = bias};
	for (size_t i = 0; i < count; i++) {
		if (!read_segment(view, program_headers, i, &segment))
			return false;
		if (segment.p_type == PT_GNU_EH_FRAME)
			image->eh_frame_header = bias + segment.p_vaddr;
		else if (segment.p_type == PT_NOTE && !image->build_id_bytes)
			find_build_id(view, &segment, image);
	}
	for (size_t i = 0; i < count; i++) {
		if (!read_segment(view, program_headers, i, &segment))
			return false;
		if (segment.p_type != PT_LOAD)
			continue;

		uintptr_t start = bias + segment.p_vaddr;
		if ((start & PAGE_MASK) < image->start)
			image->start = start & PAGE_MASK;
		if (start + segment.p_memsz > image->end)
			image->end = start + segment.p_memsz;
		if (segment.p_flags & PF_X && start + segment.p_memsz > image->code_end)
			image->code_end = start + segment.p_memsz;
		if (segment.p_flags & PF_R && image->eh_frame_header - start < segment.p_filesz) {
			image->tables_start = start;
			image->tables_end = start + segment.p_filesz;
		}
	}
	return image->start < image->end;
}

bool module_image_read_at(struct memory_view *view, uintptr_t start, struct module_image *image)
{
	Elf64_Ehdr header;
	Elf64_Phdr segment;

	if (!view_read(view, start, &header, sizeof header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phnum > MAX_PROGRAM_HEADERS)
		return false;
	for (size_t i = 0; i < header.e_phnum; i++) {
		if (!read_segment(view, start + header.e_phoff, i, &segment))
			return false;
		if (segment.p_type == PT_LOAD)
			return module_image_read(view, start + header.e_phoff, header.e_phnum,
						 start - (segment.p_vaddr - segment.p_offset),
						 image);
	}
	return false;
}
