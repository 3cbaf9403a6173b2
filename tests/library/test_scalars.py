"""`math` and `cmath`."""

from library.table import check_definition, check_raises, check_second_order, rows


@rows("""
    math.sin(x), math.cos(x), math.tan(x), math.asin(x), math.acos(x), math.atan(x), math.atan2(x, -y), math.sin(v[0])
    math.sinh(x), math.cosh(x), math.tanh(x), math.asinh(x), math.acosh(1 + x), math.atanh(x), math.erf(x), math.erfc(x)
    math.exp(x), math.exp2(x), math.expm1(x), math.log(x), math.log(x, y), math.log2(x), math.log10(x), math.log1p(x)
    math.sqrt(x), math.cbrt(-x), math.pow(x, y), math.pow(-x, 3), math.fabs(-x), math.copysign(x, -y), math.fmod(-x, y)
    math.hypot(x, y, 2), math.hypot(*(x, y)), math.dist((x, y), (1, x)), math.dist(v, w), math.prod(v), math.fsum(v)
    math.floor(9 * x), math.ceil(x), math.trunc(-9 * x)
    math.isnan(x), math.isfinite(x), math.isclose(x, y), math.degrees(x)
    math.gamma(x), math.gamma(-3 * x), math.lgamma(40 * x)
    math.lgamma(-9 * y), math.lgamma(y / 9), math.factorial(two) * x
    math.ldexp(x, two), math.modf(-5 * x), math.remainder(9 * x, y * 2.2), math.frexp(9 * x), math.comb(5, two) * x
    cmath.sqrt(c), cmath.exp(c), cmath.sin(c), cmath.cos(x), cmath.tan(c), cmath.sinh(c), cmath.cosh(c), cmath.tanh(c)
    cmath.log(c), cmath.log(-x, c), cmath.log10(c), cmath.phase(c), cmath.polar(c), cmath.rect(x, y), cmath.isnan(c)
    cmath.asin(c), cmath.acos(-c), cmath.atan(c), cmath.asinh(-c), cmath.acosh(-c), cmath.atanh(c)
    c.real, c.imag, c.conjugate(), x.real, x.imag, abs(c), c ** 2, c ** x, x / c, x.is_integer()
""")
def test_values(row, backend):
    check_definition(row, backend)


@rows("""
    math.gamma(x) + math.lgamma(-3 * x) + math.erf(x) * math.hypot(x, 2)
""")
def test_second_order(row, backend):
    check_second_order(row, backend)


@rows("""
    math.sqrt(-x)
    math.log(x - x)
    math.log(x, 1)
    math.asin(1 + x)
    math.exp(2000 * x)
    math.pow(-x, y)
    math.fmod(x, 0)
    math.gamma(x - x)
    math.gamma(900 * x)
    math.lgamma(x - x - 1)
    math.floor(x * math.inf)
    math.sin(c)
    math.sin(v)
    math.dist(u, v)
    cmath.log(c - c)
    cmath.exp(2000 * c)
    cmath.atanh(c - c + 1)
""")
def test_errors(row, backend):
    check_raises(row, backend)
