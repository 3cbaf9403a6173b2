"""Type inference, by partial evaluation: runs untyped IR on abstract values and emits typed IR.

Calls are inlined. Constants fold, so the branches that they kill are never looked at. Tuples, records, lists, dicts
and closures stay virtual, their parts in separate values, until something needs them to exist.
"""
