/* Work shared between threads. Each lane starts on a range of units of its own, so that it walks through neighbouring
 * memory and can fetch ahead. Then it takes what is left of the others', so that a slow thread holds nobody up. */
#ifndef OLLAYA_LANES_H
#define OLLAYA_LANES_H

#include <stdatomic.h>

#include "kernels.h"

enum { OL_MOST_LANES = 256 };

typedef struct {
    size_t count;
    struct { _Alignas(2 * OL_LINE) atomic_size_t next; size_t end; } ranges[OL_MOST_LANES];
} ol_lanes;

static inline void ol_deal(ol_lanes *lanes, size_t threads, size_t units) {
    lanes->count = ol_min(ol_min(threads, OL_MOST_LANES), units);
    for (size_t i = 0; i < lanes->count; i++) {
        atomic_init(&lanes->ranges[i].next, units * i / lanes->count);
        lanes->ranges[i].end = units * (i + 1) / lanes->count;
    }
}

/* The next unit for `lane`, if any is left. `moved` starts at 0 and counts the ranges that it has found empty. */
static inline int ol_take(ol_lanes *lanes, size_t lane, size_t *moved, size_t *unit) {
    for (; *moved < lanes->count; ++*moved) {
        size_t i = (lane + *moved) % lanes->count, end = lanes->ranges[i].end;
        if (atomic_load_explicit(&lanes->ranges[i].next, memory_order_relaxed) >= end) continue;
        *unit = atomic_fetch_add_explicit(&lanes->ranges[i].next, 1, memory_order_relaxed);
        if (*unit < end) return 1;
    }
    return 0;
}

#endif
