/* Built twice, as libraries of one size and layout that differ in a name and in a frame's size. */
#include "tests/workloads/hosts/scenario.h"

void PLUGIN_FUNCTION(unsigned long rounds);
void plugin_entry(unsigned long rounds);

NAMED void PLUGIN_FUNCTION(unsigned long rounds)
{
	char frame[FRAME_BYTES];

	__asm__ volatile("" : : "r"(frame) : "memory");
	spin_rounds(rounds);
}

void plugin_entry(unsigned long rounds)
{
	PLUGIN_FUNCTION(rounds);
	KEEP_FRAME();
}
