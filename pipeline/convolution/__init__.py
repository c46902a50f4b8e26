"""Array algorithms without I/O: kernels, correlation, shape fitting and the reference functions.

Table columns are named by plain integer constants, not by an IntEnum: numba compiles them as
literals, and the JIT cache includes their values in its checksum.
"""
