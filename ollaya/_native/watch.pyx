# distutils: sources = csrc/watch.c
# distutils: depends = csrc/watch.h
"""Noticing that a mapped file has been written to, and surviving that it has been cut."""

import os

from libc.errno cimport errno
from posix.unistd cimport close


cdef extern from "watch.h":
    int ol_watch_begin(int file)
    bint ol_watch_changed(int slot)
    void ol_watch_end(int slot)


cdef class Watch:
    """While it lives, what has been cut from the file reads as zeros. Ask `changed` after using the file."""

    cdef int slot
    cdef int file

    def __cinit__(self, path):
        self.slot = self.file = -1
        self.file = os.open(path, os.O_RDONLY)
        self.slot = ol_watch_begin(self.file)
        if self.slot < 0:
            raise OSError(errno, os.strerror(errno))

    def changed(self):
        return ol_watch_changed(self.slot)

    def __dealloc__(self):
        if self.slot >= 0:
            ol_watch_end(self.slot)
        if self.file >= 0:
            close(self.file)
