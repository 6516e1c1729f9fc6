/* Reads a loaded ELF image's address range, unwind tables and build id from its headers. Safe in a
 * handler, even while the image is being unloaded. */
#ifndef COLLECTOR_UNWIND_MODULE_IMAGE_H
#define COLLECTOR_UNWIND_MODULE_IMAGE_H

#include "collector/unwind/memory_view.h"
#include "shm/ring/layout.h"

struct module_image {
	uintptr_t start;
	uintptr_t end;
	uintptr_t code_end;
	uintptr_t bias;
	uintptr_t eh_frame_header; /* 0 when it has none */
	uintptr_t tables_start;    /* the readable segment that holds that header */
	uintptr_t tables_end;
	uintptr_t build_id_address;
	uint8_t build_id_bytes;
	uint8_t build_id[MODULE_BUILD_ID_BYTES];
};

bool module_image_read(struct memory_view *view, uintptr_t program_headers, size_t count,
		       uintptr_t bias, struct module_image *image);
/* For a shared library, whose ELF header lies at the start of its mapping. */
bool module_image_read_at(struct memory_view *view, uintptr_t start, struct module_image *image);

#endif
