/* The daemon's counts in Prometheus's text format. No label comes from a request. */
#ifndef MESHPLAND_METRICS_H
#define MESHPLAND_METRICS_H

#include "work/engine.h"

#include <stdio.h>

void metrics_write(engine *core, FILE *out);

#endif
