#include "fuzz/choices.h"

#include <stdlib.h>
#include <string.h>

static const uint8_t *next, *end;

void choices_start(const uint8_t *data, size_t size)
{
    next = data;
    end = data + size;
    srand48(1);
}

/* Past the input's end, a fixed sequence lets every draw finish. */
int64_t random_below(int64_t bound)
{
    uint64_t choice = 0;
    for (int64_t rest = bound - 1; rest > 0; rest >>= 8)
        choice = choice << 8 | (next < end ? *next++ : (uint8_t)(lrand48() >> 8));
    return (int64_t)(choice % (uint64_t)bound);
}

int64_t choose_number(int64_t usual)
{
    static const int64_t unusual[] = {-1,
                                      -1,
                                      -2,
                                      -3,
                                      1 << 14,
                                      1 << 20,
                                      INT32_MAX,
                                      INT64_C(1) << 32,
                                      INT64_MAX,
                                      INT64_MIN,
                                      INT64_MAX / 8,
                                      INT64_C(1) << 60};
    return random_below(8) ? random_below(usual + 1) : CHOOSE(unusual);
}

size_t choose_numbers(int64_t usual, size_t most, int64_t *out)
{
    size_t count = (size_t)random_below((int64_t)most + 1);
    for (size_t i = 0; i < count; i++)
        out[i] = choose_number(usual);
    return count;
}

const char *choose_layout(size_t ndim, bool may_be_pending, char text[CHOSEN_LAYOUT_BYTES])
{
    static const char *const orders[] = {"abc", "acb", "bac", "bca", "cab", "cba"};
    static const char *const blocks[] = {"", "", "", "", "", "", "2,", "3,"};
    static const char *const kinds[] = {":sum,", ":sum,", ":avg,", ":max,", ":prod,", ":any,"};
    const char *order = CHOOSE(orders), *kind = CHOOSE(kinds);
    size_t place[3]; /* a dimension, or pending, or unused */
    for (int i = 0; i < 3; i++)
        place[i] = (size_t)random_below((int64_t)ndim + 3);
    char *at = text;
    for (size_t dim = 0; dim < ndim; dim++) {
        at = stpcpy(at, dim ? ",(1," : "(1,");
        for (int i = 0; i < 3; i++)
            if (place[i] == dim)
                at = stpcpy(stpcpy(at, CHOOSE(blocks)), (char[]){order[i], ',', '\0'});
        at = stpcpy(at, ")");
    }
    at = stpcpy(at, ";");
    for (int i = 0; may_be_pending && i < 3; i++)
        if (place[i] == ndim)
            at = stpcpy(stpcpy(at, (char[]){order[i], '\0'}), kind);
    return text;
}
