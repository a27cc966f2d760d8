/* A door's place at the engine, used by that door's thread alone. It answers what takes
 * microseconds on the spot, and passes the rest to a pool. */
#ifndef MESHPLAND_DESK_H
#define MESHPLAND_DESK_H

#include "work/engine.h"

typedef struct desk {
    engine *engine;
    door_kind door;
    tally *tally;
    mp_call *call; /* kept from request to request, so that its memory stays warm */
    bool begun;    /* on a request that turned out long */
    /* Replies not yet timed, whose requests all arrived at one moment. */
    uint64_t arrived_ns;
    int untimed[TALLY_METHODS];
    bool any_untimed;
} desk;

desk desk_open(engine *core, door_kind door);
void desk_close(desk *self);

/* After mp_method_admit. False if the request is long: desk_submit or desk_abandon comes next. */
bool desk_answer(desk *self, unsigned method, mp_bytes request, outcome *out);
void desk_submit(desk *self, job *pending);
void desk_abandon(desk *self);

typedef struct reply {
    int code; /* gRPC's */
    mp_bytes body;
} reply;

/* Counts an outcome on its way out, and gives the reply's code and body, which `result` keeps.
 * A large answer is paid for, as budget_take describes, or else becomes an error. */
reply desk_reply(desk *self, const ticket *about, outcome *result, size_t held_bytes);
/* Counts replies that did not come from desk_reply. */
void desk_count(desk *self, const ticket *about, int code, int replies, size_t body_bytes);
/* Says that the replies are leaving. A whole batch then costs one reading of the clock. */
void desk_time_replies(desk *self);

#endif
