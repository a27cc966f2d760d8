/* Faults for meshpland_rigged, steered through the shared file that $RIG names, so that tests can
 * fill a queue or fail an allocation without depending on how fast anything is. */
#include "service/call.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct controls {
    _Atomic int64_t hold_workers, hold_bulk; /* long work waits while these are set */
    _Atomic int64_t passes;                  /* long phases that may go through all the same */
    _Atomic int64_t held;                    /* threads that are waiting */
    _Atomic int64_t countdown;               /* the allocation that takes it to 0 fails */
} * rig;

__attribute__((constructor)) static void attach(void)
{
    const char *path = getenv("RIG");
    int fd = path ? open(path, O_RDWR) : -1;
    rig = mmap(NULL, sizeof *rig, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (rig == MAP_FAILED)
        abort();
    close(fd);
}

void __real_mp_call_work(mp_call *call, const mp_progress *progress);
void *__real_malloc(size_t bytes);
void *__real_calloc(size_t count, size_t bytes);
void *__real_realloc(void *old, size_t bytes);

/* Like the planner, it lets go once its progress is no longer wanted. */
void __wrap_mp_call_work(mp_call *call, const mp_progress *progress)
{
    char thread[16];
    pthread_getname_np(pthread_self(), thread, sizeof thread);
    const _Atomic int64_t *hold = strstr(thread, "bulk") ? &rig->hold_bulk : &rig->hold_workers;
    rig->held++;
    while (*hold && !rig->passes && progress->report(progress->context, 0, 1))
        usleep(2000);
    rig->passes -= rig->passes > 0;
    rig->held--;
    __real_mp_call_work(call, progress);
}

static bool fails(void)
{
    return rig->countdown > 0 && --rig->countdown == 0;
}

void *__wrap_malloc(size_t bytes)
{
    return fails() ? NULL : __real_malloc(bytes);
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return fails() ? NULL : __real_calloc(count, bytes);
}

void *__wrap_realloc(void *old, size_t bytes)
{
    return fails() ? NULL : __real_realloc(old, bytes);
}
