#include "json/query.h"

#include "json/infer.h"
#include "json/plan.h"
#include "json/transfer.h"

#include <string.h>

static mp_status read_estimate_kind(const mp_json_place *at, void *out)
{
    const char *kind;
    MP_TRY(mp_json_read_word(at, &kind));
    bool *matrix = out;
    *matrix = strcmp(kind, "matrix") == 0;
    if (!*matrix && strcmp(kind, "pairs") != 0)
        return mp_json_fail(at, MP_EINVAL, "expected \"pairs\" or \"matrix\", got \"%.40s\"", kind);
    return MP_OK;
}

static const mp_json_field estimate_fields[] = {
    {"estimate", read_estimate_kind, MP_JSON_AT(mp_estimate_request, matrix)},
    {"", .fields = mp_json_tensor_fields, MP_JSON_AT(mp_estimate_request, common)},
    {"from", mp_json_read_text, MP_JSON_LIST_AT(mp_estimate_request, from, from_count),
     .required = true},
    {"to", mp_json_read_text, MP_JSON_LIST_AT(mp_estimate_request, to, to_count), .required = true},
    {0},
};

static const mp_json_field groups_fields[] = {
    {"", .fields = mp_json_mesh_fields, MP_JSON_AT(mp_groups_request, mesh)},
    {"axes", mp_json_read_text, MP_JSON_AT(mp_groups_request, axes), .required = true},
    {0},
};

static const mp_json_field tile_fields[] = {
    {"", .fields = mp_json_mesh_fields, MP_JSON_AT(mp_tile_request, mesh)},
    {"shape", mp_json_read_int64, MP_JSON_LIST_AT(mp_tile_request, shape, ndim), .required = true},
    {"layout", mp_json_read_text, MP_JSON_AT(mp_tile_request, layout), .required = true},
    {0},
};

static const mp_json_field stats_fields[] = {{.name = "stats"}, {0}};

static const mp_json_field ranking_fields[] = {
    {"", .fields = mp_json_transfer_fields, MP_JSON_AT(mp_ranking_request, model)},
    {"candidates", .fields = mp_json_transfer_fields,
     MP_JSON_LIST_AT(mp_ranking_request, candidates, candidate_count), .required = true},
    {0},
};

static mp_status read_warmed(const mp_json_place *at, void *out)
{
    MP_TRY(mp_json_expect(at, MP_JSON_ARRAY));
    mp_plan_request *plans;
    mp_transfer_request *transfers;
    MP_ALLOC(at->arena, plans, at->value->count, at->err);
    MP_ALLOC(at->arena, transfers, at->value->count, at->err);
    mp_warm_request *warm = out;
    warm->plans = plans;
    warm->transfers = transfers;
    for (size_t i = 0; i < at->value->count; i++) {
        mp_json_place inner = mp_json_enter(at, &at->value->items[i]);
        mp_method method = mp_json_method_of(inner.value);
        if (method == MP_METHOD_PLAN) {
            plans[warm->plan_count] = (mp_plan_request){0};
            MP_TRY(mp_json_read_unasked(&inner, mp_json_plan_fields, &plans[warm->plan_count++]));
        } else if (method == MP_METHOD_TRANSFER) {
            mp_transfer_request *transfer = &transfers[warm->transfer_count++];
            *transfer = (mp_transfer_request){0};
            MP_TRY(mp_json_read_unasked(&inner, mp_json_transfer_fields, transfer));
        } else {
            return mp_json_fail(&inner, MP_EINVAL, "expected a redistribution or a transfer");
        }
    }
    return MP_OK;
}

static const mp_json_field warm_fields[] = {{"warm", read_warmed, .required = true}, {0}};

typedef struct answered {
    const void *request, *answer;
    bool formed; /* as the method's `form` asks */
} answered;

static void put_plan(mp_json_writer *w, const answered *query)
{
    mp_json_put_view_members(w, query->answer, query->formed);
}

static void put_groups(mp_json_writer *w, const answered *query)
{
    const mp_groups *groups = query->answer;
    mp_json_put_groups(w, "groups", groups);
    if (groups->member >= 0)
        mp_json_put_int(w, "member", groups->member);
}

static void put_tile(mp_json_writer *w, const answered *query)
{
    const mp_tile *tile = query->answer;
    mp_json_put_int64s(w, "local_shape", tile->shape.extent, (size_t)tile->shape.ndim);
    mp_json_open_list(w, "spans");
    for (int dim = 0; dim < tile->shape.ndim; dim++) {
        mp_json_open_list(w, NULL);
        for (size_t i = 0; i < tile->span_count[dim]; i++) {
            mp_span span = tile->spans[dim][i];
            mp_json_put_int64s(w, NULL, (int64_t[]){span.start, span.stop}, 2);
        }
        mp_json_close_list(w);
    }
    mp_json_close_list(w);
}

static void put_stats(mp_json_writer *w, const answered *query)
{
    const mp_stats *stats = query->answer;
    mp_json_put_text(w, "version", stats->version);
    mp_json_put_int(w, "planner_version", stats->planner_version);
    mp_json_open_object(w, "counters");
    for (size_t i = 0; i < stats->count; i++)
        mp_json_put_int(w, stats->counters[i].name, stats->counters[i].value);
    mp_json_close_object(w);
}

static void put_estimates(mp_json_writer *w, const answered *query)
{
    const mp_estimate_request *request = query->request;
    const mp_estimates *estimates = query->answer;
    mp_json_put_int(w, "item_bytes", estimates->item_bytes);
    mp_json_open_list(w, "costs");
    for (size_t i = 0; i < estimates->count; i++) {
        if (request->matrix && i % request->to_count == 0)
            mp_json_open_list(w, NULL);
        if (estimates->costs[i].traffic < 0)
            mp_json_put_value(w, NULL, NULL);
        else
            mp_json_put_cost(w, NULL, &estimates->costs[i]);
        if (request->matrix && (i + 1) % request->to_count == 0)
            mp_json_close_list(w);
    }
    mp_json_close_list(w);
}

static void put_inference(mp_json_writer *w, const answered *query)
{
    mp_json_put_inference_members(w, query->answer, query->formed);
}

static void put_propagation(mp_json_writer *w, const answered *query)
{
    mp_json_put_propagation_members(w, query->answer);
}

static void put_transfer(mp_json_writer *w, const answered *query)
{
    mp_json_put_transfer_members(w, query->request, query->answer, query->formed);
}

static void put_ranking(mp_json_writer *w, const answered *query)
{
    const mp_ranking *ranking = query->answer;
    mp_json_put_ranking(w, ranking->candidates, ranking->count);
}

static void put_warmed(mp_json_writer *w, const answered *query)
{
    const mp_warmed *warmed = query->answer;
    mp_json_put_int(w, "planned", warmed->planned);
    mp_json_put_int(w, "fetched", warmed->fetched);
    mp_json_put_int(w, "cached", warmed->cached);
}

#define REQUEST(type, table) .fields = (table), .request_bytes = sizeof(type)

static const struct {
    void (*put)(mp_json_writer *w, const answered *query);
    const mp_json_field *fields;
    size_t request_bytes;
    bool ranked;      /* one rank may ask */
    const char *form; /* a key that, if true, gives a ranked method's answer another form */
} methods[MP_METHOD_COUNT] = {
    [MP_METHOD_PLAN] = {put_plan, REQUEST(mp_plan_request, mp_json_plan_fields), .ranked = true,
                        .form = "boxes"},
    [MP_METHOD_GROUPS] = {put_groups, REQUEST(mp_groups_request, groups_fields), .ranked = true},
    [MP_METHOD_TILE] = {put_tile, REQUEST(mp_tile_request, tile_fields), .ranked = true},
    [MP_METHOD_STATS] = {put_stats, .fields = stats_fields},
    [MP_METHOD_ESTIMATE] = {put_estimates, REQUEST(mp_estimate_request, estimate_fields)},
    [MP_METHOD_INFER] = {put_inference, REQUEST(mp_infer_request, mp_json_infer_fields),
                         .ranked = true, .form = "boxes"},
    [MP_METHOD_TRANSFER] = {put_transfer, REQUEST(mp_transfer_request, mp_json_transfer_fields),
                            .ranked = true, .form = "compact"},
    [MP_METHOD_ESTIMATE_TRANSFER] = {put_ranking, REQUEST(mp_ranking_request, ranking_fields)},
    [MP_METHOD_PROPAGATE] = {put_propagation,
                             REQUEST(mp_propagate_request, mp_json_propagate_fields)},
    [MP_METHOD_WARM] = {put_warmed, REQUEST(mp_warm_request, warm_fields)},
};

mp_method mp_json_method_of(const mp_json *request)
{
    /* The first that a request has decides. The last two catch a misspelt "op" or "tensors". */
    static const struct {
        const char *key;
        mp_method method;
    } markers[] = {
        {"op", MP_METHOD_INFER},
        {"estimate", MP_METHOD_ESTIMATE},
        {"from", MP_METHOD_PLAN},
        {"calls", MP_METHOD_PROPAGATE},
        {"candidates", MP_METHOD_ESTIMATE_TRANSFER},
        {"tensors", MP_METHOD_TRANSFER},
        {"warm", MP_METHOD_WARM},
        {"axes", MP_METHOD_GROUPS},
        {"layout", MP_METHOD_TILE},
        {"stats", MP_METHOD_STATS},
        {"inputs", MP_METHOD_INFER},
        {"meshes", MP_METHOD_TRANSFER},
    };
    for (size_t i = 0; i < sizeof markers / sizeof *markers; i++)
        if (mp_json_find(request, markers[i].key))
            return markers[i].method;
    return MP_METHOD_PLAN;
}

mp_status mp_json_read_query(mp_arena *arena, const mp_json *request, mp_method method,
                             mp_query *query)
{
    typedef struct asking {
        int32_t rank;
        bool formed;
        max_align_t request[];
    } asking;
    /* A row without a name ends the table early. */
    const mp_json_field fields[] = {
        {"", .fields = methods[method].fields, MP_JSON_AT(asking, request)},
        {.name = "id"},
        {methods[method].ranked ? "rank" : NULL, mp_json_read_rank, MP_JSON_AT(asking, rank)},
        {methods[method].form, mp_json_read_bool, MP_JSON_AT(asking, formed)},
        {0},
    };
    query->method = method;
    query->answer = NULL;
    query->progress = NULL;
    asking *asked = mp_arena_zeroed(arena, 1, sizeof *asked + methods[method].request_bytes);
    if (!asked)
        return mp_arena_fail(arena, &query->error);
    asked->rank = MP_ALL_RANKS;
    mp_json_place top = {.value = request, .arena = arena, .err = &query->error};
    query->error.status = mp_json_read_fields(&top, fields, asked);
    query->request = asked->request;
    query->rank = asked->rank;
    return query->error.status;
}

void mp_json_put_answer(mp_json_writer *w, const mp_json *request, const mp_query *query)
{
    mp_json_open_object(w, NULL);
    mp_json_put_value(w, "id", mp_json_find(request, "id"));
    if (query->answer) {
        const char *key = methods[query->method].form;
        const mp_json *form = key ? mp_json_find(request, key) : NULL;
        methods[query->method].put(
            w, &(answered){query->request, query->answer, form && form->integer});
    } else {
        mp_json_put_error(w, &query->error);
    }
    mp_json_close_object(w);
    mp_json_end_line(w);
}
