#include "samples.h"

#include "json/input.h"
#include "json/saved_plan.h"

#include <stdlib.h>
#include <string.h>

static mp_status add(sample_list *list, sample one, mp_error *err)
{
    if (one.op < MP_STEP_ALL_GATHER || one.op > MP_STEP_ALL_REDUCE)
        return mp_fail(err, MP_EINVAL, "op: %s is no collective", mp_step_op_name(one.op));
    if (one.ranks < 2 || one.ranks > MP_MAX_RANKS)
        return mp_fail(err, MP_EINVAL, "ranks: expected 2..%d, got %d", MP_MAX_RANKS, one.ranks);
    if (one.nodes < 1 || one.ranks % one.nodes)
        return mp_fail(err, MP_EINVAL, "nodes: %d do not share %d ranks evenly", one.nodes,
                       one.ranks);
    if (one.bytes < 1 || one.bytes > INT64_C(1) << 40)
        return mp_fail(err, MP_EINVAL, "bytes: expected 1 byte to 1 TiB");
    if (!(one.time_ns >= 1 && one.time_ns < 1e15))
        return mp_fail(err, MP_EINVAL, "time_ns: %g is out of range", one.time_ns);
    if (list->count == MAX_SAMPLES)
        return mp_fail(err, MP_ELIMIT, "past the limit of %d samples", MAX_SAMPLES);
    list->items[list->count++] = one;
    return MP_OK;
}

static mp_status read_samples(const mp_json_place *at, void *list)
{
    static const mp_json_field fields[] = {
        {"op", mp_json_read_step_op, MP_JSON_AT(sample, op), .required = true},
        {"ranks", mp_json_read_int32, MP_JSON_AT(sample, ranks), .required = true},
        {"nodes", mp_json_read_int32, MP_JSON_AT(sample, nodes), .required = true},
        {"bytes", mp_json_read_int64, MP_JSON_AT(sample, bytes), .required = true},
        {"time_ns", mp_json_read_real, MP_JSON_AT(sample, time_ns), .required = true},
        {0},
    };
    MP_TRY(mp_json_expect(at, MP_JSON_ARRAY));
    for (size_t i = 0; i < at->value->count; i++) {
        mp_json_place item = mp_json_enter(at, &at->value->items[i]);
        sample one;
        MP_TRY(mp_json_read_fields(&item, fields, &one));
        mp_status status = add(list, one, at->err);
        if (status != MP_OK)
            return mp_json_locate(&item, status);
    }
    return MP_OK;
}

static mp_status read_json(mp_arena *arena, mp_input *in, sample_list *list, mp_error *err)
{
    static const mp_json_field fields[] = {
        {"version", mp_json_read_version, .required = true},
        {"samples", read_samples, .required = true},
        {0},
    };
    mp_json file;
    MP_TRY(mp_input_parse_object(arena, in, &file, err));
    return mp_json_read_fields(&(mp_json_place){&file, NULL, arena, err}, fields, list);
}

/* nccl-tests names its program, lists the ranks, and then has a heading and a row for each size:
 *
 *   # Collective test starting: all_gather_perf
 *   #  Rank  0 Group  0 Pid  41 on node-a device  0 [0x07] ...
 *   #     size   count   type  redop  root   time  algbw  busbw #wrong   time  algbw ...
 *      1048576   32768  float   none    -1  26.10  40.18  35.15      0  25.87  40.53 ...
 */
typedef struct run {
    sample sample;
    const char *host; /* of the last rank */
} run;

static void name_collective(const char *text, run *r)
{
    if (strcasestr(text, "_perf"))
        r->sample.op = MP_STEP_OP_COUNT;
    if (strcasestr(text, "alltoall"))
        r->sample.op = MP_STEP_ALL_TO_ALL;
    for (mp_step_op op = MP_STEP_ALL_GATHER; op <= MP_STEP_ALL_REDUCE; op++)
        if (strcasestr(text, mp_step_op_name(op)))
            r->sample.op = op;
}

static size_t place_of(const char *word, char *const *words, size_t count)
{
    size_t place = 0;
    while (place < count && strcmp(words[place], word) != 0)
        place++;
    return place;
}

static bool is_made_of(const char *word, const char *characters)
{
    return !word[strspn(word, characters)];
}

/* Columns before the time may be blank, and NCCL's log may follow it. Both bandwidths always have
 * decimals, and so has the time unless it is long. NULL if the log has cut the row short. */
static const char *time_in_row(char *const *words, size_t count)
{
    for (size_t i = 2, decimals = 0; i <= count; i++) {
        if (i < count && strchr(words[i], '.') && is_made_of(words[i], "0123456789."))
            decimals++;
        else if (decimals >= 2)
            return words[decimals == 2 ? i - 3 : i - decimals];
        else
            decimals = 0;
    }
    return NULL;
}

static mp_status read_row(char *const *words, size_t count, run *r, sample_list *list,
                          mp_error *err)
{
    const char *time_us = time_in_row(words, count);
    r->sample.bytes = strtoll(words[0], NULL, 10);
    if (!time_us || !r->sample.bytes) /* a size too small to share out runs no collective */
        return MP_OK;
    if (r->sample.op == MP_STEP_OP_COUNT)
        return mp_fail(err, MP_EINVAL,
                       "which collective is this? Neither the text nor the file's name has "
                       "all_gather, all_reduce, reduce_scatter or alltoall");
    if (!r->host)
        return mp_fail(err, MP_EINVAL, "the list of ranks under \"Using devices\" is missing");
    r->sample.time_ns = 1000 * strtod(time_us, NULL);
    mp_status status = add(list, r->sample, err);
    return status == MP_OK ? MP_OK : mp_error_prefix(err, status, "the row of size %s: ", words[0]);
}

static mp_status read_nccl_line(char *line, run *r, sample_list *list, mp_error *err)
{
    enum { MOST_WORDS = 32 };
    if (strstr(line, "_perf"))
        name_collective(line, r);
    char *words[MOST_WORDS], *rest;
    size_t count = 0;
    for (char *word = strtok_r(line, " \t#", &rest); word && count < MOST_WORDS;
         word = strtok_r(NULL, " \t", &rest))
        words[count++] = word;
    if (count < 4)
        return MP_OK;
    if (is_made_of(words[0], "0123456789") && is_made_of(words[1], "0123456789"))
        return read_row(words, count, r, list, err);

    size_t host = place_of("on", words, count) + 1;
    if (strcmp(words[0], "Rank") == 0 && host < count) {
        bool first = strcmp(words[1], "0") == 0 || !r->host;
        r->sample.ranks = first ? 1 : r->sample.ranks + 1;
        r->sample.nodes = first ? 1 : r->sample.nodes + (strcmp(r->host, words[host]) != 0);
        r->host = words[host];
    }
    return MP_OK;
}

static mp_status read_nccl_tests(const mp_input *in, sample_list *list, mp_error *err)
{
    run r = {.sample.op = MP_STEP_OP_COUNT};
    name_collective(basename(in->name), &r);
    char *rest;
    for (char *line = strtok_r(in->buffer, "\r\n", &rest); line;
         line = strtok_r(NULL, "\r\n", &rest))
        MP_TRY(read_nccl_line(line, &r, list, err));
    return MP_OK;
}

static mp_status read_either(mp_arena *arena, mp_input *in, sample_list *list, mp_error *err)
{
    size_t before = list->count;
    bool table = strstr(in->buffer, "busbw");
    MP_TRY(table ? read_nccl_tests(in, list, err) : read_json(arena, in, list, err));
    if (list->count > before)
        return MP_OK;
    return mp_fail(err, MP_EINVAL, "no measurements%s",
                   table ? ": a row starts with its size and count, in plain text without a "
                           "launcher's labels or colours"
                         : "");
}

mp_status load_samples(mp_arena *arena, const char *path, sample_list *list, mp_error *err)
{
    mp_input in;
    mp_status status = mp_input_init(&in, path, err);
    if (status == MP_OK)
        status = mp_input_fill_all(&in, err);
    if (status == MP_OK && (status = read_either(arena, &in, list, err)) != MP_OK)
        mp_error_prefix(err, status, "%s: ", in.name);
    mp_input_fini(&in);
    return status;
}
