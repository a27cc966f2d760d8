#include "cache/cache.h"
#include "meshplan/client.h"

void mp_answer_retain(const void *answer)
{
    mp_value_retain(answer);
}

void mp_answer_release(const void *answer)
{
    mp_value_release(answer);
}
