/* Short pieces of text, passed by value. */
#ifndef MESHPLAN_DRAW_PHRASE_H
#define MESHPLAN_DRAW_PHRASE_H

#include "meshplan/view.h"

typedef struct mp_phrase {
    char text[400]; /* what does not fit is dropped */
    int length;
} mp_phrase;

void mp_phrase_add(mp_phrase *phrase, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

mp_phrase mp_phrase_bytes(double bytes);                        /* 1.5 MiB */
mp_phrase mp_phrase_time(int64_t time_ns);                      /* 41.2 us */
mp_phrase mp_phrase_shape(const int64_t *extents, size_t ndim); /* [8,?] */
/* 0,8,16,...,504: at most `most` numbers. */
mp_phrase mp_phrase_ranks(const int32_t *ranks, size_t count, size_t most);
/* all_gather along tp: concat dim 1 from 2. `mesh` may be NULL. */
mp_phrase mp_phrase_step(const mp_step *step, const mp_mesh *mesh);
/* dp,tp on dp=2,tp=4 */
mp_phrase mp_phrase_placement(const mp_mesh *mesh, const mp_layout *layout);

#endif
