/* Notices for when one of the host's resource limits has reduced profiling. Safe anywhere. */
#ifndef COLLECTOR_SAMPLING_LIMIT_NOTICES_H
#define COLLECTOR_SAMPLING_LIMIT_NOTICES_H

/* Takes an error of own_memory.h. */
void limit_notice_memory(int error);
void limit_notice_timers(void);

#endif
