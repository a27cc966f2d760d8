/* gRPC 1.51 has neither such a limit nor a hook for one, and it serves TLS only on sockets that it
 * accepts itself. So the program defines accept4, which the library then calls in place of libc's.
 * Nothing says when a connection closes: at the limit, descriptors that no longer name the same
 * socket are forgotten. */
#include "grpc/gate.h"

#include "config/address.h"
#include "monitor/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct admitted {
    int fd;
    ino_t inode;
} admitted;

static struct {
    pthread_mutex_t lock;
    atomic_int port; /* 0 while there is no gate */
    tally *counts;
    admitted *open;
    int64_t count, limit;
} gate = {.lock = PTHREAD_MUTEX_INITIALIZER};

mp_status gate_open(int port, int64_t limit, tally *counts, mp_error *err)
{
    if (!(gate.open = calloc((size_t)limit, sizeof *gate.open)))
        return mp_fail(err, MP_ENOMEM, "out of memory");
    gate.counts = counts;
    gate.limit = limit;
    gate.port = port;
    return MP_OK;
}

void gate_close(void)
{
    gate.port = 0;
    free(gate.open);
}

static ino_t inode_of(int fd)
{
    struct stat found;
    return !fstat(fd, &found) && S_ISSOCK(found.st_mode) ? found.st_ino : 0;
}

static bool is_guarded(int listener)
{
    address where = {0};
    socklen_t bytes = sizeof where;
    return gate.port && !getsockname(listener, &where.any, &bytes) &&
           where.any.sa_family != AF_UNIX && address_port(&where) == gate.port;
}

static bool admit(int fd)
{
    pthread_mutex_lock(&gate.lock);
    if (gate.count == gate.limit)
        for (int64_t i = gate.count; i--;)
            if (inode_of(gate.open[i].fd) != gate.open[i].inode)
                gate.open[i] = gate.open[--gate.count];
    bool room = gate.count < gate.limit;
    if (room)
        gate.open[gate.count++] = (admitted){fd, inode_of(fd)};
    counter_add(room ? &gate.counts->accepted : &gate.counts->refused, 1);
    pthread_mutex_unlock(&gate.lock);
    return room;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"))) int accept4(int listener, __SOCKADDR_ARG peer,
                                                   socklen_t *restrict peer_bytes, int flags)
{
    int fd = (int)syscall(SYS_accept4, listener, peer.__sockaddr__, peer_bytes, flags);
    if (fd < 0 || !is_guarded(listener) || admit(fd))
        return fd;
    close(fd);
    LOG(LEVEL_WARN, "connection_refused", TEXT_FIELD("door", "grpc"),
        TEXT_FIELD("message", "the daemon has its limit of connections (--max-connections)"));
    errno = EINTR; /* so that gRPC goes on to the next */
    return -1;
}
