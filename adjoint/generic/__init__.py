"""Generic code: a function's own source, run by CPython, with each step that computes sent through a kernel.

No value is wrapped. An active number has a *slot*, which a table finds by the number's identity, and an active array
has a second buffer with the slot of each element. Kernels append *edges* (target slot, source slot, partial
derivative) to a recording, and a derivative is one pass over those edges.
"""
