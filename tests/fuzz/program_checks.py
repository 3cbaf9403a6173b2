"""Compares each kind of derivative of a random program with CPython and the complex step."""

import importlib.util
import itertools
from unittest import mock

import numpy as np
from fuzz.random_programs import ACTIVE, arguments

import adjoint as ad
from adjoint.backends.llvm import modules
from adjoint.driver import pipeline
from adjoint.specialize import sharing
from adjoint.specialize.core import unrolling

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


def direction(program, seed=1):
    rng = np.random.default_rng(seed)
    return tuple(rng.normal(size=np.shape(arg) or None) for arg in arguments(program)[: len(ACTIVE)])


def complex_step(program, vector, offset=0.0):
    """The slope along a flat vector, at the arguments plus `offset`."""
    args, step, at = arguments(program, complex), offset + 1e-40j * vector, 0
    for k in ACTIVE:
        shape, size = np.shape(args[k]), np.size(args[k])
        args[k] += step[at : at + size].reshape(shape)
        at += size
    return np.imag(program(*args)) * 1e40


def left_by(program):
    """The structure of the program's global objects, and the numbers in them."""
    return program.snapshot() if hasattr(program, "snapshot") else (None, [])


class Oracle:
    """Slopes along two random probes, which a wrong gradient matches with probability zero, and how they change."""

    def __init__(self, program):
        self.after = arguments(program)
        self.probes = np.array([flat(direction(program, seed)) for seed in (1, 2)])
        with np.errstate(all="ignore"):
            self.value, step = program(*self.after), 1e-6 * self.probes[0]
            self.left = left_by(program)
            self.slopes, ahead, behind = (
                np.array([complex_step(program, probe, offset) for probe in self.probes]) for offset in (0, step, -step)
            )
            self.curvatures = (ahead - behind) / 2e-6
            kink = np.abs(ahead + behind - 2 * self.slopes).max()
            largest = np.abs(flat([self.value, self.slopes, *self.after])).max()
        # Rounding decides the derivatives of a program that is chaotic, or sits on a kink.
        self.is_tame = bool(largest < 1e4 and kink < 1e-6)

    def check_writes(self, program, args):
        assert_close(flat(args), flat(self.after))
        structure, numbers = left_by(program)
        assert structure == self.left[0]
        assert_close([0, *numbers], [0, *self.left[1]])

    def check_gradient(self, gradient, seed=1.0, tolerance=1e-8):
        assert_close(self.probes @ flat(gradient), seed * self.slopes, tolerance)

    def check_curvature(self, product):
        assert_close(self.probes @ flat(product), self.curvatures, 1e-4)


def assert_close(found, wanted, tolerance=1e-8):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * (1 + np.abs(wanted).max()))


def check_reverse(program, oracle, backend):
    args = arguments(program)
    value, gradient = ad.value_and_grad(program, ACTIVE, backend=backend)(*args)
    assert_close(value, oracle.value)
    oracle.check_writes(program, args)
    oracle.check_gradient(gradient)


def check_cached(program, oracle, backend):
    with mock.patch.object(pipeline.settings, "restore", False):
        check_reverse(program, oracle, backend)


def check_unoptimized(program, oracle, backend):
    with mock.patch.object(pipeline.settings, "optimize", False):
        check_reverse(program, oracle, backend)


def check_rolled(program, oracle, backend):
    with mock.patch.object(unrolling, "BUDGET", 0):
        check_reverse(program, oracle, backend)


def check_shared(program, oracle, backend):
    with mock.patch.object(sharing, "MOST_REPEATED", 0), mock.patch.object(modules, "LIGHT", 0):
        check_reverse(program, oracle, backend)


def check_one_input(program, oracle, backend):
    gradient = ad.grad(program, 1, backend=backend)(*arguments(program))
    probe, n = np.zeros_like(oracle.probes[0]), len(gradient)
    probe[n : 2 * n] = oracle.probes[0, :n]
    assert_close(gradient @ probe[n : 2 * n], complex_step(program, probe))


def check_shadows(program, oracle, backend):
    args = arguments(program)
    x, y, m, p, one = args[: len(ACTIVE)]
    dx, dy, dm, d_one = map(np.zeros_like, (x, y, m, one))
    annotated = ad.Duplicated(x, dx), ad.Duplicated(y, dy), ad.Duplicated(m, dm), ad.Active(p)
    (cotangents,) = ad.autodiff(
        ad.Reverse, program, ad.Active, *annotated, ad.Duplicated(one, d_one), *args[len(ACTIVE) :], backend=backend
    )
    oracle.check_writes(program, args)
    oracle.check_gradient([dx, dy, dm, cotangents[3], d_one])


def check_single_precision(program, oracle, backend):
    wanted, args = program(*arguments(program, np.float32)), arguments(program, np.float32)
    value, gradient = ad.value_and_grad(program, ACTIVE, backend=backend)(*args)
    assert gradient[0].dtype == np.float32
    assert_close(value, wanted, 1e-2)
    oracle.check_gradient(gradient, tolerance=1e-2)


def with_constants(program):
    """The program as a function of its active arguments, and all of its arguments."""
    args = arguments(program)
    scratch, fixed, picks, n = args[len(ACTIVE) :]
    return lambda x, y, m, p, one: program(x, y, m, p, one, scratch, fixed, picks, n), args


def check_pullback(program, oracle, backend):
    function, args = with_constants(program)
    value, pullback = ad.vjp(function, *args[: len(ACTIVE)], backend=backend)
    assert_close(value, oracle.value)
    oracle.check_writes(program, args)
    for seed in (1.0, -2.0):
        for arg in args:
            if isinstance(arg, np.ndarray):
                arg[...] = 1
        oracle.check_gradient(pullback(seed), seed)


def check_forward(program, oracle, backend):
    function, args = with_constants(program)
    value, tangent = ad.jvp(function, tuple(args[: len(ACTIVE)]), direction(program), backend=backend)
    assert_close(value, oracle.value)
    oracle.check_writes(program, args)
    assert_close(tangent, oracle.slopes[0])


def check_forward_batch(program, oracle, backend):
    function, args = with_constants(program)
    batches = map(ad.BatchDuplicated, args, zip(direction(program, 1), direction(program, 2)))
    _, tangents = ad.autodiff(ad.Forward, function, ad.BatchDuplicated, *batches, backend=backend)
    oracle.check_writes(program, args)
    assert_close(tangents, oracle.slopes)


def check_forward_over_reverse(program, oracle, backend):
    function, args = with_constants(program)
    gradient = ad.grad(function, ACTIVE)
    _, tangent = ad.jvp(gradient, tuple(args[: len(ACTIVE)]), direction(program), backend=backend)
    oracle.check_curvature(tangent)


def check_reverse_over_reverse(program, oracle, backend):
    function, args = with_constants(program)
    _, pullback = ad.vjp(ad.grad(function, ACTIVE), *args[: len(ACTIVE)], backend=backend)
    for _ in range(2):
        oracle.check_curvature(pullback(direction(program)))


def check_reverse_over_forward(program, oracle, backend):
    function, args = with_constants(program)
    tangents = direction(program)

    def slope(x, y, m, p, one):
        return ad.jvp(function, (x, y, m, p, one), tangents)[1]

    oracle.check_curvature(ad.grad(slope, ACTIVE, backend=backend)(*args[: len(ACTIVE)]))


def check_reverse_over_pullback(program, oracle, backend):
    function, args = with_constants(program)

    def gradient(*point):
        return ad.vjp(function, *point)[1](1.0)

    # A pullback inside differentiated code is a dynamic operation.
    _, pullback = ad.vjp(gradient, *args[: len(ACTIVE)], backend=backend.replace("native", "auto"))
    for _ in range(2):
        oracle.check_curvature(pullback(direction(program)))


CHECKS = {name.removeprefix("check_"): check for name, check in list(globals().items()) if name.startswith("check_")}
