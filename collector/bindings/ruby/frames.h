/* Puts Ruby's frames into the collector's samples. */
#ifndef COLLECTOR_BINDINGS_RUBY_FRAMES_H
#define COLLECTOR_BINDINGS_RUBY_FRAMES_H

/* With the GVL and the layout. Returns NULL, or why samples will have native frames only. */
const char *frames_attach(void);
void frames_after_fork(void);

#endif
