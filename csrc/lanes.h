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

/* There are at most OL_MOST_LANES threads. */
static inline void ol_deal(ol_lanes *lanes, size_t threads, size_t units) {
    lanes->count = ol_min(threads, units);
    for (size_t i = 0; i < lanes->count; i++) {
        atomic_init(&lanes->ranges[i].next, units * i / lanes->count);
        lanes->ranges[i].end = units * (i + 1) / lanes->count;
    }
}

/* The next units for `lane`, from `unit` up to `stop`, if any are left. `moved` starts at 0 and counts the ranges that
 * it has found empty. PERF: an atomic step waits for every pending store, so it takes a share of what is left. */
static inline int ol_take(ol_lanes *lanes, size_t lane, size_t *moved, size_t *unit, size_t *stop) {
    for (; *moved < lanes->count; ++*moved) {
        size_t i = (lane + *moved) % lanes->count, end = lanes->ranges[i].end;
        size_t next = atomic_load_explicit(&lanes->ranges[i].next, memory_order_relaxed);
        if (next >= end) continue;
        size_t count = ol_ceil(end - next, 4);
        *unit = atomic_fetch_add_explicit(&lanes->ranges[i].next, count, memory_order_relaxed);
        *stop = ol_min(*unit + count, end);
        if (*unit < end) return 1;
    }
    return 0;
}

#endif
