#include "exporter/symbolize/cache_share.h"

#include <pthread.h>
#include <stdatomic.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CDS_LIST_HEAD(members);
static _Atomic size_t member_count;

void cache_share_init(struct cache_share *share, size_t whole_bytes, cache_shrinker *shrink)
{
	*share = (struct cache_share){.whole_bytes = whole_bytes, .shrink = shrink};
}

void cache_share_fini(struct cache_share *share)
{
	if (!share->has_joined)
		return;
	pthread_mutex_lock(&lock);
	cds_list_del(&share->link);
	member_count--;
	pthread_mutex_unlock(&lock);
}

void cache_share_enter(struct cache_share *share)
{
	struct cache_share *member;

	pthread_mutex_lock(&lock);
	share->is_entered = true;
	if (!share->has_joined) {
		share->has_joined = true;
		cds_list_add(&share->link, &members);
		member_count++;
		/* One that is in use may be so for seconds, and shrinks itself. */
		cds_list_for_each_entry (member, &members, link)
			if (!member->is_entered)
				member->shrink(member);
	}
	pthread_mutex_unlock(&lock);
	share->shrink(share);
}

void cache_share_leave(struct cache_share *share)
{
	/* Under the lock, so that no newcomer is missed by both sides. */
	pthread_mutex_lock(&lock);
	share->shrink(share);
	share->is_entered = false;
	pthread_mutex_unlock(&lock);
}

size_t cache_share_bytes(const struct cache_share *share)
{
	/* Relaxed: the count guards no other data. */
	size_t count = atomic_load_explicit(&member_count, memory_order_relaxed);

	return share->whole_bytes / (count ? count : 1);
}
