#include "exporter/symbolize/worker/image.h"
#include "exporter/base/memory.h"
#include "exporter/symbolize/worker/debug_files.h"
#include "exporter/symbolize/worker/stubs.h"

#include <stdlib.h>
#include <string.h>

enum image_file {
	IMAGE_OWN,
	IMAGE_DEBUG,
	IMAGE_MINI_DEBUG,
	IMAGE_SHARED_DEBUG, /* made by dwz */
	IMAGE_PACKAGE,      /* a .dwp file */
	IMAGE_FILE_COUNT,
};

struct image {
	uint64_t version;
	enum lookup_depth depth;
	enum module_kind kind;
	char *path; /* the module's */
	struct lookup_status status;
	struct elf_file *files[IMAGE_FILE_COUNT]; /* NULL where there is none */
	struct symbol_table symbols;
	struct debug_info *debug_info;
	bool plt_indexed;
	struct range_index plt;
	/* The last symbol that was demangled, since neighbouring addresses often share it. */
	const char *last_symbol;
	bool last_in_plt;
	struct function_name last_name;
	char offset_text[MODULE_OFFSET_NAME_BYTES];
	struct function_name offset_name; /* both of its strings are offset_text */
};

static struct elf_file *open_own_file(const struct lookup_request *request, int taken_fd)
{
	struct elf_file *file = elf_file_from_fd(taken_fd);

	if (!file && request->kind == MODULE_KIND_VDSO)
		file = elf_file_from_own_vdso();
	if (file && request->build_id.size &&
	    !build_id_equal(&file->build_id, &request->build_id)) {
		elf_file_free(file);
		return NULL;
	}
	return file;
}

static bool names_shared_debug_file(const struct elf_file *file)
{
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		const char *name = gelf_getshdr(section, &header)
					   ? elf_file_section_name(file, &header)
					   : NULL;

		if (name && (strstr(name, "debugaltlink") || strstr(name, "debug_sup")))
			return true;
	}
	return false;
}

static void open_debug_info(struct image *image, const struct setting_list *debug_path,
			    const struct lookup_request *request)
{
	struct elf_file **files = image->files;
	struct elf_file *file = files[IMAGE_DEBUG] ? files[IMAGE_DEBUG] : files[IMAGE_OWN];
	struct build_id shared_id = {0};

	if (!elf_file_has_dwarf(file)) {
		/* Don't download for the vDSO: its debug file comes only with the kernel's, which
		 * is huge. */
		if (request->kind != MODULE_KIND_VDSO)
			image->status.missing = request->build_id;
		return;
	}
	files[IMAGE_SHARED_DEBUG] = debug_files_find_shared(debug_path, request, file, &shared_id);
	if (!files[IMAGE_SHARED_DEBUG])
		image->status.missing = shared_id;
	file->is_confined = request->is_confined;
	/* libdw would look for the dwz file itself, at a path that the confined host chose. */
	if (file->is_confined && !files[IMAGE_SHARED_DEBUG] && names_shared_debug_file(file))
		return;
	image->debug_info = debug_info_new(file, files[IMAGE_SHARED_DEBUG], &image->symbols);
	if (!image->debug_info)
		return;
	files[IMAGE_PACKAGE] = debug_files_find_package(debug_path, request, files[IMAGE_OWN], file,
							image->debug_info);
	debug_info_use_package(image->debug_info, files[IMAGE_PACKAGE]);
}

struct image *image_new(const struct setting_list *debug_path, const struct lookup_request *request,
			int taken_fd)
{
	struct image *image = memory_zeroed(1, sizeof *image);
	struct elf_file **files = image->files;
	struct elf_file *own = files[IMAGE_OWN] = open_own_file(request, taken_fd);
	bool has_symbols = elf_file_section(own, ".symtab", NULL);
	bool wants_dwarf = request->depth == LOOKUP_EVERYTHING;

	image->version = request->version;
	image->depth = request->depth;
	image->kind = request->kind;
	image->path = memory_copy_string(request->path);
	image->offset_name = (struct function_name){image->offset_text, image->offset_text};
	if (!has_symbols || (wants_dwarf && !elf_file_has_dwarf(own)))
		files[IMAGE_DEBUG] = debug_files_find(debug_path, request, own);
	if (!has_symbols && !elf_file_section(files[IMAGE_DEBUG], ".symtab", NULL))
		files[IMAGE_MINI_DEBUG] = elf_file_from_mini_debug_info(own);
	symbol_table_init(&image->symbols, files, IMAGE_FILE_COUNT);
	if (own && request->kind == MODULE_KIND_VDSO)
		symbol_table_name_jump_targets(&image->symbols, own, stubs_jump_target);
	if (wants_dwarf)
		open_debug_info(image, debug_path, request);
	return image;
}

void image_free(struct image *image)
{
	if (!image)
		return;
	function_name_fini(&image->last_name);
	range_index_fini(&image->plt);
	debug_info_free(image->debug_info);
	symbol_table_fini(&image->symbols);
	for (size_t i = 0; i < IMAGE_FILE_COUNT; i++)
		elf_file_free(image->files[i]);
	free(image->path);
	free(image);
}

bool image_matches(const struct image *image, const struct lookup_request *request)
{
	return image->version == request->version && image->depth == request->depth;
}

struct lookup_status image_status(const struct image *image)
{
	return image->status;
}

void image_sort_addresses(const struct image *image, uint64_t *addresses, size_t count)
{
	if (image->debug_info)
		debug_info_sort(image->debug_info, addresses, count);
}

static const char *find_plt_stub(struct image *image, uint64_t address)
{
	if (!image->plt_indexed && image->files[IMAGE_OWN])
		stubs_index_plt(&image->plt, image->files[IMAGE_OWN], &image->symbols);
	image->plt_indexed = true;

	const struct range *stub = range_index_find(&image->plt, address);
	return stub ? (const char *)stub->value : NULL;
}

/* The symbol table is not enough: a trampoline's symbol, if any, often has no size, and never
 * covers the byte before it, which is the address that a stack holds. */
static const char *find_signal_trampoline(const struct image *image, uint64_t address)
{
	uint64_t start = stubs_find_signal_trampoline(image->files[IMAGE_OWN], address);

	if (!start)
		return NULL;

	const char *symbol = symbol_table_find(&image->symbols, start);
	if (symbol)
		return symbol;
	return image->kind == MODULE_KIND_VDSO ? "__kernel_rt_sigreturn" : "__restore_rt";
}

static const struct function_name *find_symbol(struct image *image, uint64_t address)
{
	const char *symbol = symbol_table_find(&image->symbols, address);

	if (!symbol)
		symbol = find_signal_trampoline(image, address);

	bool in_plt = !symbol;
	if (in_plt)
		symbol = find_plt_stub(image, address);
	if (!symbol)
		return NULL;
	if (symbol != image->last_symbol || in_plt != image->last_in_plt) {
		function_name_fini(&image->last_name);
		function_name_init(&image->last_name, symbol, in_plt ? "@plt" : "");
		image->last_symbol = symbol;
		image->last_in_plt = in_plt;
	}
	return &image->last_name;
}

static const struct function_name *find_offset_name(struct image *image, uint64_t address)
{
	uint64_t start = elf_file_function_start(image->files[IMAGE_OWN], address);

	if (!start)
		return NULL;
	module_format_offset_name(image->path, start, image->offset_text);
	return &image->offset_name;
}

size_t image_find(struct image *image, uint64_t address, struct source_frame *frames)
{
	const struct function_name *symbol = find_symbol(image, address);
	size_t count = 0;

	if (image->debug_info)
		count = debug_info_find(image->debug_info, address, symbol, frames);
	if (!count && !symbol)
		symbol = find_offset_name(image, address);
	if (!count && symbol)
		frames[count++] = (struct source_frame){
			.name = symbol,
			.position.file = symbol_table_find_source(&image->symbols, address)};
	return count;
}

void image_release_pages(const struct image *image)
{
	for (size_t i = 0; i < IMAGE_FILE_COUNT; i++)
		elf_file_release_pages(image->files[i]);
}
