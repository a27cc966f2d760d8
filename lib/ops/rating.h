/* What moves cost, in figures that add up and compare. */
#ifndef MESHPLAN_OPS_RATING_H
#define MESHPLAN_OPS_RATING_H

#include "core/arithmetic.h"

#include <stdbool.h>

/* In order of weight. */
enum {
    MP_RATE_FAULTS, /* what makes it illegal */
    MP_RATE_TIME,   /* with a topology */
    MP_RATE_BYTES,
    MP_RATE_ROUNDS,
    MP_RATE_IRREGULAR,  /* moves to uneven tiles or to blocks */
    MP_RATE_CHANGES,    /* axes that change their place */
    MP_RATE_LOOSE_ENDS, /* fix-ups, and reductions left pending */
    MP_RATE_COUNT,
};

typedef struct mp_rating {
    int64_t of[MP_RATE_COUNT];
    int64_t least_ns, least_bytes; /* that plans may come to, where the above is a guess */
    bool blocks;                   /* some are moved, which can take long to plan */
} mp_rating;

/* More than any count of reductions that a wanted layout lacks. */
enum { MP_ILLEGAL = 1 << 24 };
static const mp_rating mp_rating_illegal = {.of[MP_RATE_FAULTS] = MP_ILLEGAL};

static inline bool mp_rating_legal(const mp_rating *rating)
{
    return rating->of[MP_RATE_FAULTS] == 0;
}

static inline bool mp_rating_free(const mp_rating *rating)
{
    return mp_rating_legal(rating) && rating->of[MP_RATE_BYTES] == 0;
}

/* The figure that weighs most in a legal rating. */
static inline int64_t mp_rating_cost(const mp_rating *rating)
{
    return rating->of[MP_RATE_TIME] ? rating->of[MP_RATE_TIME] : rating->of[MP_RATE_BYTES];
}

/* Negative if `a` is the better. */
static inline int mp_rating_compare(const mp_rating *a, const mp_rating *b)
{
    for (int i = 0; i < MP_RATE_COUNT; i++)
        if (a->of[i] != b->of[i])
            return a->of[i] < b->of[i] ? -1 : 1;
    return 0;
}

static inline bool mp_rating_could_beat(const mp_rating *guess, const mp_rating *best)
{
    mp_rating hope = *guess;
    hope.of[MP_RATE_TIME] = hope.least_ns;
    hope.of[MP_RATE_BYTES] = hope.least_bytes;
    return mp_rating_legal(&hope) && mp_rating_compare(&hope, best) < 0;
}

static inline void mp_rating_add(mp_rating *total, const mp_rating *more)
{
    for (int i = 0; i < MP_RATE_COUNT; i++)
        total->of[i] = mp_saturating_add(total->of[i], more->of[i]);
    total->blocks |= more->blocks;
    total->least_ns = mp_saturating_add(total->least_ns, more->least_ns);
    total->least_bytes = mp_saturating_add(total->least_bytes, more->least_bytes);
}

#endif
