/*
 * liburcu orders memory inside its own library, which ThreadSanitizer can't see. These calls
 * declare that ordering to the sanitizer. They order nothing themselves, and are empty in other
 * builds.
 */
#ifndef EXPORTER_BASE_RACE_NOTES_H
#define EXPORTER_BASE_RACE_NOTES_H

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

/* What this thread has done so far happens before a later race_note_acquire of the same key. */
static inline void race_note_release(const void *key)
{
#ifdef __SANITIZE_THREAD__
	__tsan_release((void *)key);
#endif
	(void)key;
}

static inline void race_note_acquire(const void *key)
{
#ifdef __SANITIZE_THREAD__
	__tsan_acquire((void *)key);
#endif
	(void)key;
}

#endif
