#include "collector/base/process.h"
#include "collector/base/kernel.h"

#include <sys/mman.h>

/* The PID distinguishes a vfork child from its parent. It is kept in a page that is wiped on fork,
 * which also catches a child that has the same PID in a new namespace. */
static uint32_t unwiped_pid;
static uint32_t *owner_pid = &unwiped_pid;
static bool is_disowned;

const uint32_t *process_wiped_pid;

void process_disown(void)
{
	is_disowned = true;
	*owner_pid = 0;
}

bool process_is_disowned(void)
{
	return is_disowned;
}

void process_claim(void)
{
	if (is_disowned)
		return;
	if (owner_pid == &unwiped_pid) {
		long page = raw_syscall(SYS_mmap, 0, sizeof *owner_pid, PROT_READ | PROT_WRITE,
					MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (!raw_failed(page)) {
			if (raw_syscall(SYS_madvise, page, sizeof *owner_pid, MADV_WIPEONFORK) == 0)
				process_wiped_pid = (const uint32_t *)page;
			owner_pid = (uint32_t *)page;
		}
	}
	*owner_pid = kernel_pid();
}

bool process_is_ours(void)
{
	return *owner_pid != 0 && *owner_pid == kernel_pid();
}
