#ifndef TESTS_WORKLOADS_EXPORTER_PLUGIN_H
#define TESTS_WORKLOADS_EXPORTER_PLUGIN_H

/* Spends 200 ms of CPU time in burn_in_old or burn_in_new, as RELEASE says. */
void plugin_burn(void);

#endif
