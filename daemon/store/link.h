/* Commands to the store, each bounded in time, from any thread.
 *
 * A watcher thread resolves the store's name and pings it. While the store is down, commands fail
 * at once, and only the watcher waits for it to come back. */
#ifndef MESHPLAND_LINK_H
#define MESHPLAND_LINK_H

#include "config/config.h"

#include <hiredis/hiredis.h>

typedef struct store_link store_link;

/* Waits for the first ping, but no longer than a command may. A dead store is not an error. */
mp_status store_link_new(const config *settings, store_link **out, mp_error *err);
/* Takes NULL. */
void store_link_free(store_link *link);

/* A reply to free, which is not an error; or NULL. The format is hiredis's. */
redisReply *store_link_command(store_link *link, const char *format, ...);

bool store_link_is_up(const store_link *link);
int64_t store_link_errors(const store_link *link);

#endif
