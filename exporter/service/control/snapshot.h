/* The "snapshot" command. The reply's "file" is in the control folder, for the asker to remove. */
#ifndef EXPORTER_SERVICE_CONTROL_SNAPSHOT_H
#define EXPORTER_SERVICE_CONTROL_SNAPSHOT_H

#include "exporter/service/control/commands.h"

control_handler control_snapshot;

#endif
