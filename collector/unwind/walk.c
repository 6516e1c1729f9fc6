#include "collector/unwind/walk.h"
#include "shm/base/hot_path.h"

HOT_CODE void walk_init(struct walk *walk, const struct registers *registers,
			struct stack_bounds bounds, struct stack_trace *trace)
{
	uintptr_t sp = registers->value[REGISTER_SP];

	walk->trace = trace;
	walk->late_count = 0;
	trace->count = 0;
	trace->flags = 0;
	/* Only the used part of the thread's own stack is known to be mapped. Any other stack, such
	 * as a coroutine's, is read by copy. */
	if (sp >= bounds.low + RED_ZONE_BYTES && sp < bounds.high)
		view_init(&walk->stack, sp - RED_ZONE_BYTES, bounds.high);
	else
		view_init(&walk->stack, 0, 0);
}

HOT_CODE const struct mapped_module *walk_module_at(struct walk *walk, uintptr_t address)
{
	static const struct mapped_module no_module;
	const struct mapped_module *module = startup_module_at(address);

	if (module)
		return module;
	for (size_t i = 0; i < walk->late_count && i < WALK_LATE_MODULES; i++)
		if (address - walk->late[i].start < walk->late[i].size)
			return &walk->late[i];

	struct mapped_module *late = &walk->late[walk->late_count % WALK_LATE_MODULES];
	if (!late_module_at(address, late))
		return &no_module;
	walk->late_count++;
	return late;
}
