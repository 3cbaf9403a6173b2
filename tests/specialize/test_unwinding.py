"""An error of adjoint's own runs `finally` clauses and `__exit__` methods, and the program cannot swallow it."""

import contextlib
import signal
import threading

import numpy as np
import pytest

import adjoint as ad

LOCK = threading.Lock()


class Logged:
    def __init__(self, log, name, swallows=False):
        self.log, self.name, self.swallows = log, name, swallows

    def __enter__(self):
        self.log.append("enter " + self.name)

    def __exit__(self, cls, error, traceback):
        self.log.append(("exit " if cls is None else "abort ") + self.name)
        return self.swallows


def through_text(x):
    return float.fromhex(x.hex())


def interrupted(x):
    return x * len(str(signal.default_int_handler(signal.SIGINT, None)))


def nested(x, fail, log):
    with Logged(log, "outer"):
        try:
            with Logged(log, "inner"):
                x = fail(x)
                log.append("not reached")
        finally:
            log.append("finally")
    return x


def excepts(x, fail, log):
    try:
        try:
            return fail(x)
        except Exception:
            log.append("not reached")
        finally:
            log.append("finally")
    except:  # noqa: E722
        log.append("not reached")
    return x


def swallowing_managers(x, fail, log):
    with contextlib.suppress(BaseException), Logged(log, "a", swallows=True):
        x = fail(x)
    return x


def jumps_in_finally(x, fail, log):
    try:
        for _ in range(3):
            try:
                x = fail(x)
            finally:
                log.append("inner")
                continue  # noqa: B012
    finally:
        log.append("outer")
        return x  # noqa: B012


def raises_in_finally(x, fail, log):
    try:
        try:
            x = fail(x)
        finally:
            log.append("finally")
            raise KeyError("other")
    except KeyError:
        log.append("not reached")
    return x


@contextlib.contextmanager
def forgiving(log):
    try:
        yield
    except Exception:
        log.append("rolled back")
    finally:
        log.append("closed")


def generator_manager(x, fail, log):
    with forgiving(log):
        x = fail(x)
    return x


def items(x, fail, log):
    try:
        yield x
        yield fail(x)
    finally:
        log.append("closed")


def in_generator(x, fail, log):
    return sum(items(x, fail, log))


def in_consumer(x, fail, log):
    for item in items(x, abs, log):
        x = fail(item)
    return x


def in_inner_derivative(x, fail, log):
    with Logged(log, "a"):
        return ad.grad(lambda y: y * fail(y))(x)


PROGRAMS = {
    nested: ["enter outer", "enter inner", "abort inner", "finally", "abort outer"],
    excepts: ["finally"],
    swallowing_managers: ["enter a", "abort a"],
    jumps_in_finally: ["inner", "outer"],
    raises_in_finally: ["finally"],
    generator_manager: ["rolled back", "closed"],
    in_generator: ["closed"],
    in_consumer: ["closed"],
    in_inner_derivative: ["enter a", "abort a"],
}


def forward(function, backend):
    return lambda x: ad.jvp(function, (x,), (1.0,), backend=backend)


def reverse(function, backend):
    return ad.grad(function, backend=backend)


@pytest.mark.parametrize(
    ("program", "mode"), [*((program, reverse) for program in PROGRAMS), (nested, forward), (in_generator, forward)]
)
def test_refusal_at_run_time(program, mode):
    log = []
    with pytest.raises(ad.UnsupportedError):
        mode(lambda x: program(x, through_text, log), "python")(1.5)
    assert log == PROGRAMS[program]


@pytest.mark.parametrize(("program", "mode"), [(nested, reverse), (jumps_in_finally, forward)])
def test_refusal_by_a_transform(program, mode):
    jv, log = pytest.importorskip("scipy.special").jv, []
    with pytest.raises(ad.UnsupportedError, match="jv has no derivative"):
        mode(lambda x: program(x, lambda y: jv(y, 2.0), log), "native")(1.5)
    assert log == PROGRAMS[program]


def test_refusal_at_compile_time():
    def refused(x, log):
        try:
            with Logged(log, "a"), np.errstate(all="raise"):
                pass
        except Exception:
            return x
        finally:
            log.append("finally")

    log = []
    with pytest.raises(ad.UnsupportedError, match="floating-point errors") as caught:
        ad.grad(refused, backend="native")(1.5, log)
    assert log == ["enter a", "abort a", "finally"]
    assert "np.errstate(all" in str(caught.value)


def test_position_is_that_of_the_refusal():
    def guarded(x):
        with LOCK:
            return float.fromhex(x.hex())

    with pytest.raises(ad.UnsupportedError) as caught:
        ad.grad(guarded)(1.5)
    assert "x.hex()" in str(caught.value) and "with LOCK" not in str(caught.value)
    assert not LOCK.locked()


@pytest.mark.parametrize("program", [nested, excepts])
def test_interrupt_in_a_call(program):
    log = []
    with pytest.raises(KeyboardInterrupt):
        ad.grad(lambda x: program(x, interrupted, log))(1.5)
    assert log == PROGRAMS[program]


def test_full_tape(backend, monkeypatch):
    def long(x, manager, count):
        with manager:
            for _ in range(count):
                x = np.sin(x)
        return x

    monkeypatch.setenv("ADJOINT_TAPE_LIMIT", "1e5")
    log = []
    with pytest.raises(MemoryError):
        ad.grad(long, backend=backend)(1.5, Logged(log, "a", swallows=True), 3_000_000)
    assert log == ["enter a", "abort a"]


def test_non_finite_tangent():
    def root(x):
        with LOCK:
            return np.sqrt(x)

    with ad.debug_nans(), pytest.raises(ad.NonFiniteError):
        ad.jvp(root, (0.0,), (1.0,))
    assert not LOCK.locked()


def test_cleanup_is_not_repeated_for_a_zero_times_infinity(backend):
    """Without the `finally` clause, machine code meets a NaN here and runs again."""

    def masked(x, log):
        try:
            return np.sum(0.0 * np.sqrt(x) + x)
        finally:
            log.append("finally")

    log = []
    np.testing.assert_allclose(ad.grad(masked, backend=backend)(np.array([0.0, 1.0]), log), [1.0, 1.0])
    assert log == ["finally"]


def test_own_exceptions_are_still_caught(backend):
    def careful(x, log):
        with Logged(log, "a", swallows=True):
            x = x * x
            raise KeyboardInterrupt
        return x

    log = []
    assert ad.grad(careful, backend=backend)(1.5, log) == 3.0
    assert log == ["enter a", "abort a"]


@ad.custom_vjp(lambda x: (2 * x, None), lambda saved, seed: (3 * seed,))
def reverse_only(x):
    return 2 * x


def capturing(x):
    @ad.custom_vjp(lambda y: (x * y, None), lambda saved, seed: (seed,))
    def scaled(y):
        return x * y

    return scaled(x)


@pytest.mark.parametrize(("fail", "mode"), [(reverse_only, forward), (capturing, reverse)])
def test_refusal_of_a_custom_rule(fail, mode, backend):
    log = []
    with pytest.raises(ad.UnsupportedError, match="rule"):
        mode(lambda x: nested(x, fail, log), backend)(1.5)
    assert log == PROGRAMS[nested]


def test_a_custom_rule_applies_inside_a_try(backend):
    log = []
    assert reverse(lambda x: x * nested(x, reverse_only, log), backend)(1.5) == 2 * 1.5 + 3 * 1.5
    assert log == ["enter outer", "enter inner", "not reached", "exit inner", "finally", "exit outer"]


def long_loop(x):
    for _ in range(300_000):
        x = np.sin(x)
    return x


@pytest.mark.parametrize("program", [nested, excepts, swallowing_managers, jumps_in_finally, generator_manager])
@pytest.mark.parametrize("backend", ["auto", "generic"])
def test_a_full_tape_unwinds(program, backend, monkeypatch):
    monkeypatch.setenv("ADJOINT_TAPE_LIMIT", "1e5")
    log = []
    with pytest.raises(MemoryError):
        ad.grad(lambda x: program(x, long_loop, log), backend=backend)(1.5)
    assert log == PROGRAMS[program]


def test_cleanup_runs_under_debug_nans():
    def restoring(x, log):
        try:
            return np.sqrt(x)
        finally:
            log.append("finally")

    log = []
    assert ad.jvp(restoring, (4.0, log), (1.0, None)) == (2.0, 0.25)
    with ad.debug_nans(), pytest.raises(ad.NonFiniteError):
        ad.jvp(restoring, (0.0, log), (1.0, None))
    assert log == ["finally"] * 2
