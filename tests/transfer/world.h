/* The buffers of all ranks, made from a request alone. Every element's value names its tensor and
 * its place there; 0 is an empty place. */
#ifndef MESHPLAN_TESTS_TRANSFER_WORLD_H
#define MESHPLAN_TESTS_TRANSFER_WORLD_H

#include "transfer/model.h"

enum { DIMS = 3, MOST_RANKS = 64, SOURCE = 0, TARGET = 1 };

/* ck_assert reports every success to its parent, which is too slow for each element. */
#define EXPECT(condition)                   \
    do {                                    \
        if (!(condition))                   \
            ck_abort_msg("%s", #condition); \
    } while (0)

typedef struct box {
    int64_t start[DIMS], size[DIMS], place[DIMS];
} box;

typedef struct buffer {
    int64_t extent[DIMS];
    int32_t *wanted, *held;
} buffer;

typedef struct tensor {
    int64_t shape[DIMS], align[DIMS];
    int item_bytes;
    int32_t first_value;
    buffer buffers[2][MOST_RANKS];
} tensor;

typedef struct world {
    model *m;
    bool thrifty;
    tensor *tensors;
    int32_t rank_count, value_count;
    /* For each value, masks of ranks. */
    uint64_t *holders, *takers, *reached_from_afar;
    uint8_t *value_bytes;
    uint64_t neighbours[MOST_RANKS];
    mp_transfer_view views[MOST_RANKS];
    mp_transfer_cost cost;
    int64_t link_bytes[2][MOST_RANKS];
} world;

static inline void pad(mp_numbers given, int64_t filler, int64_t *out)
{
    for (size_t dim = 0; dim < DIMS; dim++)
        out[dim] = dim < given.count ? given.values[dim] : filler;
}

static inline int64_t volume(const int64_t *size)
{
    return size[0] * size[1] * size[2];
}

/* The flat place, in an array of `extent`, of the `i`th element of a box. */
static inline int64_t locate(const int64_t *extent, const int64_t *start, const int64_t *size,
                             int64_t i)
{
    int64_t index[] = {i / size[2] / size[1], i / size[2] % size[1], i % size[2]}, flat = 0;
    for (int dim = 0; dim < DIMS; dim++) {
        EXPECT(start[dim] >= 0 && start[dim] + index[dim] < extent[dim]);
        flat = flat * extent[dim] + start[dim] + index[dim];
    }
    return flat;
}

/* With the sources filled and the targets empty. Lives in the model's arena. */
world *world_new(model *m);

/* What the busiest link must carry, from every group of ranks in turn; INT64_MAX if they are many.
 */
int64_t world_link_bound(const world *w);

#endif
