import collections
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adjoint as ad
from adjoint.interop import to_torch

torch = pytest.importorskip("torch")
Pair = collections.namedtuple("Pair", "scale shift")


def products(x, k):
    for i in range(1, len(x)):
        x[i] *= k * x[i - 1]
    return x


def leaf(values, dtype=torch.float64):
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def test_gradcheck_in_both_modes_and_to_second_order(backend):
    f, args = to_torch(products, backend=backend), (leaf([1.0, 2.0, 3.0]), leaf(0.5))
    assert torch.autograd.gradcheck(f, args, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(f, args)
    assert args[0].tolist() == [1.0, 2.0, 3.0]


def test_complex_numbers():
    f = to_torch(lambda z: z * z + np.conj(z), backend="python")
    assert torch.autograd.gradcheck(f, (leaf([1 + 2j, 0.5 - 1j], torch.complex128),))


def test_structures_constants_and_integer_results():
    def f(parameters, index, *, power, mode):
        y = parameters["pair"].scale * parameters["x"][index] ** power + parameters["pair"].shift
        return {"total": np.sum(y), "best": np.argmax(y), "mode": mode}

    x, scale = leaf([1.0, 2.0, 3.0], torch.float32), leaf(2.0)
    result = to_torch(f)({"x": x, "pair": Pair(scale, 1.0)}, torch.tensor([0, 2]), power=2, mode="fit")
    result["total"].backward()
    assert (result["total"].item(), result["best"].item(), result["mode"]) == (22.0, 1, "fit")
    assert (x.grad.tolist(), x.grad.dtype, scale.grad.item()) == ([4.0, 0.0, 12.0], torch.float32, 10.0)


def test_torch_func():
    f, xs = to_torch(lambda x: np.sum(x**3), backend="python"), torch.arange(6.0).reshape(2, 3)
    assert_allclose(torch.func.vmap(torch.func.grad(f))(xs), 3 * xs**2)
    assert_allclose(torch.func.hessian(f)(xs[1]), torch.diag(6 * xs[1]))


def test_a_random_function_runs_once_or_is_refused():
    rng, x = np.random.default_rng(0), leaf(1.0)
    f = to_torch(lambda x: x * rng.normal(), backend="python")
    y = f(x)
    assert torch.autograd.grad(y, x)[0].item() == y.item()
    with pytest.raises(ad.UnsupportedError, match="second run"):
        torch.autograd.grad(f(x), x, create_graph=True)


def test_a_tensor_inside_an_object_is_refused():
    with pytest.raises(TypeError, match="SimpleNamespace"):
        to_torch(lambda p: p.x)(types.SimpleNamespace(x=leaf(1.0)))
