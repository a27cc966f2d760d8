#include "peer.h"

#include <libgen.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* Whether only the owner, or an administrator, could have put a socket in this directory. Anyone
 * can claim a name in /tmp, or in a directory of their own there. */
static bool is_assigned_place(mp_socket_address place, uid_t owner)
{
    struct stat directory, above;
    const char *path = dirname(place.path);
    if (stat(path, &directory) || directory.st_mode & S_IWOTH)
        return false;
    if (directory.st_uid == 0 || directory.st_uid == geteuid())
        return true;
    char parent[MP_SOCKET_PATH_BYTES + sizeof "/.."];
    snprintf(parent, sizeof parent, "%s/..", path);
    return directory.st_uid == owner && !stat(parent, &above) && !(above.st_mode & S_IWOTH);
}

/* Another user's daemon is related if it has opened its socket to a group of ours, and no others.
 */
static bool is_shared_with_us(const mp_socket_address *address, uid_t owner)
{
    struct stat file;
    return !stat(address->path, &file) && file.st_uid == owner &&
           (file.st_mode & (S_IWGRP | S_IWOTH)) == S_IWGRP &&
           (file.st_gid == getegid() || group_member(file.st_gid)) &&
           is_assigned_place(*address, owner);
}

mp_status mp_socket_check_peer(const mp_socket_address *address, int fd, mp_error *err)
{
    struct ucred peer;
    socklen_t bytes = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &bytes))
        return mp_fail(err, MP_EDENIED, "%s: cannot tell who is behind it: %m", address->path);
    if (peer.uid == geteuid() || peer.uid == 0 || is_shared_with_us(address, peer.uid))
        return MP_OK;
    return mp_fail(err, MP_EDENIED,
                   "%s: belongs to the unrelated user %u; another user's socket must be open to a "
                   "group of yours alone, in a directory that not everyone could have made",
                   address->path, peer.uid);
}
