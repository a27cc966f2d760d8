#include "failing_malloc.h"

#include <stdlib.h>
#include <string.h>

void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_realloc(void *block, size_t bytes);
char *__real_strdup(const char *text);
void __real_free(void *block);

static _Thread_local struct {
    bool armed, lasting, failed;
    long until_failure, live;
} state;

void failing_start(long number, bool lasting)
{
    state.armed = true;
    state.failed = false;
    state.lasting = lasting;
    state.until_failure = number;
}

bool failing_stop(void)
{
    state.armed = false;
    return state.failed;
}

long failing_live_blocks(void)
{
    return state.live;
}

static bool may_allocate(bool is_new)
{
    if (state.armed && state.until_failure-- <= 0 && (state.lasting || !state.failed)) {
        state.failed = true;
        return false;
    }
    state.live += is_new;
    return true;
}

void *__wrap_malloc(size_t bytes)
{
    return may_allocate(true) ? __real_malloc(bytes) : NULL;
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return may_allocate(true) ? __real_calloc(count, bytes) : NULL;
}

void *__wrap_realloc(void *block, size_t bytes)
{
    return may_allocate(!block) ? __real_realloc(block, bytes) : NULL;
}

char *__wrap_strdup(const char *text)
{
    return may_allocate(true) ? __real_strdup(text) : NULL;
}

void __wrap_free(void *block)
{
    state.live -= block != NULL;
    __real_free(block);
}
