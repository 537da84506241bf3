/* Runs a whole integer graph in one call. A step reads and writes slots, which hold its constants, inputs and values. */
#ifndef OLLAYA_EXECUTOR_H
#define OLLAYA_EXECUTOR_H

#include "operators.h"

typedef struct {
    const ol_operator *operator;
    ol_attributes attributes;
    int32_t inputs[OL_MOST_INPUTS], outputs[OL_MOST_OUTPUTS]; /* slots; -1 for one that is left out */
} ol_step;

/* The buffer is for the values that steps write. It grows as they need, and stays for the next run. */
typedef struct { ol_tensor tensor; void *buffer; size_t capacity; } ol_slot;

/* One of `ol_operators`, or Gather, Add or Concat; else NULL. */
const ol_operator *ol_find_operator(const char *name);

/* Returns what went wrong, or NULL. No step may write a slot that it reads. */
const char *ol_execute(const ol_step *steps, size_t count, ol_slot *slots, size_t threads);

/* Frees the buffers if they hold over `most` bytes. */
void ol_trim(ol_slot *slots, size_t count, size_t most);

#endif
