"""The partial derivatives of every elementwise primitive."""

from library.table import check, check_second_order, rows


@rows("""
    np.add(v, col), np.subtract(v, col), np.multiply(v, col), np.divide(v, col), np.power(v, col), +v, -v
    np.remainder(-v, w), np.fmod(-v, w), np.nextafter(v, w), np.heaviside(v * mask, w), np.copysign(v - y, w - y)
    np.abs(v - y), np.fabs(v - y), np.maximum(v, w), np.minimum(v, x), np.hypot(v, -w), np.arctan2(v - y, w - y)
    np.floor(9 * v), np.ceil(v), np.trunc(v), np.rint(v), np.sign(v), np.floor_divide(v, w)
    np.square(v), np.reciprocal(v), np.sqrt(v), np.cbrt(-v), np.logaddexp(v, w), np.logaddexp2(v, w)
    np.exp(v), np.exp2(v), np.expm1(v), np.log(v), np.log2(v), np.log10(v), np.log1p(v)
    np.sin(v), np.cos(v), np.tan(v), np.arcsin(v), np.arccos(v), np.arctan(v)
    np.sinh(v), np.cosh(v), np.tanh(v), np.arcsinh(v), np.arccosh(1 + v), np.arctanh(v)
""")
def test_real(row, backend):
    check(row, backend)


@rows("""
    z * c, z / z[::-1], z ** c, v ** z, z ** 3, np.square(z), np.reciprocal(z), np.sqrt(-z), np.conj(z)
    np.exp(z), np.exp2(z), np.expm1(z), np.log(-z), np.log2(z), np.log10(z), np.log1p(z)
    np.sin(z), np.cos(z), np.tan(z), np.arcsin(-3 * z), np.arccos(3 * z), np.arctan(3 * z)
    np.sinh(z), np.cosh(z), np.tanh(z), np.arcsinh(-3 * z), np.arccosh(-3 * z), np.arctanh(3 * z)
""")
def test_complex(row, backend):
    check(row, backend)


@rows("""
    np.sum(v ** v[::-1] + np.hypot(v, v[0]) + np.arctan2(v, v[1]) + np.logaddexp(v, 2 * v[2]) + np.maximum(v, 0.5) ** 2)
    np.sum(np.tanh(v) * np.arcsin(v) + np.arcsinh(v) / np.cbrt(v) + np.abs(v + 1j) + np.sinc(v - v[0]))
""")
def test_second_order(row, backend):
    check_second_order(row, backend)
