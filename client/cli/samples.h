/* Measured collectives, from JSON or from what nccl-tests prints. */
#ifndef MESHPLAN_CLI_SAMPLES_H
#define MESHPLAN_CLI_SAMPLES_H

#include "meshplan/view.h"

enum { MAX_SAMPLES = 4096 };

typedef struct sample {
    mp_step_op op;
    int32_t ranks, nodes; /* in the group */
    int64_t bytes;        /* one rank's whole buffer */
    double time_ns;
} sample;

typedef struct sample_list {
    sample *items; /* room for MAX_SAMPLES */
    size_t count;
} sample_list;

/* Adds the samples in a file, which must have some. Errors name the file. */
mp_status load_samples(mp_arena *arena, const char *path, sample_list *list, mp_error *err);

#endif
