# distutils: sources = csrc/sha256.c
# distutils: depends = csrc/sha256.h
"""Streaming SHA-256, on the fastest instructions that this CPU has."""

from libc.stdint cimport uint8_t


cdef extern from "sha256.h" nogil:
    ctypedef struct ol_sha256_kernel:
        const char *name
    ctypedef struct ol_sha256:
        pass
    const ol_sha256_kernel *ol_sha256_kernel_at(size_t index)
    void ol_sha256_init(ol_sha256 *hash, const ol_sha256_kernel *kernel)
    void ol_sha256_update(ol_sha256 *hash, const uint8_t *data, size_t size)
    void ol_sha256_digest(const ol_sha256 *hash, uint8_t *out)


cdef tuple kernel_names():
    names = []
    while ol_sha256_kernel_at(len(names)):
        names.append(ol_sha256_kernel_at(len(names)).name.decode("ascii"))
    return tuple(names)


KERNELS = kernel_names()  # fastest first
cdef const ol_sha256_kernel *fastest = ol_sha256_kernel_at(0)  # asked once: CPUID is slow in a virtual machine
cdef Py_ssize_t WORTH_RELEASING = 4096  # bytes; fewer are hashed sooner than the GIL could come back


cdef class Sha256:
    """One running hash, for one thread at a time. `kernel` is one of KERNELS."""

    cdef ol_sha256 hash

    def __cinit__(self, kernel=None):
        ol_sha256_init(&self.hash, fastest if kernel is None else ol_sha256_kernel_at(KERNELS.index(kernel)))

    def update(self, const uint8_t[::1] data not None):
        cdef Py_ssize_t size = data.shape[0]
        if size == 0:
            return
        cdef const uint8_t *start = &data[0]
        if size < WORTH_RELEASING:
            ol_sha256_update(&self.hash, start, size)
        else:
            with nogil:
                ol_sha256_update(&self.hash, start, size)

    def hexdigest(self):
        cdef uint8_t out[32]
        ol_sha256_digest(&self.hash, out)
        return (<bytes>out[:32]).hex()
