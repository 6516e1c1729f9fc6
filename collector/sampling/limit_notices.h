/* Tells the user which of the host's limits we gave way to. Safe anywhere. */
#ifndef COLLECTOR_SAMPLING_LIMIT_NOTICES_H
#define COLLECTOR_SAMPLING_LIMIT_NOTICES_H

/* Takes an error of own_memory.h. */
void limit_notice_memory(int error);
void limit_notice_timers(void);

#endif
