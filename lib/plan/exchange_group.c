/* An exchange as one all-to-all-v: its group, and the counts for each member. */
#include "core/lists.h"
#include "plan/view_parts.h"

typedef struct roll {
    const mp_problem *problem;
    const mp_groups *groups;
    mp_radix members; /* of a group with a pattern */
    /* A spanning group lists the source's ranks and then the target's others, and may then be
     * sorted. */
    int32_t *target_places;  /* in that list, by target position */
    int32_t *sorted_members; /* by place */
} roll;

static int32_t member_of(const roll *r, int32_t rank)
{
    int32_t place = mp_mesh_position(&r->problem->src.mesh, rank);
    if (!r->target_places)
        return mp_radix_index(&r->members, place);
    if (place < 0)
        place = r->target_places[mp_mesh_position(&r->problem->dst.mesh, rank)];
    return r->sorted_members ? r->sorted_members[place] : place;
}

static mp_status sort_members(mp_arena *arena, roll *r, mp_groups *group, mp_error *err)
{
    int32_t *order;
    MP_TRY(mp_order_build(arena, group->ranks, group->size, &order, err));
    MP_ALLOC(arena, r->sorted_members, group->size, err);
    for (int32_t member = 0; member < group->size; member++) {
        r->sorted_members[order[member]] = member;
        order[member] = group->ranks[order[member]];
    }
    group->ranks = order;
    return MP_OK;
}

static mp_status list_every_rank(mp_arena *arena, roll *r, mp_groups *out, mp_error *err)
{
    const mp_mesh *from = &r->problem->src.mesh, *to = &r->problem->dst.mesh;
    int32_t *ranks, size = 0;
    MP_ALLOC(arena, ranks, from->rank_count + to->rank_count, err);
    MP_ALLOC(arena, r->target_places, to->rank_count, err);
    for (; size < from->rank_count; size++)
        ranks[size] = mp_mesh_rank(from, size);
    for (int32_t position = 0; position < to->rank_count; position++) {
        int32_t rank = mp_mesh_rank(to, position);
        r->target_places[position] = size;
        if (mp_mesh_position(from, rank) < 0)
            ranks[size++] = rank;
    }

    *out = (mp_groups){.count = 1, .size = size, .ranks = ranks, .member = -1};
    return r->problem->options.sorted_groups ? sort_members(arena, r, out, err) : MP_OK;
}

/* Adds up the transfers whose `own` end is `rank` by the member at their other end. A bit for each
 * member keeps this cheap in a large group with few peers. */
static mp_status count_by_member(mp_arena *arena, const roll *r, const mp_box_copies *transfers,
                                 const int32_t *own, const int32_t *other, int32_t rank,
                                 mp_pieces *out, mp_error *err)
{
    size_t ndim = (size_t)r->problem->shape.ndim, size = (size_t)r->groups->size, count = 0;
    size_t most = transfers->count < size ? transfers->count : size, words = (size + 63) / 64;
    int64_t *elements, *by_member;
    int32_t *members;
    uint64_t *present;
    MP_ALLOC(arena, elements, most, err);
    MP_ALLOC(arena, members, most, err);
    mp_arena_mark mark = mp_arena_here(arena);
    MP_ALLOC(arena, by_member, size, err);
    MP_ZEROED(arena, present, words, err);
    for (size_t i = 0; i < transfers->count; i++) {
        if (own[i] != rank)
            continue;
        int64_t volume = 1;
        for (size_t dim = 0; dim < ndim; dim++)
            volume *= transfers->sizes[i * ndim + dim];
        uint32_t member = (uint32_t)member_of(r, other[i]);
        uint64_t bit = UINT64_C(1) << member % 64;
        by_member[member] = present[member / 64] & bit ? by_member[member] + volume : volume;
        present[member / 64] |= bit;
    }
    for (size_t word = 0; word < words; word++) {
        for (uint64_t bits = present[word]; bits; bits &= bits - 1) {
            members[count] = (int32_t)word * 64 + __builtin_ctzll(bits);
            elements[count] = by_member[members[count]];
            count++;
        }
    }
    mp_arena_rewind(arena, mark);
    *out = (mp_pieces){.count = count, .members = members, .elements = elements};
    return MP_OK;
}

mp_status mp_exchange_group(mp_arena *arena, const mp_problem *problem, const mp_leg *leg,
                            int32_t rank, mp_step *step, mp_error *err)
{
    roll r;
    r.problem = problem;
    r.groups = &step->groups;
    r.target_places = r.sorted_members = NULL;
    mp_digits_radix(leg->group, &r.members);
    MP_TRY(leg->spanning
               ? list_every_rank(arena, &r, &step->groups, err)
               : mp_groups_build(arena, &problem->src.mesh, &r.members, rank, &step->groups, err));
    if (rank == MP_ALL_RANKS)
        return MP_OK;
    mp_radix_join(&r.members);
    step->groups.member = member_of(&r, rank);
    const mp_box_copies *copies = &step->transfers;
    MP_TRY(count_by_member(arena, &r, copies, copies->from, copies->to, rank, &step->send, err));
    return count_by_member(arena, &r, copies, copies->to, copies->from, rank, &step->receive, err);
}
