"""Numba kernels: the compiled inner loops, with their memory layouts.

`tests/kernels` holds each kernel to a few lines of NumPy that state what it computes.
Numba's disk cache does not detect edits in other files, so a kernel calls only kernels of its own
file, and this package imports nothing from the rest of the library. A module constant that a
kernel reads is compiled into it; anything that a user may vary is an argument.
"""
