/* A file is the header's length in 8 little-endian bytes, the JSON header, and then the weights. */
#include "json/safetensors.h"

#include "json/input.h"
#include "json/reader.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_HEADER_BYTES = 100000000 }; /* the format's own limit */

typedef struct listing {
    mp_arena *arena;
    mp_error *err;
    mp_stored_tensor *tensors;
    size_t count, room;
} listing;

static mp_status add_tensor(listing *list, const mp_json_place *at)
{
    static const mp_json_field fields[] = {
        {"dtype", mp_json_read_text, MP_JSON_AT(mp_stored_tensor, dtype), .required = true},
        {"shape", mp_json_read_value, MP_JSON_AT(mp_stored_tensor, shape), .required = true},
        {.name = "data_offsets"},
        {0},
    };
    if (list->count == list->room) {
        mp_stored_tensor *old = list->tensors;
        list->room = 2 * list->room + 64;
        MP_ALLOC(list->arena, list->tensors, list->room, list->err);
        if (old)
            memcpy(list->tensors, old, list->count * sizeof *old);
    }
    list->tensors[list->count].name = at->value->key;
    return mp_json_read_fields(at, fields, &list->tensors[list->count++]);
}

static mp_status read_header(listing *list, FILE *file, off_t file_bytes)
{
    uint64_t bytes;
    if (fread(&bytes, sizeof bytes, 1, file) != 1 || (bytes = le64toh(bytes)) > MAX_HEADER_BYTES)
        return mp_fail(list->err, MP_EINVAL, "not a safetensors file%s",
                       file_bytes < 1024 ? "; is it a Git LFS pointer that was never fetched?"
                                         : "");
    char *text;
    MP_ALLOC(list->arena, text, bytes, list->err);
    if (fread(text, 1, bytes, file) != bytes)
        return mp_fail(list->err, MP_EINVAL, "the file ends inside its header");
    mp_json header;
    MP_TRY(mp_json_parse(list->arena, text, bytes, &header, list->err));
    mp_json_place top = {&header, NULL, list->arena, list->err};
    MP_TRY(mp_json_expect(&top, MP_JSON_OBJECT));
    for (size_t i = 0; i < header.count; i++) {
        mp_json_place entry = mp_json_enter(&top, &header.items[i]);
        if (strcmp(entry.value->key, "__metadata__") != 0)
            MP_TRY(add_tensor(list, &entry));
    }
    return MP_OK;
}

static mp_status add_file(listing *list, const char *path)
{
    struct stat about;
    FILE *file = stat(path, &about) == 0 ? fopen(path, "rbe") : NULL;
    if (!file)
        return mp_fail(list->err, MP_ENOTFOUND, "%s: %s", path, strerror(errno));
    mp_status status = read_header(list, file, about.st_size);
    fclose(file);
    return status == MP_OK ? MP_OK : mp_error_prefix(list->err, status, "%s: ", path);
}

static mp_status join(listing *list, const char *directory, size_t length, const char *name,
                      char path[PATH_MAX])
{
    if (snprintf(path, PATH_MAX, "%.*s%s%s", (int)length, directory, length ? "/" : "", name) >=
        PATH_MAX)
        return mp_fail(list->err, MP_EINVAL, "the path of %.80s is too long", name);
    return MP_OK;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(((const mp_stored_tensor *)a)->name, ((const mp_stored_tensor *)b)->name);
}

static int by_shard(const void *a, const void *b)
{
    int order = strcmp(((const mp_json *)a)->text, ((const mp_json *)b)->text);
    return order ? order : strverscmp(((const mp_json *)a)->key, ((const mp_json *)b)->key);
}

/* Adds the tensors of one shard that the index lists, which come in order of name. */
static mp_status add_shard(listing *list, const char *path, const mp_json *listed, size_t count)
{
    size_t kept = list->count, next = kept;
    MP_TRY(add_file(list, path));
    if (list->count > kept)
        qsort(list->tensors + kept, list->count - kept, sizeof *list->tensors, by_name);
    for (size_t i = 0; i < count; i++) {
        while (next < list->count && strcmp(list->tensors[next].name, listed[i].key) != 0)
            next++;
        if (next == list->count)
            return mp_fail(list->err, MP_EINVAL, "%s lacks \"%.200s\", which the index puts there",
                           path, listed[i].key);
        list->tensors[kept++] = list->tensors[next++];
    }
    list->count = kept;
    return MP_OK;
}

static mp_status add_index(listing *list, const char *path)
{
    mp_json index, *entries;
    MP_TRY(mp_json_load_object(list->arena, path, &index, list->err));
    const mp_json *map = mp_json_find(&index, "weight_map");
    if (!map || map->kind != MP_JSON_OBJECT)
        return mp_fail(list->err, MP_EINVAL, "%s: an index needs a \"weight_map\" object", path);
    MP_ALLOC(list->arena, entries, map->count, list->err);
    for (size_t i = 0; i < map->count; i++)
        if ((entries[i] = map->items[i]).kind != MP_JSON_STRING)
            return mp_fail(list->err, MP_EINVAL, "%s: weight_map.%.200s: expected a file name",
                           path, entries[i].key);
    qsort(entries, map->count, sizeof *entries, by_shard);

    const char *slash = strrchr(path, '/');
    for (size_t first = 0, end = 0; first < map->count; first = end) {
        while (end < map->count && strcmp(entries[end].text, entries[first].text) == 0)
            end++;
        char shard[PATH_MAX];
        MP_TRY(join(list, path, slash ? (size_t)(slash - path) + (slash == path) : 0,
                    entries[first].text, shard));
        MP_TRY(add_shard(list, shard, entries + first, end - first));
    }
    return MP_OK;
}

static mp_status add_path(listing *list, const char *path);

static mp_status add_matches(listing *list, const char *directory, DIR *stream, const char *pattern)
{
    rewinddir(stream);
    for (const struct dirent *entry; (entry = readdir(stream));) {
        char path[PATH_MAX];
        if (fnmatch(pattern, entry->d_name, FNM_PERIOD) != 0)
            continue;
        MP_TRY(join(list, directory, strlen(directory), entry->d_name, path));
        MP_TRY(add_path(list, path));
    }
    return MP_OK;
}

static mp_status add_path(listing *list, const char *path)
{
    DIR *stream = opendir(path);
    if (!stream)
        return fnmatch("*.json", path, FNM_CASEFOLD) == 0 ? add_index(list, path)
                                                          : add_file(list, path);
    size_t before = list->count;
    mp_status status = add_matches(list, path, stream, "*.safetensors.index.json");
    if (status == MP_OK && list->count == before)
        status = add_matches(list, path, stream, "*.safetensors");
    closedir(stream);
    if (status == MP_OK && list->count == before)
        return mp_fail(list->err, MP_ENOTFOUND, "%s: no tensors in any .safetensors file", path);
    return status;
}

mp_status mp_safetensors_list(mp_arena *arena, const char *const *paths, size_t path_count,
                              mp_stored_tensor **out, size_t *count, mp_error *err)
{
    listing list = {.arena = arena, .err = err};
    for (size_t i = 0; i < path_count; i++)
        MP_TRY(add_path(&list, paths[i]));
    if (list.count)
        qsort(list.tensors, list.count, sizeof *list.tensors, by_name);
    *out = list.tensors;
    *count = list.count;
    return MP_OK;
}
