#include "json/transfer.h"

#include "json/plan.h"

#define TENSOR_AT(member) MP_JSON_AT(mp_transfer_tensor, member)

static mp_status read_numbers(const mp_json_place *at, void *out)
{
    mp_numbers *numbers = out;
    return mp_json_read_int64s(at, &numbers->values, &numbers->count);
}

static mp_status read_meshes(const mp_json_place *at, void *out)
{
    MP_TRY(mp_json_expect(at, MP_JSON_OBJECT));
    mp_transfer_request *request = out;
    mp_named_mesh *meshes;
    MP_ALLOC(at->arena, meshes, at->value->count, at->err);
    request->meshes = meshes;
    request->mesh_count = at->value->count;
    for (size_t i = 0; i < request->mesh_count; i++) {
        mp_json_place inner = mp_json_enter(at, &at->value->items[i]);
        meshes[i] = (mp_named_mesh){.name = inner.value->key};
        MP_TRY(mp_json_read_fields(&inner, mp_json_mesh_fields, &meshes[i].spec));
    }
    return MP_OK;
}

static const mp_json_field piece_fields[] = {
    {"rank", mp_json_read_rank, MP_JSON_AT(mp_raw_piece, rank), .required = true},
    {"offset", read_numbers, MP_JSON_AT(mp_raw_piece, offset)},
    {"size", read_numbers, MP_JSON_AT(mp_raw_piece, size)},
    {"local_offset", read_numbers, MP_JSON_AT(mp_raw_piece, local_offset)},
    {0},
};

const mp_json_field mp_json_placing_fields[] = {
    {"dtype", mp_json_read_text, TENSOR_AT(dtype)},
    {"mesh", mp_json_read_text, TENSOR_AT(from.mesh)},
    {"from", mp_json_read_text, TENSOR_AT(from.layout)},
    {"to", mp_json_read_text, TENSOR_AT(to.layout)},
    {"to_mesh", mp_json_read_text, TENSOR_AT(to.mesh)},
    {"from_pieces", .fields = piece_fields,
     MP_JSON_LIST_AT(mp_transfer_tensor, from.pieces, from.piece_count)},
    {"to_pieces", .fields = piece_fields,
     MP_JSON_LIST_AT(mp_transfer_tensor, to.pieces, to.piece_count)},
    {"from_buffer", mp_json_read_text, TENSOR_AT(from.buffer)},
    {"to_buffer", mp_json_read_text, TENSOR_AT(to.buffer)},
    {"from_offset", read_numbers, TENSOR_AT(from.offset)},
    {"to_offset", read_numbers, TENSOR_AT(to.offset)},
    {"align", read_numbers, TENSOR_AT(align)},
    {"tied_to", mp_json_read_text, TENSOR_AT(tied_to)},
    {0},
};

static const mp_json_field tensor_fields[] = {
    {"name", mp_json_read_text, TENSOR_AT(name)},
    {"shape", read_numbers, TENSOR_AT(shape), .required = true},
    {"", .fields = mp_json_placing_fields},
    {0},
};

const mp_json_field mp_json_transfer_fields[] = {
    {.name = "version", .read = mp_json_read_version},
    {.name = "meshes", .read = read_meshes},
    {"tensors", .fields = tensor_fields,
     MP_JSON_LIST_AT(mp_transfer_request, tensors, tensor_count)},
    {"", .fields = mp_json_topology_fields, MP_JSON_AT(mp_transfer_request, topology)},
    {"max_round_bytes", mp_json_read_int64, MP_JSON_AT(mp_transfer_request, max_round_bytes)},
    {"max_round_ops", mp_json_read_int64, MP_JSON_AT(mp_transfer_request, max_round_ops)},
    {0},
};

static void put_cost(mp_json_writer *w, const mp_transfer_cost *cost)
{
    mp_json_open_object(w, "cost");
    mp_json_put_int(w, "local_bytes", cost->local_bytes);
    mp_json_put_int(w, "intra_node_bytes", cost->intra_node_bytes);
    mp_json_put_int(w, "inter_node_bytes", cost->inter_node_bytes);
    mp_json_put_int(w, "busiest_link_bytes", cost->busiest_link_bytes);
    mp_json_put_int(w, "floor_bytes", cost->floor_bytes);
    mp_json_put_int(w, "in_turn_bytes", cost->in_turn_bytes);
    mp_json_put_int(w, "staging_bytes", cost->staging_bytes);
    mp_json_put_int(w, "rounds", cost->rounds);
    mp_json_put_int(w, "time_ns", cost->time_ns);
    mp_json_close_object(w);
}

/* JSON lists each of a copy's tensors on its own. */
static void put_copy(mp_json_writer *w, const mp_transfer_request *request,
                     const mp_transfer_view *view, int32_t message, int32_t copy)
{
    const int32_t *read = view->tensors + view->src_firsts[copy];
    const int32_t *written = view->tensors + view->dst_firsts[copy];
    for (int32_t i = 0; i < view->counts[copy]; i++) {
        size_t ndim = request->tensors[written[i]].shape.count, at = (size_t)copy * view->ndim;
        mp_json_open_object(w, NULL);
        mp_json_put_int(w, "tensor", written[i]);
        mp_json_put_int(w, "from", view->from[message]);
        mp_json_put_int(w, "to", view->to[message]);
        mp_json_put_int64s(w, "src_offset", view->src_offsets + at, ndim);
        mp_json_put_int64s(w, "dst_offset", view->dst_offsets + at, ndim);
        mp_json_put_int64s(w, "size", view->sizes + at, ndim);
        if (view->relays[copy])
            mp_json_put_bool(w, "relay", true);
        if (read[i] != written[i])
            mp_json_put_int(w, "src_tensor", read[i]);
        mp_json_close_object(w);
    }
}

void mp_json_put_transfer_members(mp_json_writer *w, const mp_transfer_request *request,
                                  const mp_transfer_view *view)
{
    mp_json_put_digest(w, "fingerprint", view->fingerprint);
    put_cost(w, &view->cost);
    mp_json_open_list(w, "rounds");
    for (size_t round = 0; round < view->round_count; round++) {
        mp_json_open_list(w, NULL);
        for (int32_t m = view->round_starts[round]; m < view->round_starts[round + 1]; m++)
            for (int32_t c = view->message_starts[m]; c < view->message_starts[m + 1]; c++)
                put_copy(w, request, view, m, c);
        mp_json_close_list(w);
    }
    mp_json_close_list(w);
}

void mp_json_put_ranking(mp_json_writer *w, const mp_ranked_candidate *ranked, size_t count)
{
    mp_json_open_list(w, "ranking");
    for (size_t i = 0; i < count; i++) {
        mp_json_open_object(w, NULL);
        mp_json_put_int(w, "candidate", ranked[i].candidate);
        if (ranked[i].refusal)
            mp_json_put_text(w, "refusal", ranked[i].refusal);
        else
            put_cost(w, &ranked[i].cost);
        mp_json_close_object(w);
    }
    mp_json_close_list(w);
}
