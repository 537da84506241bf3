# distutils: sources = csrc/isa.c csrc/operators.c csrc/executor.c csrc/threads.c csrc/ort.c
# cython: boundscheck=True, show_performance_hints=False
"""Weight packing, the choice of instruction set, and the executor.

ONNX Runtime loads this same file as its library of operators.
"""

import os

import numpy as np

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy


cdef extern from "kernels.h" nogil:
    enum: OL_RELATIVE_PADDING

    ctypedef struct ol_format:
        size_t panel_bytes

    ctypedef struct ol_kernels:
        const char *name
        void (*pack)(uint8_t *, const float *, const float *, size_t, const ol_format *) noexcept nogil
        double (*spin)(int, size_t) noexcept nogil

    const ol_kernels *ol_supported(size_t index)
    const ol_kernels *ol_selected
    bint ol_is_format(int bits, int block)
    ol_format ol_format_of(int bits, size_t block, size_t depth)
    size_t ol_panels(size_t columns, int gated)


cdef extern from "executor.h" nogil:
    enum: OL_MOST_INPUTS, OL_MOST_OUTPUTS, OL_FLOAT

    ctypedef struct ol_tensor:
        void *data
        size_t rows, width, size
        char kind

    ctypedef struct ol_attributes:
        int64_t bits, block, columns, gated, activation, rms, heads, causal, window
        float epsilon, scale

    ctypedef struct ol_operator:
        pass

    ctypedef struct ol_step:
        const ol_operator *operator
        ol_attributes attributes
        int32_t inputs[OL_MOST_INPUTS]
        int32_t outputs[OL_MOST_OUTPUTS]

    ctypedef struct ol_slot:
        ol_tensor tensor

    const ol_operator *ol_find_operator(const char *name)
    const char *ol_execute(const ol_step *steps, size_t count, ol_slot *slots, size_t threads)
    void ol_trim(ol_slot *slots, size_t count, size_t most)


cdef enum:
    KEPT_BYTES = 64 << 20  # of a run's values, for the next. A long row's are freed

RELATIVE_PADDING = OL_RELATIVE_PADDING
cdef dict KINDS = {"f": b"F", "B": b"B", np.dtype(np.int64).char: b"I", "e": b"H", "E": b"R"}  # by NumPy's letter


def supported():
    names = []
    while ol_supported(len(names)):
        names.append(ol_supported(len(names)).name.decode())
    return names


def selected():
    return ol_selected.name.decode()


def select(name):
    global ol_selected
    if name not in supported():
        raise ValueError(f"OLLAYA_ISA is {name!r}, but this CPU and this build run only {', '.join(supported())}")
    ol_selected = ol_supported(supported().index(name))


def packed_size(int bits, int block, size_t columns, size_t depth, bint gated):
    if not ol_is_format(bits, block):
        raise ValueError(f"there is no format of {bits} bits in blocks of {block} words")
    return ol_panels(columns, gated) * ol_format_of(bits, block, depth).panel_bytes


def pack(int bits, int block, const float[:, ::1] weight not None, const float[:, ::1] times=None):
    cdef size_t columns = weight.shape[0], depth = weight.shape[1]
    if times is not None and (times.shape[0], times.shape[1]) != (columns, depth):
        raise ValueError("a gated pair of matrices must have one shape")
    packed = np.zeros(packed_size(bits, block, columns, depth, times is not None), np.uint8)
    cdef uint8_t[::1] panels = packed
    cdef ol_format format = ol_format_of(bits, block, depth)
    cdef const float *second = NULL
    if times is not None:
        second = &times[0, 0]
    with nogil:
        ol_selected.pack(&panels[0], &weight[0, 0], second, columns, &format)
    return packed


def spin(int bits, size_t rounds):
    cdef double operations
    with nogil:
        operations = ol_selected.spin(bits, rounds)
    return operations


cdef ol_tensor tensor_of(array) except *:
    """It points into the array, which the caller keeps."""
    cdef Py_buffer view
    cdef ol_tensor tensor
    tensor.kind = (<bytes> KINDS[array.dtype.char])[0]
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    tensor.data, tensor.size = view.buf, view.len // view.itemsize
    tensor.width = view.shape[view.ndim - 1] if view.ndim else 1
    tensor.rows = tensor.size // tensor.width if tensor.width else 0
    PyBuffer_Release(&view)
    return tensor


cdef class Slots:
    """The memory of one run at a time."""

    cdef ol_slot *slots
    cdef size_t count

    def __cinit__(self, size_t count):
        if not (slots := <ol_slot *> PyMem_Calloc(count, sizeof(ol_slot))):
            raise MemoryError
        self.slots, self.count = slots, count

    def __dealloc__(self):
        ol_trim(self.slots, self.count, 0)
        PyMem_Free(self.slots)


cdef class Executor:
    cdef ol_step *steps
    cdef size_t count, slots
    cdef dict constants, inputs, outputs
    cdef list idle

    def __cinit__(self, list steps not None, dict constants not None, dict inputs not None, dict outputs not None):
        cdef ol_step *step
        cdef ol_attributes defaults = ol_attributes(0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0)
        self.steps = <ol_step *> PyMem_Calloc(len(steps) + 1, sizeof(ol_step))
        if not self.steps:
            raise MemoryError
        self.constants, self.inputs, self.outputs, self.idle = constants, inputs, outputs, []
        used = [*constants, *inputs.values(), *outputs.values()]
        for name, attributes, reads, writes in steps:
            step, self.count = &self.steps[self.count], self.count + 1
            step.operator, step.attributes = ol_find_operator(name.encode()), <object> defaults | attributes
            if not step.operator or not set(writes).isdisjoint(reads):
                raise ValueError(f"there is no operator {name}, or it would write what it reads")
            step.inputs = reads + [-1] * (OL_MOST_INPUTS - len(reads))
            step.outputs = writes + [-1] * (OL_MOST_OUTPUTS - len(writes))
            used += reads + writes
        self.slots = max(used) + 1

    def __dealloc__(self):
        PyMem_Free(self.steps)

    def run(self, dict feeds not None, size_t threads):
        cdef Slots memory = self.idle.pop() if self.idle else self.new_slots()
        cdef const char *failure
        cdef size_t slot
        kept = []
        for name, slot in self.inputs.items():
            kept.append(np.ascontiguousarray(feeds[name]))
            memory.slots[slot].tensor = tensor_of(kept[-1])
        with nogil:
            failure = ol_execute(self.steps, self.count, memory.slots, threads)
        if failure:
            raise (MemoryError if <bytes> failure == b"out of memory" else ValueError)(failure.decode())
        results = {}
        for name, slot in self.outputs.items():
            results[name] = copy_of(memory.slots[slot].tensor)
        ol_trim(memory.slots, memory.count, KEPT_BYTES)
        self.idle.append(memory)
        return results

    cdef Slots new_slots(self):
        cdef Slots memory = Slots(self.slots)
        cdef size_t slot
        for slot, array in self.constants.items():
            memory.slots[slot].tensor = tensor_of(array)
        return memory


cdef copy_of(ol_tensor tensor):
    if tensor.kind != OL_FLOAT:
        raise ValueError("an output must be float32")
    result = np.empty((tensor.rows, tensor.width), np.float32)
    memcpy(tensor_of(result).data, tensor.data, tensor.size * sizeof(float))
    return result


select(os.environ.get("OLLAYA_ISA", "").strip().lower() or supported()[0])
