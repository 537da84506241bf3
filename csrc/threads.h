/* The process's helper threads. A caller takes some for one run of a graph, during which they spin between operators.
 * At other times they sleep. */
#ifndef OLLAYA_THREADS_H
#define OLLAYA_THREADS_H

#include "operators.h"

typedef struct ol_helper ol_helper;

/* Fills `helpers` with up to `wanted`, and returns how many. It starts threads if too few are idle. */
size_t ol_take_helpers(ol_helper **helpers, size_t wanted);
void ol_release_helpers(ol_helper **helpers, size_t count);

/* Lane 0 runs here, and lane i + 1 on helper i, unless lane 0 ends before that helper is awake. */
void ol_run_lanes(ol_helper **helpers, size_t count, ol_lane *run, void *argument);

#endif
