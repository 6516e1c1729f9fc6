#include "exporter/symbolize/worker/elf_file.h"
#include "exporter/base/file.h"
#include "exporter/base/memory.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <lzma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

enum {
	MINI_DEBUG_INFO_MAX_BYTES = 256 << 20,
	COMPRESSION_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which older headers lack */
};

void build_id_init(struct build_id *id, const void *bytes, size_t size)
{
	*id = (struct build_id){.size = size < sizeof id->bytes ? size : sizeof id->bytes};
	memcpy(id->bytes, bytes, id->size);
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	return memcmp(a, b, sizeof *a) == 0;
}

static struct elf_file *wrap(Elf *elf, int taken_fd, void *taken_image)
{
	struct elf_file *file = MEMORY_NEW(elf_file, elf, .fd = taken_fd);
	const void *id;

	if (taken_image)
		*array_append(&file->blocks) = taken_image;
	if (elf_kind(elf) != ELF_K_ELF) {
		elf_file_free(file);
		return NULL;
	}
	ssize_t id_bytes = dwelf_elf_gnu_build_id(elf, &id);
	if (id_bytes > 0)
		build_id_init(&file->build_id, id, id_bytes);
	return file;
}

struct elf_file *elf_file_from_fd(int taken_fd)
{
	if (taken_fd < 0)
		return NULL;
	return wrap(elf_begin(taken_fd, ELF_C_READ_MMAP, NULL), taken_fd, NULL);
}

struct elf_file *elf_file_from_path(const char *path)
{
	struct stat status;

	/* Paths come from the host's files: opening a pipe could block, and opening a device could
	 * have side effects. */
	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return NULL;

	struct elf_file *file =
		elf_file_from_fd(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
	if (file)
		file->path = realpath(path, NULL);
	return file;
}

struct elf_file *elf_file_from_own_vdso(void)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

	if (!header || !header->e_shnum)
		return NULL;

	/* The kernel maps the whole file, which ends with the section headers. */
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	char *image = memory_copy(header, size);
	return wrap(elf_memory(image, size), -1, image);
}

struct elf_file *elf_file_from_mini_debug_info(const struct elf_file *outer)
{
	Elf_Data *packed = elf_rawdata(elf_file_section(outer, ".gnu_debugdata", NULL), NULL);
	lzma_stream stream = LZMA_STREAM_INIT;
	uint8_t *image = NULL;

	if (!packed)
		return NULL;
	lzma_ret result = lzma_stream_decoder(&stream, MINI_DEBUG_INFO_MAX_BYTES, 0);
	stream.next_in = packed->d_buf;
	stream.avail_in = packed->d_size;
	for (size_t capacity = 1 << 16; result == LZMA_OK && capacity <= MINI_DEBUG_INFO_MAX_BYTES;
	     capacity *= 2) {
		image = memory_resize(image, capacity, 1);
		stream.next_out = image + stream.total_out;
		stream.avail_out = capacity - stream.total_out;
		result = lzma_code(&stream, LZMA_FINISH);
	}
	size_t size = stream.total_out;
	lzma_end(&stream);
	return wrap(result == LZMA_STREAM_END ? elf_memory((char *)image, size) : NULL, -1, image);
}

void elf_file_free(struct elf_file *file)
{
	if (!file)
		return;
	elf_end(file->elf);
	file_close(&file->fd);
	for (size_t i = 0; i < file->blocks.count; i++)
		free(file->blocks.items[i]);
	free(file->blocks.items);
	free(file->path);
	free(file);
}

const char *elf_file_section_name(const struct elf_file *file, const GElf_Shdr *header)
{
	const char *name = NULL;
	size_t names;

	if (elf_getshdrstrndx(file->elf, &names) == 0)
		name = elf_strptr(file->elf, names, header->sh_name);
	return name ? name : "";
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
	GElf_Shdr unused;

	if (!header)
		header = &unused;
	for (Elf_Scn *section = NULL; file && (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, header) && header->sh_type != SHT_NOBITS &&
		    strcmp(elf_file_section_name(file, header), name) == 0)
			return section;
	}
	return NULL;
}

static bool next_segment(const struct elf_file *file, uint32_t type, int *index, GElf_Phdr *segment)
{
	while (gelf_getphdr(file->elf, (*index)++, segment)) {
		if (segment->p_type == type)
			return true;
	}
	return false;
}

const uint8_t *elf_file_bytes_at(const struct elf_file *file, uint64_t address, uint64_t size)
{
	size_t file_bytes;
	const char *image = elf_rawfile(file->elf, &file_bytes);
	GElf_Phdr segment;

	for (int i = 0; image && next_segment(file, PT_LOAD, &i, &segment);) {
		uint64_t inside = address - segment.p_vaddr;
		if (segment.p_offset <= file_bytes &&
		    segment.p_filesz <= file_bytes - segment.p_offset &&
		    inside < segment.p_filesz && size <= segment.p_filesz - inside)
			return (const uint8_t *)image + segment.p_offset + inside;
	}
	return NULL;
}

static int64_t read_int32(const uint8_t *bytes)
{
	int32_t value;

	memcpy(&value, bytes, sizeof value);
	return value;
}

/* How many bytes the unwind entry at `entry` covers from `start`. Its addresses are relative or
 * absolute, in 4 bytes or, in the large code model, in 8. We find out which by comparing the first
 * address with `start`. */
static uint64_t read_function_size(const struct elf_file *file, uint64_t entry, uint64_t start)
{
	enum {
		FDE_START_OFF = 8
	};
	uint64_t field = entry + FDE_START_OFF;
	const uint8_t *extent = elf_file_bytes_at(file, field, 2 * sizeof(uint64_t));
	uint64_t wide[2];

	if (extent) {
		memcpy(wide, extent, sizeof wide);
		if (field + wide[0] == start || wide[0] == start)
			return wide[1];
	}
	extent = elf_file_bytes_at(file, field, 2 * sizeof(uint32_t));
	if (!extent ||
	    (field + read_int32(extent) != start && (uint32_t)read_int32(extent) != start))
		return 0;
	return (uint32_t)read_int32(extent + 4);
}

/* The last function in the linker's sorted table that starts at or before `address`. */
static bool find_function(const struct elf_file *file, uint64_t address, uint64_t *start,
			  uint64_t *size)
{
	enum {
		HEADER_BYTES = 12,
		HEADER_COUNT_OFF = 8,
		ROW_BYTES = 8,
	};
	static const uint8_t usual_header[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
					       DW_EH_PE_datarel | DW_EH_PE_sdata4};
	GElf_Phdr segment;

	if (!file || !next_segment(file, PT_GNU_EH_FRAME, &(int){0}, &segment) ||
	    segment.p_filesz < HEADER_BYTES)
		return false;
	const uint8_t *header = elf_file_bytes_at(file, segment.p_vaddr, segment.p_filesz);
	if (!header || memcmp(header, usual_header, sizeof usual_header) != 0)
		return false;

	const uint8_t *rows = header + HEADER_BYTES;
	uint64_t low = 0, high = read_int32(header + HEADER_COUNT_OFF);
	if (high > (segment.p_filesz - HEADER_BYTES) / ROW_BYTES)
		return false;
	while (low < high) {
		uint64_t middle = (low + high) / 2;

		if (segment.p_vaddr + read_int32(rows + middle * ROW_BYTES) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == 0)
		return false;

	const uint8_t *row = rows + (low - 1) * ROW_BYTES;
	*start = segment.p_vaddr + read_int32(row);
	*size = read_function_size(file, segment.p_vaddr + read_int32(row + 4), *start);
	return *size > 0;
}

uint64_t elf_file_function_start(const struct elf_file *file, uint64_t address)
{
	uint64_t start, size;

	return find_function(file, address, &start, &size) && address - start < size ? start : 0;
}

uint64_t elf_file_function_end(const struct elf_file *file, uint64_t address)
{
	uint64_t start, size;

	return find_function(file, address, &start, &size) && start == address ? start + size : 0;
}

bool elf_file_has_dwarf(const struct elf_file *file)
{
	return elf_file_section(file, ".debug_info", NULL) ||
	       elf_file_section(file, ".zdebug_info", NULL);
}

/* libelf supports zstd only from version 0.189 on. */
static void decompress_zstd(struct elf_file *file, Elf_Scn *section, GElf_Shdr *header)
{
	size_t skipped = gelf_fsize(file->elf, ELF_T_CHDR, 1, EV_CURRENT);
	GElf_Chdr compression;

	if (!gelf_getchdr(section, &compression) || compression.ch_type != COMPRESSION_ZSTD)
		return;
	Elf_Data *data = elf_getdata(section, NULL);
	void *plain = data ? malloc(compression.ch_size) : NULL;
	if (!plain || ZSTD_decompress(plain, compression.ch_size, (char *)data->d_buf + skipped,
				      data->d_size - skipped) != compression.ch_size) {
		free(plain);
		return;
	}
	*array_append(&file->blocks) = plain;
	data->d_buf = plain;
	data->d_size = compression.ch_size;
	data->d_type = ELF_T_BYTE;
	header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	gelf_update_shdr(section, header);
}

Elf_Data *elf_file_decompressed(struct elf_file *file, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file, name, &header);

	if (section && (header.sh_flags & SHF_COMPRESSED))
		decompress_zstd(file, section, &header);
	if (section && (header.sh_flags & SHF_COMPRESSED) && elf_compress(section, 0, 0) < 0)
		return NULL;
	return elf_getdata(section, NULL);
}

void elf_file_prepare_dwarf(struct elf_file *file)
{
	/* libdw would follow .gnu_debugaltlink without checking the build id, and would decompress
	 * the others, which we don't need. */
	static const char *const hidden[] = {
		".gnu_debugaltlink", ".debug_loc",   ".debug_loclists", ".debug_macro",
		".debug_macinfo",    ".debug_frame", ".debug_pubnames",
	};
	GElf_Shdr header;

	for (size_t i = 0; i < sizeof hidden / sizeof *hidden; i++) {
		Elf_Scn *section = elf_file_section(file, hidden[i], &header);
		if (section) {
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		}
	}
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_COMPRESSED))
			decompress_zstd(file, section, &header);
	}
}

void elf_file_release_pages(const struct elf_file *file)
{
	size_t size;
	char *image = file && file->fd >= 0 ? elf_rawfile(file->elf, &size) : NULL;

	/* Where mmap failed, libelf has read the file into the heap, where MADV_DONTNEED would zero
	 * it. Only a mapping starts on a page boundary. */
	if (image && (uintptr_t)image % getpagesize() == 0)
		madvise(image, size, MADV_DONTNEED);
}
