/* Stands between our code and the C library's allocator, on the thread that asks for it. */
#ifndef MESHPLAN_TESTS_FAILING_MALLOC_H
#define MESHPLAN_TESTS_FAILING_MALLOC_H

#include <stdbool.h>

/* Fails allocation `number` from now, counting from 0, and if `lasting` all after it too. */
void failing_start(long number, bool lasting);
/* Lets allocations succeed again, and tells whether one has failed. */
bool failing_stop(void);

/* Blocks that this thread has allocated, less those that it has freed. */
long failing_live_blocks(void);

#endif
