/* Runs, allocates and sleeps while the outermost method on Ruby's stack has an invalid definition
 * pointer, so that every read of that stack faults. */
#include "tests/workloads/ruby/spin.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_FRAMES 16
#define DEFINITION_WORD 2

int rb_profile_frames(int start, int limit, uintptr_t **frames, int *lines);
uintptr_t rb_profile_frame_classpath(uintptr_t *frame);

void Init_broken_frame(void);
void Init_broken_frame(void)
{
	uintptr_t *frames[MAX_FRAMES];
	int at = rb_profile_frames(0, MAX_FRAMES, frames, NULL) - 1;

	/* Code outside a method has no class: nil, which is a small number. */
	while (at > 0 && rb_profile_frame_classpath(frames[at]) <= 8)
		at--;

	volatile uintptr_t *definition = &frames[at][DEFINITION_WORD];
	uintptr_t kept = *definition;
	*definition = 8;
	spin_in_c();

	void *volatile block = malloc(64 << 20);
	free(block);
	usleep(300000);
	*definition = kept;
}
