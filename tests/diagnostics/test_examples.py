from __future__ import annotations

import dataclasses
import gc
import weakref

import numpy as np

import adjoint as ad
from adjoint.diagnostics.examples import examples


@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    gain: float = 1


def kinds(values):
    return [(x.dtype.name, x.ndim) if isinstance(x, np.ndarray) else type(x) for x in values]


def test_annotations_defaults_and_written_types():
    def f(a, b: int, c: np.typing.NDArray[np.float32], d: "c128[:, :]", e="mean"):  # noqa: F821, UP037
        pass

    assert kinds(examples(f, None)) == [float, int, ("float32", 1), ("complex128", 2), str]
    found = examples(f, "f32, bool, int[:, 3, ::1], f64[]")
    assert kinds(found) == [np.float32, bool, ("int64", 3), ("float64", 0)]


def test_annotated_structures():
    def f(layers: list[Layer], pair: tuple[int, float]):
        pass

    layers, pair = examples(f, None)
    assert kinds([*vars(layers[0]).values(), *pair]) == [("float64", 1), float, int, float]


def test_a_derivative_remembers_types_but_not_arguments():
    derivative, x = ad.grad(lambda p: np.sum(p["x"] ** 2), backend="python"), np.ones(3)
    derivative({"x": x})
    alive = weakref.ref(x)
    del x
    assert "function_reverse" in derivative._repr_html_()
    gc.collect()
    assert alive() is None
