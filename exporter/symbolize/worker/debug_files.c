#include "exporter/symbolize/worker/debug_files.h"
#include "exporter/base/cleanup.h"
#include "exporter/base/text.h"

#include <elfutils/libdwelf.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

struct search {
	struct build_id id;
	uint32_t crc;             /* must match when there is no build id */
	struct debug_info *split; /* set when we look for the .dwp file of this DWARF */
	struct elf_file *best;
	bool done;
	bool only_public;
};

static bool matches(const struct search *search, const struct elf_file *file)
{
	size_t size;

	if (search->id.size)
		return build_id_equal(&search->id, &file->build_id);
	const char *image = elf_rawfile(file->elf, &size);
	return image && crc32_z(0, (const Bytef *)image, size) == search->crc;
}

/* A package has no build id, but each unit's id is a hash of its contents. One matching unit is
 * enough: the program may have parts that were left out of the package, such as a static library.
 */
static bool is_package_of(struct debug_info *info, struct elf_file *file)
{
	uint64_t unit_id;

	if (!elf_file_section(file, ".debug_cu_index", NULL))
		return false;
	for (Dwarf_Off cursor = 0; debug_info_next_split_unit(info, &cursor, &unit_id);)
		if (dwarf_package_has_unit(file, unit_id))
			return true;
	return false;
}

/* Whether every user may read the file, once symbolic links are resolved. */
static bool is_public(const char *path)
{
	char real[PATH_MAX];
	struct stat step;

	if (!realpath(path, real) || stat(real, &step) < 0 || (step.st_mode & 0044) != 0044)
		return false;
	for (char *slash; (slash = strrchr(real, '/')) && slash > real;) {
		*slash = '\0';
		if (stat(real, &step) < 0 || (step.st_mode & 0011) != 0011)
			return false;
	}
	return true;
}

__attribute__((format(printf, 2, 3))) static void try_path(struct search *search,
							   const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;

	if (search->done)
		return;
	va_start(arguments, format);
	int length = vsnprintf(path, sizeof path, format, arguments);
	va_end(arguments);

	struct elf_file *file = length < PATH_MAX && (!search->only_public || is_public(path))
					? elf_file_from_path(path)
					: NULL;
	if (file && search->split && is_package_of(search->split, file)) {
		search->best = file;
		search->done = true;
		return;
	}
	if (file && !search->split && matches(search, file)) {
		/* A dwz file may hold nothing but strings. */
		search->done =
			elf_file_has_dwarf(file) || elf_file_section(file, ".debug_str", NULL);
		if (search->done || (!search->best && elf_file_section(file, ".symtab", NULL))) {
			elf_file_free(search->best);
			search->best = file;
			return;
		}
	}
	elf_file_free(file);
}

/* `index` runs up to and including debug_path->count, which stands for the system's folder. */
static const char *debug_folder(const struct setting_list *debug_path, size_t index)
{
	return index < debug_path->count ? debug_path->items[index] : SYSTEM_DEBUG_FOLDER;
}

static void try_build_id(struct search *search, const char *folder)
{
	struct hex_text hex = text_hex(search->id.bytes, search->id.size);
	const char *id = hex.text;

	if (!search->id.size)
		return;
	try_path(search, "%s/.build-id/%.2s/%s.debug", folder, id, id + 2);
	try_path(search, "%s/%s/debuginfo", folder, id); /* a copy of a debuginfod cache */
}

static void try_downloads(struct search *search, const struct lookup_request *request)
{
	for (size_t i = 0; i < MODULE_MAX_DOWNLOADS; i++)
		try_path(search, "%s", request->downloads[i]);
}

/* For a confined host, which may have fewer rights than we do. We must not open paths that it
 * chose, and it could claim any build id, so only files that anyone may read are used. */
static struct elf_file *find_public(const struct setting_list *debug_path, struct build_id id)
{
	struct search search = {.id = id, .only_public = true};

	for (size_t i = 0; id.size && i <= debug_path->count; i++) {
		try_build_id(&search, debug_folder(debug_path, i));
		try_path(&search, "%s", debug_folder(debug_path, i));
	}
	return search.best;
}

struct elf_file *debug_files_find(const struct setting_list *debug_path,
				  const struct lookup_request *request, const struct elf_file *own)
{
	struct search search = {.id = own ? own->build_id : request->build_id};
	const char *link = own ? dwelf_elf_gnu_debuglink(own->elf, &search.crc) : NULL;
	const char *path = request->path;
	const char *name = basename(path);
	int folder_length = (int)(name - path);

	if (request->is_confined)
		return find_public(debug_path, search.id);
	if (link)
		link = basename(link);
	else if (!search.id.size)
		return NULL;

	for (size_t i = 0; i <= debug_path->count; i++) {
		const char *folder = debug_folder(debug_path, i);

		try_build_id(&search, folder);
		if (link) {
			try_path(&search, "%s/%s", folder, link);
			try_path(&search, "%s/%.*s%s", folder, folder_length, path, link);
		}
		try_path(&search, "%s/%s.debug", folder, name);
		try_path(&search, "%s/%s.debug", folder, path);
		try_path(&search, "%s/%s", folder, name);
		try_path(&search, "%s", folder); /* the setting may name the file itself */
	}
	if (link) {
		try_path(&search, "%.*s%s", folder_length, path, link);
		try_path(&search, "%.*s.debug/%s", folder_length, path, link);
	}
	try_downloads(&search, request);
	return search.best;
}

struct elf_file *debug_files_find_shared(const struct setting_list *debug_path,
					 const struct lookup_request *request,
					 const struct elf_file *file, struct build_id *id)
{
	/* The section holds a path, a NUL and a build id. */
	Elf_Data *data = elf_rawdata(elf_file_section(file, ".gnu_debugaltlink", NULL), NULL);
	if (!data || !data->d_buf)
		return NULL;
	const char *link = data->d_buf;
	size_t id_off = strnlen(link, data->d_size) + 1;
	if (id_off >= data->d_size)
		return NULL;
	build_id_init(id, link + id_off, data->d_size - id_off);
	if (request->is_confined)
		return find_public(debug_path, *id);

	struct search search = {.id = *id};
	for (size_t i = 0; i <= debug_path->count; i++) {
		const char *folder = debug_folder(debug_path, i);

		try_build_id(&search, folder);
		if (strncmp(link, SYSTEM_DEBUG_FOLDER, strlen(SYSTEM_DEBUG_FOLDER)) == 0)
			try_path(&search, "%s%s", folder, link + strlen(SYSTEM_DEBUG_FOLDER));
		try_path(&search, "%s/%s", folder, basename(link));
	}
	const char *path = file->path ? file->path : request->path;
	int folder_length = link[0] == '/' ? 0 : (int)(basename(path) - path);
	try_path(&search, "%.*s%s", folder_length, path, link);
	try_downloads(&search, request);
	return search.best;
}

/* Tries PATH.dwp, and then the same without PATH's extension: "server.debug" leads to "server.dwp".
 */
static void try_package_beside(struct search *search, const char *path)
{
	const char *dot = path ? strrchr(basename(path), '.') : NULL;

	if (path)
		try_path(search, "%s.dwp", path);
	if (dot)
		try_path(search, "%.*s.dwp", (int)(dot - path), path);
}

struct elf_file *debug_files_find_package(const struct setting_list *debug_path,
					  const struct lookup_request *request,
					  const struct elf_file *own, const struct elf_file *file,
					  struct debug_info *info)
{
	struct search search = {.split = info, .only_public = request->is_confined};
	struct hex_text hex = text_hex(file->build_id.bytes, file->build_id.size);
	const char *id = hex.text;
	char link[64];

	/* Every split unit takes its addresses from this section. */
	if (!elf_file_section(file, ".debug_addr", NULL))
		return NULL;
	try_package_beside(&search, file->path);
	for (size_t i = 0; i <= debug_path->count; i++) {
		const char *folder = debug_folder(debug_path, i);

		if (id[0])
			try_path(&search, "%s/.build-id/%.2s/%s.dwp", folder, id, id + 2);
		try_path(&search, "%s/%s.dwp", folder, basename(request->path));
		try_path(&search, "%s", folder);
		if (!request->is_confined)
			try_path(&search, "%s/%s.dwp", folder, request->path);
	}
	if (request->is_confined)
		return search.best;
	try_package_beside(&search, request->path);

	/* The module's path may be a symbolic link, such as libz.so.1, so try the real file's name
	 * too. */
	snprintf(link, sizeof link, "/proc/self/fd/%d", own ? own->fd : -1);

	AUTO_FREE char *real = realpath(link, NULL);
	try_package_beside(&search, real);
	for (size_t i = 0; real && i <= debug_path->count; i++)
		try_path(&search, "%s/%s.dwp", debug_folder(debug_path, i), basename(real));
	return search.best;
}
