"""Ufuncs with their keywords, and the functions built on them."""

from library.table import check_definition, check_raises, rows


@rows("""
    col * v + one, x / m - o, o * o, e * x, em + u, i * v, mask * x, v ** 2, 2 ** v, v ** i, v // y, v % y, -o, v * c
    np.add(v, w, out=v); np.sin(m, m); np.multiply(u, x, out=(u,)); np.exp(x, out=o); np.add(w, 1, out=t); v, m, u, o, t
    np.divide(v, w - w[1], out=w.copy(), where=mask), np.add(v, x, dtype=float), np.sqrt([x, y])
    v += w; v *= v; m /= w; m -= x; u **= 2; o *= y; v, m, u, o
    np.where(mask, v, x), np.where(grid, 0, v)
    np.where(x > y, x, 1), np.where(v, col, z), np.where(mask, [1, 2, 3, 4], v)
    np.clip(m, 0.3, x), v.clip(y), v.clip(max=x), np.clip(x, 0, y), np.clip(m, None, v), np.clip(v, 0.2, 0.6, out=w)
    z.real, z.imag, np.real(c), v.imag, z.conj(), np.conj(c), np.angle(z), np.angle(c, True), abs(z), z[0].imag, v.real
    np.radians(v), np.degrees(x), np.float_power(v, w), np.fmax(v, w), np.fmin(x, v), np.divmod(v, y), np.modf(5 * v)
    np.logical_and(v > x, mask), np.logical_or(mask, 0), np.logical_not(v), np.logical_xor(mask, v), np.isclose(v, w)
    np.round(9 * v), v.round(2), np.round(90 * x, -1), np.round(i), np.fix(9 * v), np.ldexp(v, i)
    np.select([v > 0.6, mask], [v, w * w], x), np.select([x > y], [x]), np.sinc(v - v[0]), np.sinc(x)
    np.fromfunction(lambda p, q: p * x + q, (2, 3))
    np.apply_along_axis(np.cumsum, 0, m), np.apply_along_axis(np.dot, 1, m, v)
    np.nan_to_num(np.where(mask, v, np.nan)), np.nan_to_num(np.where(mask, v, np.inf), posinf=2.0), np.nan_to_num(x)
""")
def test_values(row, backend):
    check_definition(row, backend)


@rows("""
    u + v
    np.add(m, v, out=v)
    q = i.copy(); q += v; q
    np.where(mask, u, 0)
""")
def test_errors(row, backend):
    check_raises(row, backend)
