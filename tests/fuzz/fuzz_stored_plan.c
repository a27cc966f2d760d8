/* What the cluster store returns for the request that the first byte picks. */
#include "fuzz/fuzz.h"
#include "fuzz/stored.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    mp_arena *arena = fuzz_arena();
    const mp_query *query = &every_method_at(data[0])->query;
    uint8_t *plan = mp_arena_copy(arena, data + 1, --size, 1);
    /* A transfer starts with a hash of the rest, which would stop every mutation at the door. */
    if (size >= sizeof(mp_digest))
        memcpy(plan, mp_digest_of(plan + sizeof(mp_digest), size - sizeof(mp_digest)).bytes,
               sizeof(mp_digest));
    accepted(stored_plan_load(arena, query, (mp_bytes){plan, size}, &err));
    return 0;
}
