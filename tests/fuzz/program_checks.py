"""Compares each kind of derivative of a random program with CPython and the complex step."""

import importlib.util
import itertools
from unittest import mock

import numpy as np
from fuzz.random_programs import ACTIVE, arguments

import adjoint as ad
from adjoint import pipeline

_serials = itertools.count()


def load(source, folder):
    """A function with a code object of its own, of which no compiled form is cached."""
    name = f"program_{next(_serials)}"
    path = folder / f"{name}.py"
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.program


def flat(values):
    return np.concatenate([np.ravel(value) for value in values])


def direction():
    rng = np.random.default_rng(1)
    return [rng.normal(size=np.shape(arg) or None) for arg in arguments(False)[: len(ACTIVE)]]


def moved(program, step):
    """The arguments, with a flat vector added to the active ones."""
    args, at = arguments(program.strided, step.dtype), 0
    for k in ACTIVE:
        shape, size = np.shape(args[k]), np.size(args[k])
        args[k] += step[at : at + size].reshape(shape)
        at += size
    return args


def complex_step(program, offset=0.0):
    units = np.eye(len(flat(direction())))
    return np.array([np.imag(program(*moved(program, offset + 1e-40j * unit))) * 1e40 for unit in units])


class Oracle:
    def __init__(self, program):
        self.after = arguments(program.strided)
        with np.errstate(all="ignore"):
            self.value, self.gradient = program(*self.after), complex_step(program)
            step = 1e-6 * flat(direction())
            ahead, behind = complex_step(program, step), complex_step(program, -step)
            self.curvature = (ahead - behind) / 2e-6
            kink = np.abs(ahead + behind - 2 * self.gradient).max()
            largest = np.abs(flat([self.value, self.gradient, *self.after])).max()
        # Rounding decides the derivatives of a program that is chaotic, or sits on a kink.
        self.is_tame = bool(largest < 1e4 and kink < 1e-6)


def assert_close(found, wanted, tolerance=1e-8):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * (1 + np.abs(wanted).max()))


def check_reverse(program, oracle, backend):
    args = arguments(program.strided)
    value, gradient = ad.value_and_grad(program, ACTIVE, backend=backend)(*args)
    assert_close(value, oracle.value)
    assert_close(flat(args), flat(oracle.after))
    assert_close(flat(gradient), oracle.gradient)


def check_cached(program, oracle, backend):
    with mock.patch.object(pipeline.settings, "restore", False):
        check_reverse(program, oracle, backend)


def check_unoptimized(program, oracle, backend):
    with mock.patch.object(pipeline.settings, "optimize", False):
        check_reverse(program, oracle, backend)


def check_one_input(program, oracle, backend):
    gradient = ad.grad(program, 1, backend=backend)(*arguments(program.strided))
    assert_close(gradient, oracle.gradient[len(gradient) : 2 * len(gradient)])


def check_shadows(program, oracle, backend):
    args = arguments(program.strided)
    x, y, m, p, one = args[: len(ACTIVE)]
    dx, dy, dm, d_one = map(np.zeros_like, (x, y, m, one))
    annotated = ad.Duplicated(x, dx), ad.Duplicated(y, dy), ad.Duplicated(m, dm), ad.Active(p)
    (cotangents,) = ad.autodiff(
        ad.Reverse, program, ad.Active, *annotated, ad.Duplicated(one, d_one), *args[len(ACTIVE) :], backend=backend
    )
    assert_close(flat(args), flat(oracle.after))
    assert_close(flat([dx, dy, dm, cotangents[3], d_one]), oracle.gradient)


def check_single_precision(program, oracle, backend):
    wanted, args = program(*arguments(program.strided, np.float32)), arguments(program.strided, np.float32)
    value, gradient = ad.value_and_grad(program, ACTIVE, backend=backend)(*args)
    assert gradient[0].dtype == np.float32
    assert_close(value, wanted, 1e-2)
    assert_close(flat(gradient), oracle.gradient, 1e-2)


def with_constants(program):
    """The program as a function of its active arguments, and all of its arguments."""
    args = arguments(program.strided)
    scratch, fixed, picks, n = args[len(ACTIVE) :]
    return lambda x, y, m, p, one: program(x, y, m, p, one, scratch, fixed, picks, n), args


def check_pullback(program, oracle, backend):
    function, args = with_constants(program)
    value, pullback = ad.vjp(function, *args[: len(ACTIVE)], backend=backend)
    assert_close(value, oracle.value)
    assert_close(flat(args), flat(oracle.after))
    for seed in (1.0, -2.0):
        for arg in args:
            if isinstance(arg, np.ndarray):
                arg[...] = 1
        assert_close(flat(pullback(seed)), seed * oracle.gradient)


def check_forward(program, oracle, backend):
    function, args = with_constants(program)
    value, tangent = ad.jvp(function, tuple(args[: len(ACTIVE)]), tuple(direction()), backend=backend)
    assert_close(value, oracle.value)
    assert_close(flat(args), flat(oracle.after))
    assert_close(tangent, oracle.gradient @ flat(direction()))


def check_forward_over_reverse(program, oracle, backend):
    function, args = with_constants(program)
    gradient = ad.grad(function, ACTIVE)
    _, tangent = ad.jvp(gradient, tuple(args[: len(ACTIVE)]), tuple(direction()), backend=backend)
    assert_close(flat(tangent), oracle.curvature, 1e-4)


def check_reverse_over_reverse(program, oracle, backend):
    function, args = with_constants(program)
    _, pullback = ad.vjp(ad.grad(function, ACTIVE), *args[: len(ACTIVE)], backend=backend)
    for _ in range(2):
        assert_close(flat(pullback(tuple(direction()))), oracle.curvature, 1e-4)


def check_reverse_over_forward(program, oracle, backend):
    function, args = with_constants(program)
    tangents = tuple(direction())

    def slope(x, y, m, p, one):
        return ad.jvp(function, (x, y, m, p, one), tangents)[1]

    assert_close(flat(ad.grad(slope, ACTIVE, backend=backend)(*args[: len(ACTIVE)])), oracle.curvature, 1e-4)


CHECKS = {name.removeprefix("check_"): check for name, check in list(globals().items()) if name.startswith("check_")}
