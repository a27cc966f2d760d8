/* Lets a stream of calls be read, and answered, many at a time. For the poller's thread. */
#ifndef MESHPLAND_CORK_H
#define MESHPLAND_CORK_H

#include <stdbool.h>

/* Between these two, what the thread sends may wait in the kernel for later replies. `alone` says
 * that no other call is under way. */
void cork_begin(bool alone);
void cork_end(void);

/* Whether the poller must look for events without blocking, and call cork_idle if there are none.
 */
bool cork_is_engaged(void);
/* Sends what waits, or sleeps for a moment while more calls gather. */
void cork_idle(void);

#endif
