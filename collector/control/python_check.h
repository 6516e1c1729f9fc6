/* Under `ringprof run`, Python loads our binding through PYTHONPATH, unless it is kept from that.
 */
#ifndef COLLECTOR_CONTROL_PYTHON_CHECK_H
#define COLLECTOR_CONTROL_PYTHON_CHECK_H

#include <stdbool.h>

/* Before main. Mends PYTHONPATH if it was replaced. Says so if this program is a
 * Python that will ignore it. */
void python_check(bool may_warn);

#endif
