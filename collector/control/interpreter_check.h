/* Checks that an interpreter will load our binding. `ringprof run` arranges that through PYTHONPATH
 * and RUBYOPT, which a program can overwrite or ignore. */
#ifndef COLLECTOR_CONTROL_INTERPRETER_CHECK_H
#define COLLECTOR_CONTROL_INTERPRETER_CHECK_H

#include <stdbool.h>

/* Before main. Restores our entry in those variables if it was overwritten. Warns if this program
 * is an interpreter that will ignore them. */
void interpreter_check(bool may_warn);
/* Warns if the program has run an embedded interpreter without the binding. */
void interpreter_check_at_exit(void);

#endif
