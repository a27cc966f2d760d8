/* A limit on gRPC's connections, so that they cannot use up the descriptors that workers need. */
#ifndef MESHPLAND_GATE_H
#define MESHPLAND_GATE_H

#include "meshplan/error.h"
#include "monitor/tally.h"

/* Applies to what is accepted on the TCP port from now on. */
mp_status gate_open(int port, int64_t limit, tally *counts, mp_error *err);
/* After gRPC has stopped listening. */
void gate_close(void);

#endif
