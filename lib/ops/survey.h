/* The candidates that are worth a look, each with a guess at its cost and none planned yet. */
#ifndef MESHPLAN_OPS_SURVEY_H
#define MESHPLAN_OPS_SURVEY_H

#include "ops/candidates.h"
#include "ops/rater.h"

typedef struct mp_prospect {
    mp_candidate candidate;
    mp_rating guess;
} mp_prospect;

typedef struct mp_survey {
    mp_candidate_space space;
    mp_rater *rater;
    mp_prospect *prospects;
    int32_t count, limit;
    int32_t *seen; /* open addressing: a prospect's index + 1 */
    uint32_t seen_mask;
    int32_t *queue; /* a heap of indices */
    int32_t queued;
    int32_t leader; /* the best guess so far */
} mp_survey;

/* Takes its memory from the request's arena, and its work from the rater's. */
mp_status mp_survey_run(mp_survey *survey, mp_rater *rater);

/* The legal prospects, one by one, the best guess first; NULL after the last. */
const mp_prospect *mp_survey_next(mp_survey *survey);

#endif
