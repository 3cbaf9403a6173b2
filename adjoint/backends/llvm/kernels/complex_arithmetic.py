# mypy: disable-error-code="empty-body"
"""The arithmetic in which `partials.py` writes complex partial derivatives. See `tables.py` for how it is written.

A complex number is the address of two doubles. Each function gives `into`, where it has put its result. None of them
looks after infinities: the kernels leave a partial derivative that is not finite to Python.
"""

from adjoint.backends.llvm.kernels.c_api import local, real


def atan2(y: float, x: float) -> float: ...


# `partials.py` declares these.
def cos(x: float) -> float: ...
def cosh(x: float) -> float: ...
def exp(x: float) -> float: ...
def hypot(x: float, y: float) -> float: ...
def log(x: float) -> float: ...
def sin(x: float) -> float: ...
def sinh(x: float) -> float: ...


def z_number(x: float, y: float, into: int) -> int:
    real[into], real[into + 8] = x, y
    return into


def z_negative(a: int, into: int) -> int:
    return z_number(-real[a], -real[a + 8], into)


def z_add(a: int, b: int, into: int) -> int:
    return z_number(real[a] + real[b], real[a + 8] + real[b + 8], into)


def z_subtract(a: int, b: int, into: int) -> int:
    return z_number(real[a] - real[b], real[a + 8] - real[b + 8], into)


def z_multiply(a: int, b: int, into: int) -> int:
    return z_number(real[a] * real[b] - real[a + 8] * real[b + 8], real[a] * real[b + 8] + real[a + 8] * real[b], into)


def z_scale(a: int, b: int, into: int) -> int:
    is_zero = not real[a] and not real[a + 8] or not real[b] and not real[b + 8]
    return z_number(0.0, 0.0, into) if is_zero else z_multiply(a, b, into)


def z_divide(a: int, b: int, into: int) -> int:
    size = hypot(real[b], real[b + 8])
    z_multiply(a, z_number(real[b] / size, -real[b + 8] / size, local(16)), into)
    return z_number(real[into] / size, real[into + 8] / size, into)


def z_exp(a: int, into: int) -> int:
    return z_number(exp(real[a]) * cos(real[a + 8]), exp(real[a]) * sin(real[a + 8]), into)


def z_log(a: int, into: int) -> int:
    return z_number(log(hypot(real[a], real[a + 8])), atan2(real[a + 8], real[a]), into)


def z_power(a: int, b: int, into: int) -> int:
    """A small whole power is a product, as in NumPy."""
    if real[b + 8] or not (real[b] >= 0 and real[b] <= 16) or real[b] != int(real[b]):
        return z_exp(z_multiply(b, z_log(a, into), into), into)
    z_number(1.0, 0.0, into)
    for _ in range(int(real[b])):
        z_multiply(a, into, into)
    return into


def z_sin(a: int, into: int) -> int:
    return z_number(sin(real[a]) * cosh(real[a + 8]), cos(real[a]) * sinh(real[a + 8]), into)


def z_cos(a: int, into: int) -> int:
    return z_number(cos(real[a]) * cosh(real[a + 8]), -sin(real[a]) * sinh(real[a + 8]), into)


def z_sinh(a: int, into: int) -> int:
    return z_number(sinh(real[a]) * cos(real[a + 8]), cosh(real[a]) * sin(real[a + 8]), into)


def z_cosh(a: int, into: int) -> int:
    return z_number(cosh(real[a]) * cos(real[a + 8]), sinh(real[a]) * sin(real[a + 8]), into)
