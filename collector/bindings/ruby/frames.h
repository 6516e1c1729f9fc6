/* Puts Ruby's frames into the collector's samples. */
#ifndef COLLECTOR_BINDINGS_RUBY_FRAMES_H
#define COLLECTOR_BINDINGS_RUBY_FRAMES_H

/* With the GVL, after vm_find_layout() has succeeded. Returns NULL, or the reason why samples will
 * have only native frames. */
const char *frames_attach(void);
void frames_after_fork(void);

#endif
