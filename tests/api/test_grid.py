"""Every mode with every annotation of every kind of value: it works, or it is refused by name.

Each value holds one number `a`, and each function gives `a * a * x` after doubling, where it can, the `a` held.
"""

import numpy as np
import pytest

import adjoint as ad

A, X, TANGENTS = 3.0, 5.0, (1.0, 7.0)


class Holder:
    def __init__(self, a):
        self.a = a

    def __call__(self, x):
        self.a *= 2.0
        return self.a * self.a * x / 4.0


def make_closure(a):
    def closure(x):
        nonlocal a
        a *= 2.0
        return a * a * x / 4.0

    return closure


def of_scalar(a, x):
    return a * a * x


def of_items(items, x):
    items[0] *= 2.0
    return items[0] * items[0] * x / 4.0


def of_callable(function, x):
    return function(x)


# How to make the value, how to read its number, and the function that takes it.
KINDS = {
    "scalar": (float, float, of_scalar),
    "array": (lambda a: np.array([a]), lambda value: value[0], of_items),
    "list": (lambda a: [a], lambda value: value[0], of_items),
    "object": (Holder, lambda value: value.a, of_callable),
    "closure": (make_closure, lambda value: value.__closure__[0].cell_contents, of_callable),
    "function": (Holder, lambda value: value.a, None),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("annotation", ["Const", "Active", "Duplicated", "DuplicatedNoNeed", "BatchDuplicated"])
@pytest.mark.parametrize("mode", ["Forward", "Reverse", "ReverseWithPrimal"])
def test_grid(mode, annotation, kind, backend):
    make, read, function = KINDS[kind]
    forward, batch, mutable = mode == "Forward", annotation == "BatchDuplicated", kind != "scalar"
    starts = TANGENTS if batch else TANGENTS[1:] if "Duplicated" in annotation else ()
    value, shadows = make(A), tuple(map(make, starts))
    annotated = getattr(ad, annotation)(value, *((shadows,) if batch else shadows))

    def run():
        activity = ad.Active if not forward else ad.BatchDuplicated if batch else ad.Duplicated
        x = ad.Const(X) if forward else ad.Active(X)
        call = (function, activity, annotated, x) if function else (annotated, activity, x)
        return ad.autodiff(getattr(ad, mode), *call, backend=backend)

    if annotation == "Active" and (forward or mutable) or shadows and not forward and not mutable:
        with pytest.raises(ad.ActivityError, match="Active|Duplicated"):
            run()
        assert read(value) == A
        return
    result = run()
    assert read(value) == (2 * A if mutable else A)
    if forward:
        tangents = tuple(2 * A * X * start for start in starts) or (0.0,)
        assert result == (A * A * X, tangents if batch else tangents[0])
        assert not mutable or list(map(read, shadows)) == [2 * start for start in starts]
        return
    first = (2 * A * X if annotation == "Active" else None,) if function else ()
    assert result[0] == (*first, (A * A, A * A) if batch else A * A)
    assert result[1:] == ((A * A * X,) if mode == "ReverseWithPrimal" else ())
    assert list(map(read, shadows)) == [2 * start + 2 * A * X for start in starts]
