/* What the fuzz targets share. */
#ifndef MESHPLAN_TESTS_FUZZ_H
#define MESHPLAN_TESTS_FUZZ_H

#include "meshplan/arena.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Small, so that a request for something huge meets the limit soon. */
enum { FUZZ_WORK_BYTES = 16 << 20 };

static mp_error err;

#define REQUIRE(holds)                                                                            \
    do {                                                                                          \
        if (!(holds)) {                                                                           \
            fprintf(stderr, "%s:%d: expected %s; %s\n", __FILE__, __LINE__, #holds, err.message); \
            abort();                                                                              \
        }                                                                                         \
    } while (0)

/* The one arena, emptied. */
static inline mp_arena *fuzz_arena(void)
{
    static mp_arena *arena;
    arena = arena ? arena : mp_arena_new(FUZZ_WORK_BYTES);
    mp_arena_reset(arena);
    return arena;
}

static inline FILE *fuzz_sink(void)
{
    static FILE *sink;
    return sink ? sink : (sink = fopen("/dev/null", "w"));
}

/* Whether the call succeeded. A refusal must say why, and never blame the library itself. */
static inline bool accepted(mp_status status)
{
    REQUIRE(status == MP_OK || (status != MP_EINTERNAL && *err.message));
    return status == MP_OK;
}

/* The same for a call that nothing but a limit may stop. */
static inline bool within_limits(mp_status status)
{
    REQUIRE(status == MP_OK || status == MP_ELIMIT);
    return status == MP_OK;
}

#endif
