"""A decompiled function does what the original does. Each case is the text of a function `f` of one argument."""

import ast
import inspect
import types

import pytest

from adjoint.frontend.decompiler import NotDecompiled, decompile

CASES = {
    "arithmetic": "def f(x): y = -x; y **= 2; return (y + 1e999, x // 2, x % 2, +x, ~x, not x, x << 1, -0.0, 1j, ...)",
    "calls": "def f(x): return max(x, 1, key=abs), dict(*[[(1, x)]], a=1, **{'b': x}), 'a b'.split(' ', x), min(*[x])",
    "branches": "def f(x): return (x and 5) or (7 if x is None else 8), 0 < x < 3, x in {1}, x not in [3], x is not f",
    "loops": """def f(x):
        total = 0
        for i in range(6):
            if i == x: continue
            for j, (k, *rest) in enumerate([(1, 2, 3), (4,)]):
                if j > x: break
                total += k * i + len(rest)
            else:
                total -= 1
            if total > 40: return -total
        while x > 0: x -= 1; total *= 2
        return total""",
    "displays": "def f(x): return [x, *'ab'], {x, *[2]}, {'a': x, 'b': 2}, {x: 1, **{2: 3}}, (*[x], 1), [1, 2, 3], ()",
    "items": "def f(x): a = list(range(9)); a[1:3] = [x]; del a[::4]; a[0] += x; a[x:] += [1]; return a, a[::-1]",
    "unpacking": "def f(x): a, *b, c = range(x); a, c = c, a; d = e = b; del e; return a, b, c, d",
    "attributes": "def f(x): f.a = x; f.a += 1; y = f.a; del f.a; return y, hasattr(f, 'a')",
    "text": "def f(x): return f'{x}\"\\n{x!r:>{x + 3}}{x:.2f}{chr(228)!a}', '%s and %r' % (x, 'b')",
    "comprehensions": "def f(x): i = 9; return [i * j for i in range(x) for j in [2] if i], {k: x for k in 'ab'}, i",
    "generators": """def f(x):
        def g():
            y = yield x
            yield y * 2
        h = g(); return next(h), h.send(4), sum(x for _ in 'ab')""",
    "closures": """def f(x):
        def add(a, /, b=2, *c, d=3, **e):
            'Adds.'
            nonlocal x
            x += a + b + d + len(c) + len(e)
        add(1); add(1, 1, 1, d=0, z=0)
        return x, add.__name__, add.__doc__, (lambda k=x: k + x)()""",
    "globals": "def f(x):\n global g\n g = x\n import os.path\n from math import pi\n return g * pi, os.sep",
    "handlers": """def f(x):
        import sys
        seen = []
        for k in range(5):
            try:
                try:
                    seen.append([6 // (x - k), {0: 1, 1: 2, 3: 4}[k]])
                    if k == 1: continue
                except (ZeroDivisionError, OSError) as error:
                    seen.append(sys.exc_info()[1] is error)
                    if x == 1: raise
                    if x == 2: raise ValueError(k)
                    if x == 3: return seen
                else:
                    seen.append(sys.exc_info()[0])
                finally:
                    seen.append(k)
            except Exception as error:
                seen.append((error, error.__context__))
                if k == 4 and x: raise
        return seen""",
    "errors": "def f(x):\n assert x, 'zero'\n if x == 1: raise KeyError(x) from None\n if x == 2: y = 1\n return y",
}


def defined(text):
    exec(text, namespace := {})
    return namespace["f"]


def rebuilt(code, namespace):
    module = compile(ast.Module([decompile(code)], []), "<decompiled>", "exec")
    return types.FunctionType(next(filter(inspect.iscode, module.co_consts)), namespace)


def outcome(function, x):
    try:
        return repr(function(x))
    except Exception as error:
        return type(error), error.args


@pytest.mark.parametrize("name", CASES)
def test_same_outcome(name):
    f = defined(CASES[name])
    again = rebuilt(f.__code__, f.__globals__)
    assert [outcome(again, x) for x in range(4)] == [outcome(f, x) for x in range(4)]


def test_code_of_exec():
    names = {"a": 2}
    rebuilt(compile("b = a * c + abs(-1); del a", "<text>", "exec"), {"c": 5, "a": 0})(names)
    assert names == {"b": 11}


@pytest.mark.parametrize("body", ["try: x()\n except* OSError: pass", "with x: pass", "class A: pass", "yield from x"])
def test_what_is_not_covered(body):
    with pytest.raises(NotDecompiled):
        decompile(defined(f"def f(x):\n {body}").__code__)
