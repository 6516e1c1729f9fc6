#include "collector/tags/process_tags.h"
#include "collector/tags/shared_tags.h"
#include "shm/base/hot_path.h"

static struct shared_tags tags;
HOT_DATA static _Atomic bool has_changed;

int process_tags_apply(const struct tag_change *change)
{
	int result = tag_set_apply(shared_tags_draft(&tags), shared_tags_current(&tags), change);

	if (result == 0) {
		shared_tags_commit(&tags);
		atomic_store(&has_changed, true);
	}
	return result;
}

HOT_CODE bool process_tags_exist(void)
{
	return atomic_load_explicit(&has_changed, memory_order_relaxed);
}

uint64_t process_tags_changes(void)
{
	return atomic_load_explicit(&tags.changes, memory_order_relaxed);
}

int process_tags_copy(uint8_t *out)
{
	return shared_tags_copy(&tags, out);
}
