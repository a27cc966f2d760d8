/* Sorts a bundle's takers by where the data is nearest: on the taker itself, on its node, or on
 * another node. */
#include "transfer/builder.h"

typedef struct sorter {
    mp_builder *b;
    /* A set of takers, then the first worker of each node where they need not look abroad. */
    mp_indices key;
    mp_interner keys;
    mp_indices remote_audiences; /* for each key; -1 if no node is left */
    mp_indices sites;
} sorter;

mp_status mp_builder_audience(mp_builder *b, mp_audience wanted, int32_t *audience)
{
    MP_PUSH(b->arena, b->scratch, b->err, wanted.at_home ? wanted.outlet : -1);
    MP_APPEND(b->arena, b->scratch, wanted.sites.at, wanted.sites.count, b->err);
    MP_TRY(mp_intern(b->arena, &b->audience_keys, b->scratch.at,
                     (size_t)b->scratch.count * sizeof(int32_t), audience, b->err));
    b->scratch.count = 0;
    wanted.sites.at = (const int32_t *)b->audience_keys.items.at[*audience].data + 1;
    if (*audience == b->audiences.count)
        MP_PUSH(b->arena, b->audiences, b->err, wanted);
    return mp_builder_spend(b, wanted.sites.count);
}

static mp_delivery whole_bundle(const mp_builder *b, int32_t bundle, int32_t senders)
{
    const mp_bundle *whole = &b->tables.bundles.at[bundle];
    return (mp_delivery){
        .bundle = bundle, .senders = senders, .bytes = whole->elements * whole->item_bytes};
}

static mp_set members_from(mp_set set, int32_t worker)
{
    int32_t below = mp_set_below(set, worker);
    return (mp_set){set.at + below, set.count - below};
}

/* Takes off `set` the members that share the node of its first. */
static mp_set take_node(const mp_builder *b, mp_set *set)
{
    mp_range node = b->node_of[set->at[0]];
    mp_set here = *set;
    *set = members_from(here, node.first + node.count);
    here.count -= set->count;
    return here;
}

static mp_status deliver_at_home(mp_builder *b, int32_t bundle, int32_t senders, int32_t site)
{
    mp_delivery delivery = whole_bundle(b, bundle, senders);
    MP_TRY(mp_builder_audience(b, (mp_audience){.sites = {&site, 1}, .at_home = true},
                               &delivery.audience));
    MP_PUSH(b->arena, b->deliveries, b->err, delivery);
    return MP_OK;
}

static mp_status deliver_on_node(mp_builder *b, int32_t bundle, mp_set holders, mp_set takers)
{
    int32_t senders, site;
    for (int32_t i = 0, places; i < takers.count; i += places) {
        places = mp_set_below(takers, takers.at[i] + 1) - i;
        if (!mp_set_has(holders, takers.at[i]))
            continue;
        MP_TRY(mp_builder_set(b, takers.at + i, 1, &senders));
        MP_TRY(mp_builder_set(b, takers.at + i, places, &site));
        MP_TRY(deliver_at_home(b, bundle, senders, site));
    }
    for (int32_t i = 0; i < takers.count; i++)
        if (!mp_set_has(holders, takers.at[i]))
            MP_PUSH(b->arena, b->scratch, b->err, takers.at[i]);
    if (!b->scratch.count)
        return MP_OK;
    MP_TRY(mp_builder_scratch_set(b, &site));
    MP_TRY(mp_builder_set(b, holders.at, holders.count, &senders));
    return deliver_at_home(b, bundle, senders, site);
}

static mp_status list_all_sites(sorter *s, int32_t takers)
{
    s->sites.count = 0;
    for (mp_set rest = mp_builder_members(s->b, takers); rest.count;) {
        mp_set here = take_node(s->b, &rest);
        int32_t site;
        MP_TRY(mp_builder_set(s->b, here.at, here.count, &site));
        MP_PUSH(s->b->arena, s->sites, s->b->err, site);
    }
    return MP_OK;
}

/* Starts after the first node that is left out, so that when all nodes send, each is near the root
 * of some routes and a leaf of others. */
static mp_status list_other_sites(sorter *s, mp_set all, mp_set left_out)
{
    const mp_builder *b = s->b;
    s->sites.count = 0;
    for (int lap = 0; lap < 2; lap++) {
        for (int32_t i = 0; i < all.count; i++) {
            int32_t node = b->node_of[mp_builder_members(b, all.at[i]).at[0]].first;
            if ((node < left_out.at[0]) == lap && !mp_set_has(left_out, node))
                MP_PUSH(b->arena, s->sites, b->err, all.at[i]);
        }
    }
    return MP_OK;
}

/* The audience for the first `length` numbers of the key. */
static mp_status find_remote_audience(sorter *s, int32_t length, int32_t *audience)
{
    mp_builder *b = s->b;
    int32_t number;
    MP_TRY(mp_intern(b->arena, &s->keys, s->key.at, (size_t)length * sizeof(int32_t), &number,
                     b->err));
    if (number < s->remote_audiences.count) {
        *audience = s->remote_audiences.at[number];
        return MP_OK;
    }
    MP_PUSH(b->arena, s->remote_audiences, b->err, -1);
    if (length == 1) {
        MP_TRY(list_all_sites(s, s->key.at[0]));
    } else {
        MP_TRY(find_remote_audience(s, 1, audience));
        MP_TRY(list_other_sites(s, b->audiences.at[*audience].sites,
                                (mp_set){s->key.at + 1, length - 1}));
    }
    *audience = -1;
    if (s->sites.count)
        MP_TRY(mp_builder_audience(b, (mp_audience){.sites = {s->sites.at, s->sites.count}},
                                   audience));
    s->remote_audiences.at[number] = *audience;
    return MP_OK;
}

static mp_status deliver_bundle(sorter *s, int32_t number)
{
    mp_builder *b = s->b;
    const mp_bundle *bundle = &b->tables.bundles.at[number];
    mp_set holders = mp_builder_members(b, bundle->holders);
    mp_set takers = mp_builder_members(b, bundle->takers);
    s->key.count = 0;
    MP_PUSH(b->arena, s->key, b->err, bundle->takers);
    while (holders.count && takers.count) {
        int32_t holding = b->node_of[holders.at[0]].first, taking = b->node_of[takers.at[0]].first;
        if (holding < taking) {
            holders = members_from(holders, taking);
        } else if (taking < holding) {
            takers = members_from(takers, holding);
        } else {
            MP_PUSH(b->arena, s->key, b->err, holding);
            MP_TRY(deliver_on_node(b, number, take_node(b, &holders), take_node(b, &takers)));
        }
        MP_TRY(mp_builder_spend(b, 1));
    }
    mp_delivery remote = whole_bundle(b, number, bundle->holders);
    MP_TRY(find_remote_audience(s, s->key.count, &remote.audience));
    if (remote.audience >= 0)
        MP_PUSH(b->arena, b->deliveries, b->err, remote);
    return MP_OK;
}

/* Each bundle's deliveries stand together, and the one to other nodes last. */
mp_status mp_list_deliveries(mp_builder *b)
{
    sorter s = {.b = b};
    MP_RESERVE(b->arena, b->deliveries, b->tables.bundles.count, b->err);
    for (int32_t bundle = 0; bundle < b->tables.bundles.count; bundle++)
        MP_TRY(deliver_bundle(&s, bundle));
    return MP_OK;
}
