/* Prints the size of the alternate stack of the thread that loads it. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

void Init_signal_stack(void);
void Init_signal_stack(void)
{
	stack_t stack = {0};

	sigaltstack(NULL, &stack);
	dprintf(STDOUT_FILENO, "%zu\n", stack.ss_size);
}
