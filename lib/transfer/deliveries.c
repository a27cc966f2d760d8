/* Sorts a bundle's takers by where the data is nearest: on the taker itself, on its node, or on
 * another node.
 *
 * The other nodes are an audience, with routes of its own. But when each of n nodes holds a part of
 * what all want, that would make n audiences of n - 1 nodes. Such small parts become parties of the
 * one audience of all n. */
#include "transfer/builder.h"

enum {
    MOST_SITES_WITHOUT_PARTIES = 16,
    PARTIES_IN_AUDIENCE = 8, /* a party is at most this part of its audience's bytes */
    /* A party's home relays as much as any node, and its own data comes on top. So that is at most
     * this part of what it takes. */
    OWN_SHARE = 56,
};

/* The bundles with the same takers, some of which share the same nodes with holders. */
typedef struct overlap {
    int32_t takers;
    mp_set nodes; /* the first worker of each */
    int64_t bytes;
    int32_t audience; /* -1 if no node is left */
    int32_t party;
} overlap;

typedef struct sorter {
    mp_builder *b;
    mp_interner keys; /* an overlap's takers and nodes */
    MP_LIST(overlap) overlaps;
    int32_t *overlap_of; /* for each bundle, or -1 */
    /* For each set of takers. */
    int64_t *wanted_bytes;
    int32_t *whole_audience;
    /* For each node, at its first worker: what it wants, and its share in sending the overlaps. */
    int64_t *node_wanted_bytes, *node_own_bytes;
    mp_indices key, sites;
} sorter;

static mp_status deliver(mp_builder *b, int32_t bundle, int32_t senders, int32_t audience)
{
    MP_PUSH(b->arena, b->deliveries, b->err,
            (mp_delivery){.bundle = bundle,
                          .senders = senders,
                          .audience = audience,
                          .bytes = mp_bundle_bytes(&b->tables.bundles.at[bundle])});
    return MP_OK;
}

static mp_status deliver_at_home(mp_builder *b, int32_t bundle, int32_t senders, int32_t site)
{
    int32_t audience;
    MP_TRY(mp_builder_audience(b, (mp_audience){.sites = {&site, 1}, .at_home = true}, &audience));
    return deliver(b, bundle, senders, audience);
}

static mp_status deliver_on_node(mp_builder *b, int32_t number, int32_t node)
{
    const mp_bundle *bundle = &b->tables.bundles.at[number];
    mp_set holders = mp_set_on_node(b, mp_builder_members(b, bundle->holders), node);
    mp_set takers = mp_set_on_node(b, mp_builder_members(b, bundle->takers), node);
    int32_t senders, site;
    for (int32_t i = 0, places; i < takers.count; i += places) {
        places = mp_set_below(takers, takers.at[i] + 1) - i;
        if (!mp_set_has(holders, takers.at[i]))
            continue;
        MP_TRY(mp_builder_set(b, takers.at + i, 1, &senders));
        MP_TRY(mp_builder_set(b, takers.at + i, places, &site));
        MP_TRY(deliver_at_home(b, number, senders, site));
    }
    for (int32_t i = 0; i < takers.count; i++)
        if (!mp_set_has(holders, takers.at[i]))
            MP_PUSH(b->arena, b->scratch, b->err, takers.at[i]);
    if (!b->scratch.count)
        return MP_OK;
    MP_TRY(mp_builder_scratch_set(b, &site));
    MP_TRY(mp_builder_set(b, holders.at, holders.count, &senders));
    return deliver_at_home(b, number, senders, site);
}

/* Appends to the key the nodes that both sets have members on. */
static mp_status list_shared_nodes(sorter *s, mp_set holders, mp_set takers)
{
    mp_builder *b = s->b;
    while (holders.count && takers.count) {
        mp_range holding = b->node_of[holders.at[0]], taking = b->node_of[takers.at[0]];
        if (holding.first == taking.first)
            MP_PUSH(b->arena, s->key, b->err, holding.first);
        if (holding.first < taking.first)
            holders = mp_set_from(holders, taking.first);
        else
            takers = mp_set_from(takers, mp_max(holding.first, taking.first + taking.count));
        MP_TRY(mp_builder_spend(b, 1));
    }
    return MP_OK;
}

static mp_status find_overlap(sorter *s, int32_t number)
{
    mp_builder *b = s->b;
    const mp_bundle *bundle = &b->tables.bundles.at[number];
    int32_t *found = &s->overlap_of[number];
    s->wanted_bytes[bundle->takers] += mp_bundle_bytes(bundle);
    s->key.count = 0;
    MP_PUSH(b->arena, s->key, b->err, bundle->takers);
    MP_TRY(list_shared_nodes(s, mp_builder_members(b, bundle->holders),
                             mp_builder_members(b, bundle->takers)));
    *found = -1;
    if (s->key.count == 1)
        return MP_OK;
    MP_TRY(mp_intern(b->arena, &s->keys, s->key.at, (size_t)s->key.count * sizeof(int32_t), found,
                     b->err));
    const int32_t *key = s->keys.items.at[*found].data;
    if (*found == s->overlaps.count)
        MP_PUSH(b->arena, s->overlaps, b->err,
                (overlap){.takers = key[0], .nodes = {key + 1, s->key.count - 1}, .party = -1});
    s->overlaps.at[*found].bytes += mp_bundle_bytes(bundle);
    return MP_OK;
}

static mp_status find_whole_audience(sorter *s, int32_t takers)
{
    mp_builder *b = s->b;
    s->sites.count = 0;
    for (mp_set rest = mp_builder_members(b, takers); rest.count;) {
        mp_set here = mp_set_on_node(b, rest, rest.at[0]);
        int32_t site;
        MP_TRY(mp_builder_set(b, here.at, here.count, &site));
        MP_PUSH(b->arena, s->sites, b->err, site);
        s->node_wanted_bytes[b->node_of[here.at[0]].first] += s->wanted_bytes[takers];
        rest = (mp_set){rest.at + here.count, rest.count - here.count};
    }
    return mp_builder_audience(b, (mp_audience){.sites = {s->sites.at, s->sites.count}},
                               &s->whole_audience[takers]);
}

/* Starts after the first node that is left out, so that when all nodes send, each is near the root
 * of some routes and a leaf of others. */
static mp_status leave_out_nodes(sorter *s, overlap *o)
{
    mp_builder *b = s->b;
    mp_set all = b->audiences.at[o->audience].sites;
    s->sites.count = 0;
    for (int lap = 0; lap < 2; lap++) {
        for (int32_t i = 0; i < all.count; i++) {
            int32_t node = b->node_of[mp_builder_members(b, all.at[i]).at[0]].first;
            if ((node < o->nodes.at[0]) == lap && !mp_set_has(o->nodes, node))
                MP_PUSH(b->arena, s->sites, b->err, all.at[i]);
        }
    }
    o->audience = -1;
    if (!s->sites.count)
        return MP_OK;
    return mp_builder_audience(b, (mp_audience){.sites = {s->sites.at, s->sites.count}},
                               &o->audience);
}

static mp_status form_party(mp_builder *b, overlap *o)
{
    int32_t *homes;
    MP_ALLOC(b->arena, homes, o->nodes.count, b->err);
    for (int32_t i = 0; i < o->nodes.count; i++) {
        mp_set site = mp_set_on_node(b, mp_builder_members(b, o->takers), o->nodes.at[i]);
        MP_TRY(mp_builder_set(b, site.at, site.count, &homes[i]));
    }
    o->party = b->parties.count;
    MP_PUSH(b->arena, b->parties, b->err, (mp_party){{homes, o->nodes.count}, o->bytes});
    return MP_OK;
}

static bool suits_party(const sorter *s, const overlap *o)
{
    int32_t sites = s->b->audiences.at[o->audience].sites.count;
    bool suits = sites > mp_max(MOST_SITES_WITHOUT_PARTIES, o->nodes.count) &&
                 o->bytes <= s->wanted_bytes[o->takers] / PARTIES_IN_AUDIENCE;
    for (const int32_t *node = o->nodes.at; suits && node < o->nodes.at + o->nodes.count; node++)
        suits = s->node_own_bytes[*node] <= s->node_wanted_bytes[*node] / OWN_SHARE;
    return suits;
}

static mp_status find_audiences(sorter *s)
{
    mp_builder *b = s->b;
    for (int32_t takers = 0, sets = b->tables.sets.count; takers < sets; takers++)
        if (s->wanted_bytes[takers])
            MP_TRY(find_whole_audience(s, takers));
    for (int32_t k = 0; k < s->overlaps.count; k++) {
        const overlap *o = &s->overlaps.at[k];
        for (int32_t i = 0; i < o->nodes.count; i++)
            s->node_own_bytes[o->nodes.at[i]] += o->bytes / o->nodes.count;
    }
    for (int32_t k = 0; k < s->overlaps.count; k++) {
        overlap *o = &s->overlaps.at[k];
        o->audience = s->whole_audience[o->takers];
        MP_TRY(suits_party(s, o) ? form_party(b, o) : leave_out_nodes(s, o));
    }
    return MP_OK;
}

static mp_status deliver_bundle(sorter *s, int32_t number)
{
    mp_builder *b = s->b;
    const mp_bundle *bundle = &b->tables.bundles.at[number];
    overlap o = {.audience = s->whole_audience[bundle->takers], .party = -1};
    if (s->overlap_of[number] >= 0)
        o = s->overlaps.at[s->overlap_of[number]];
    b->party_of[number] = o.party;
    for (int32_t i = 0; i < o.nodes.count && o.party < 0; i++)
        MP_TRY(deliver_on_node(b, number, o.nodes.at[i]));
    return o.audience < 0 ? MP_OK : deliver(b, number, bundle->holders, o.audience);
}

/* Each bundle's deliveries stand together, and the one to other nodes last. */
mp_status mp_list_deliveries(mp_builder *b)
{
    sorter s = {.b = b};
    int32_t bundles = b->tables.bundles.count, sets = b->tables.sets.count;
    MP_ALLOC(b->arena, b->party_of, bundles, b->err);
    MP_ALLOC(b->arena, s.overlap_of, bundles, b->err);
    MP_ZEROED(b->arena, s.wanted_bytes, sets, b->err);
    MP_ALLOC(b->arena, s.whole_audience, sets, b->err);
    MP_ZEROED(b->arena, s.node_wanted_bytes, b->tables.workers.count, b->err);
    MP_ZEROED(b->arena, s.node_own_bytes, b->tables.workers.count, b->err);
    for (int32_t bundle = 0; bundle < bundles; bundle++)
        MP_TRY(find_overlap(&s, bundle));
    MP_TRY(find_audiences(&s));
    MP_RESERVE(b->arena, b->deliveries, bundles, b->err);
    for (int32_t bundle = 0; bundle < bundles; bundle++)
        MP_TRY(deliver_bundle(&s, bundle));
    mp_weigh_audiences(b);
    return MP_OK;
}
