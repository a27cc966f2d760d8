/* A binary heap in an array of the caller's. It is inline so that the order and the size of an item
 * compile down to what a heap written for that one type would be. */
#ifndef MESHPLAN_CORE_HEAP_H
#define MESHPLAN_CORE_HEAP_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct mp_heap_order {
    size_t item_bytes;
    bool (*precedes)(const void *context, const void *a, const void *b);
    const void *context;
} mp_heap_order;

/* `items` has room for one more than `*count`. */
static inline void mp_heap_push(mp_heap_order order, void *items, int32_t *count, const void *item)
{
    char *heap = items;
    size_t bytes = order.item_bytes, at = (size_t)(*count)++;
    for (; at > 0 && order.precedes(order.context, item, heap + (at - 1) / 2 * bytes);
         at = (at - 1) / 2)
        memcpy(heap + at * bytes, heap + (at - 1) / 2 * bytes, bytes);
    memcpy(heap + at * bytes, item, bytes);
}

/* Takes the first item of a heap that is not empty. */
static inline void mp_heap_pop(mp_heap_order order, void *items, int32_t *count, void *first)
{
    char *heap = items;
    size_t bytes = order.item_bytes, left = (size_t)(--*count), at = 0;
    const char *last = heap + left * bytes;
    memcpy(first, heap, bytes);
    for (size_t child; (child = 2 * at + 1) < left; at = child) {
        child += child + 1 < left &&
                 order.precedes(order.context, heap + (child + 1) * bytes, heap + child * bytes);
        if (!order.precedes(order.context, heap + child * bytes, last))
            break;
        memcpy(heap + at * bytes, heap + child * bytes, bytes);
    }
    memmove(heap + at * bytes, last, bytes);
}

#endif
