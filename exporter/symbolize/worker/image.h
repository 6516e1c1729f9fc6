/* Opens all the files that describe one module, and names addresses from them. */
#ifndef EXPORTER_SYMBOLIZE_WORKER_IMAGE_H
#define EXPORTER_SYMBOLIZE_WORKER_IMAGE_H

#include "exporter/symbolize/worker/debug_info.h"
#include "shm/settings/settings.h"

struct image;

/* Never fails: if no file can be read, the image finds no names. `taken_fd` is the module's file,
 * or -1 if the exporter could not open it. */
struct image *image_new(const struct setting_list *debug_path, const struct lookup_request *request,
			int taken_fd);
void image_free(struct image *image);
/* Whether it was opened for the same file and depth as this request. */
bool image_matches(const struct image *image, const struct lookup_request *request);
struct lookup_status image_status(const struct image *image);
/* Sorts addresses into the order in which they are cheapest to look up. */
void image_sort_addresses(const struct image *image, uint64_t *addresses, size_t count);
/* As debug_info_find. A function without a name is named after its start, as `module+0xSTART`. */
size_t image_find(struct image *image, uint64_t address, struct source_frame *frames);
void image_release_pages(const struct image *image);

#endif
