/* Surviving a file that is cut while it is mapped.
 *
 * Reading a mapped page past a file's end raises SIGBUS. While a watched file has changed, such a page reads as zeros
 * instead, and it is for the reader to ask ol_watch_changed and throw its result away.
 */
#ifndef OL_WATCH_H
#define OL_WATCH_H

#include <stdbool.h>

/* Watch an open file, and return a slot; or -1, with errno set. Calls to this and to ol_watch_end must not overlap. */
int ol_watch_begin(int file);

/* Whether the file's size or time differs from when the watch began. Deleting or replacing it changes neither. */
bool ol_watch_changed(int slot);

void ol_watch_end(int slot);

#endif
