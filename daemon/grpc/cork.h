/* Lets the replies to a burst of calls leave together. For the poller's thread. */
#ifndef MESHPLAND_CORK_H
#define MESHPLAND_CORK_H

#include <stdbool.h>

/* While this is set, what the thread sends waits in the kernel for cork_release. */
void cork_hold(bool hold);
bool cork_has_waiting(void);
void cork_release(void);

#endif
