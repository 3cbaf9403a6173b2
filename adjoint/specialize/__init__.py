"""Infers types by partial evaluation: runs untyped IR on abstract values, and emits typed IR.

For a float `x`, the body `pair = (x, 2); return pair[0] * pair[1]` goes

    from  %1 = apply make_tuple, %0, 2            to  %1: f64 = map[name='multiply'] %0, 2.0
          %2 = apply getitem, %1, 0
          %3 = apply getitem, %1, 1
          %4 = apply mul, %2, %3

Calls are inlined. Constants fold, so the branches that they rule out are never read. Tuples, records, lists, dicts and
closures stay virtual, their parts in separate values, until something needs them to exist.

`program` is the way in. The modules beside it are the evaluator, which decides how each call is compiled. Below it,
each of `derivatives`, `python`, `heap`, `pools` and `core` imports only those after it, and calls back through
`core.context`.
"""
