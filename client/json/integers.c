#include "json/integers.h"

#include "meshplan/mesh.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Reads one number, or with `ranges` one such as 8-15, and the separator after it. */
static bool scan_run(const char **text, bool ranges, int64_t *first, int64_t *last)
{
    char *end;
    errno = 0;
    *first = *last = strtoll(*text, &end, 10);
    if (end == *text || (ranges && *first < 0))
        return false;
    if (ranges && end[0] == '-' && isdigit((unsigned char)end[1]))
        *last = strtoll(end + 1, &end, 10);
    size_t gap = strspn(end, " \t\r\n[]()");
    gap += end[gap] && strchr(ranges ? "," : ",xX", end[gap]);
    gap += strspn(end + gap, " \t\r\n[]()");
    *text = end + gap;
    return !errno && *first <= *last && (gap || !*end);
}

mp_status mp_json_parse_integers(mp_arena *arena, const char *text, bool ranges, mp_json *out,
                                 mp_error *err)
{
    const char *start = text + strspn(text, " ");
    /* A type's name may wrap the numbers, but those in Python's range(0, 2) are bounds. */
    if (isalpha((unsigned char)*start) && strchr(start, '(') && !strstr(start, "range"))
        start = strchr(start, '(');
    start += strspn(start, " []()");
    int64_t first, last;
    uint64_t count = 0;
    for (const char *at = start; *at;) {
        if (!scan_run(&at, ranges, &first, &last))
            return mp_fail(err, MP_EINVAL, "expected integers such as %s, got \"%.80s\"",
                           ranges ? "0-3,8,9" : "8,16", text);
        count += (uint64_t)(last - first) + 1;
        if (count > MP_MAX_RANKS)
            return mp_fail(err, MP_ELIMIT, "past the limit of %d numbers", MP_MAX_RANKS);
    }
    mp_json *items;
    MP_ALLOC(arena, items, count, err);
    *out = (mp_json){.kind = MP_JSON_ARRAY, .count = (uint32_t)count, .items = items};
    for (const char *at = start; *at && scan_run(&at, ranges, &first, &last);)
        for (int64_t i = 0; i <= last - first; i++)
            *items++ = mp_json_of_integer(NULL, first + i);
    return MP_OK;
}
