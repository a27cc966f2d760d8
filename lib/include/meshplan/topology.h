/* The network that a request describes: which ranks share a node, and what links cost. */
#ifndef MESHPLAN_TOPOLOGY_H
#define MESHPLAN_TOPOLOGY_H

#include "meshplan/mesh.h"

MP_BEGIN_DECLS

/* One rank's link, in each direction. Integers, so that every machine computes the same costs. */
typedef struct mp_link {
    int64_t bytes_per_us; /* 50 GB/s is 50000 */
    int64_t latency_ns;   /* for each hop */
} mp_link;

/* All zero means no topology. Otherwise give `ranks_per_node` or `nodes`; figures left at zero come
 * from the preset. */
typedef struct mp_topology {
    int32_t ranks_per_node;  /* the node of a rank is rank / ranks_per_node */
    const mp_ids *nodes;     /* or else the node of each rank, by rank number; borrowed */
    const char *preset;      /* NULL for "h100-ndr" */
    mp_link intra, inter;    /* inside a node, and between nodes */
    int64_t base_latency_ns; /* for each collective */
} mp_topology;

bool mp_topology_given(const mp_topology *topology);

/* Validates `given` and fills in its preset's figures; `out->preset` is NULL. */
mp_status mp_topology_resolve(const mp_topology *given, mp_topology *out, mp_error *err);
/* Fails unless every rank of the mesh has a node. */
mp_status mp_topology_covers(const mp_topology *topology, const mp_mesh *mesh, mp_error *err);

int32_t mp_topology_node(const mp_topology *topology, int32_t rank);

MP_END_DECLS

#endif
