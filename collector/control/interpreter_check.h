/* Under `ringprof run`, interpreters load our bindings through PYTHONPATH and RUBYOPT, unless they
 * are kept from that. */
#ifndef COLLECTOR_CONTROL_INTERPRETER_CHECK_H
#define COLLECTOR_CONTROL_INTERPRETER_CHECK_H

#include <stdbool.h>

/* Before main. Mends the variable if it was replaced. Says so if this program is an interpreter
 * that will ignore it. */
void interpreter_check(bool may_warn);
/* Says so if the program has run an interpreter of its own, without the binding. */
void interpreter_check_at_exit(void);

#endif
