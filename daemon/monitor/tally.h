/* What went through one door. One thread writes a tally, and any may read it. */
#ifndef MESHPLAND_TALLY_H
#define MESHPLAND_TALLY_H

#include "meshplan/method.h"

#include <stdatomic.h>

enum {
    TALLY_METHODS = MP_METHOD_COUNT + 1, /* the last stands for all unknown ones */
    TALLY_CODES = 17,                    /* gRPC's */
    TALLY_BUCKETS = 14,                  /* up to 1 us, 4 us, ... 17 s, and beyond */
};

typedef _Atomic int64_t counter;

typedef struct method_tally {
    counter by_code[TALLY_CODES];
    counter by_latency[TALLY_BUCKETS];
    counter total_ns;
} method_tally;

typedef struct tally {
    method_tally methods[TALLY_METHODS];
    counter received_bytes, sent_bytes;
    counter stalls;
    /* These two are written where connections are accepted. */
    counter accepted, refused;
} tally;

/* With a single writer there is no need for a locked instruction. */
static inline void counter_add(counter *total, int64_t amount)
{
    atomic_store_explicit(total, atomic_load_explicit(total, memory_order_relaxed) + amount,
                          memory_order_relaxed);
}

static inline uint64_t tally_bucket_bound_ns(int bucket)
{
    return UINT64_C(1000) << 2 * bucket;
}

#endif
