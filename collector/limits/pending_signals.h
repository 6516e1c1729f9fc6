/* Keeps our use of the queue of pending signals from harming a host that fills it. */
#ifndef COLLECTOR_LIMITS_PENDING_SIGNALS_H
#define COLLECTOR_LIMITS_PENDING_SIGNALS_H

/* Safe in a handler of the host's, and before we have started. The host is about to send this
 * signal. Keeps errno. */
void pending_signals_before_sending(int number);

#endif
