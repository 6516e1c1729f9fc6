/* Local variables that release what they hold when their block ends, on every path out of it. */
#ifndef EXPORTER_BASE_CLEANUP_H
#define EXPORTER_BASE_CLEANUP_H

#include <pthread.h>
#include <stdlib.h>

/* Such as AUTO(buffer) for a struct buffer that gets buffer_fini(). */
#define AUTO(type) __attribute__((cleanup(type##_fini))) struct type

/* For a pointer that gets free(). */
#define AUTO_FREE __attribute__((cleanup(cleanup_block)))

static inline void cleanup_block(void *variable)
{
	free(*(void **)variable);
}

/* Holds the mutex until the block ends. */
#define AUTO_LOCK(mutex)                                                                           \
	__attribute__((cleanup(cleanup_lock), unused)) __typeof__(mutex) held_ =                   \
		(pthread_mutex_lock(mutex), mutex)

static inline void cleanup_lock(pthread_mutex_t *const *mutex)
{
	pthread_mutex_unlock(*mutex);
}

#endif
