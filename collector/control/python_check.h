/* Under `ringprof run`, Python loads our binding through PYTHONPATH, unless it is kept from that.
 */
#ifndef COLLECTOR_CONTROL_PYTHON_CHECK_H
#define COLLECTOR_CONTROL_PYTHON_CHECK_H

/* Before main. Mends PYTHONPATH if it was replaced. Returns the flag with which this program, if it
 * is Python, will ignore it, or 0. */
char python_check(void);

#endif
