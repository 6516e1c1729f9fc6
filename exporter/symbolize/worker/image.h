/* All that the worker has open for one module. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_IMAGE_H
#define EXPORTER_SYMBOLIZE_WORKER_IMAGE_H

#include "exporter/symbolize/worker/debug_info.h"
#include "shm/settings/settings.h"

enum image_file {
	IMAGE_OWN,
	IMAGE_DEBUG,
	IMAGE_MINI_DEBUG,
	IMAGE_SHARED_DEBUG,
	IMAGE_PACKAGE,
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
	const char *last_symbol;
	bool last_in_plt;
	struct function_name last_name;
	char offset_text[MODULE_OFFSET_NAME_BYTES];
	struct function_name offset_name; /* both of its strings are offset_text */
};

/* Never fails: an image of nothing names nothing. `taken_fd` is -1 when out of reach. */
struct image *image_new(const struct setting_list *debug_path, const struct lookup_request *request,
			int taken_fd);
void image_free(struct image *image);
/* As debug_info_find. A function that nothing names gets the offset name of its start. */
size_t image_find(struct image *image, uint64_t address, struct frame *frames);
void image_release_pages(const struct image *image);

#endif
