/*
 * Finds the module (the program or a library) that contains an address.
 *
 * Start-up modules can never be unloaded, so they are listed once and read directly. A late module,
 * loaded by dlopen, may vanish or be replaced at any moment. It is looked up in the loader's list,
 * identified anew for each stack, and read only by copy.
 */
#ifndef COLLECTOR_UNWIND_MODULES_H
#define COLLECTOR_UNWIND_MODULES_H

#include "shm/ring/layout.h"

#include <stdbool.h>

/* A module as it is mapped now. */
struct mapped_module {
	uintptr_t start;
	size_t size;
	uint64_t frame_shift; /* add this to an address to get the frame that a sample stores */
	uintptr_t eh_frame_header;
	uintptr_t direct_start; /* the tables that may be read without a copy */
	uintptr_t direct_end;
	bool is_collector; /* its frames are left out of stacks */
	bool lacks_tables; /* compiled code with no .eh_frame: see epilogue.h */
};

/* Ordinary thread, before the other functions here. Only the first call does anything. */
int startup_modules_scan(void);
/* Whether the functions in interpose/ come before libc's for the whole program. */
bool startup_modules_interposed(void);
/* Safe in a handler. NULL when none holds the address. */
const struct mapped_module *startup_module_at(uintptr_t address);

/* Safe in a handler, after loader_list_init(). */
bool late_module_at(uintptr_t address, struct mapped_module *module);

#endif
