"""Reverse mode: the primal gains shadows and a tape, and a sweep runs it backwards.

`augment` adds the shadows. `sweep` then writes a draft, as if every value of the primal were still at hand, and `tape`
makes that true.
"""
