#include "service/task.h"

#include <stdlib.h>

static const mp_handler *const handlers[MP_METHOD_COUNT] = {
    [MP_METHOD_PLAN] = &mp_plan_handler,
    [MP_METHOD_GROUPS] = &mp_groups_handler,
    [MP_METHOD_TILE] = &mp_tile_handler,
    [MP_METHOD_STATS] = &mp_stats_handler,
    [MP_METHOD_ESTIMATE] = &mp_estimate_handler,
    [MP_METHOD_INFER] = &mp_infer_handler,
    [MP_METHOD_TRANSFER] = &mp_transfer_handler,
    [MP_METHOD_ESTIMATE_TRANSFER] = &mp_ranking_handler,
    [MP_METHOD_PROPAGATE] = &mp_propagate_handler,
    [MP_METHOD_WARM] = &mp_warm_handler,
};

/* A quarter of the default 64 MiB holds the longest id list. */
static const struct {
    const char *name;
    size_t eighths;
} tiers[MP_TIER_COUNT] = {
    [MP_TIER_ANSWERS] = {"answers", 3},
    [MP_TIER_PLANS] = {"plans", 3},
    [MP_TIER_IDS] = {"ids", 2},
};

const mp_handler *mp_handler_find(unsigned method)
{
    return method < MP_METHOD_COUNT ? handlers[method] : NULL;
}

const mp_method_info *mp_method_describe(unsigned method)
{
    return method < MP_METHOD_COUNT ? &handlers[method]->info : NULL;
}

const char *mp_method_name(mp_method method)
{
    const mp_method_info *info = mp_method_describe(method);
    return info ? info->name : "unknown";
}

mp_status mp_method_admit(unsigned method, size_t request_bytes, mp_error *err)
{
    const mp_method_info *info = mp_method_describe(method);
    if (!info)
        return mp_fail(err, MP_EUNIMPLEMENTED, "method: none has the number %u; expected 0..%d",
                       method, MP_METHOD_COUNT - 1);
    if (request_bytes > info->max_request_bytes)
        return mp_fail(err, MP_ELIMIT, "%s: a request of %zu bytes is above the limit of %zu",
                       info->name, request_bytes, info->max_request_bytes);
    return MP_OK;
}

mp_service *mp_service_new(const mp_service_options *options)
{
    mp_service *service = calloc(1, sizeof *service);
    if (!service)
        return NULL;
    service->options = *options;
    for (int tier = 0; tier < MP_TIER_COUNT; tier++) {
        service->tier[tier] = mp_cache_new(options->cache_bytes / 8 * tiers[tier].eighths);
        if (!service->tier[tier]) {
            mp_service_free(service);
            return NULL;
        }
    }
    return service;
}

void mp_service_free(mp_service *service)
{
    if (!service)
        return;
    for (int tier = 0; tier < MP_TIER_COUNT; tier++)
        mp_cache_free(service->tier[tier]);
    free(service);
}

const char *mp_tier_name(mp_tier tier)
{
    return tiers[tier].name;
}

mp_cache *mp_service_cache(mp_service *service, mp_tier tier)
{
    return service->tier[tier];
}

mp_service_stats mp_service_read_stats(const mp_service *service)
{
    return (mp_service_stats){service->plans_built, service->store_hits, service->store_rejects};
}
