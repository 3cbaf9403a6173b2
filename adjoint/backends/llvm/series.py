"""The constants of the elementary functions, worked out in exact arithmetic."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from fractions import Fraction
from math import comb, factorial

HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472")
LOG_10 = Fraction("2.302585092994045684017991454684364207601101488628772976033328")
LOG_2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")


def pieces(value: Fraction, *places: int) -> list[float]:
    """Numbers that add up to a value: one with each count of binary places, and the rest."""
    found = []
    for count in places:
        found.append(Fraction(value * 2**count // 1, 2**count))
        value -= found[-1]
    return [float(piece) for piece in (*found, value)]


def _tanh(count: int) -> list[Fraction]:
    """The coefficients of the odd powers, from tanh' = 1 - tanh**2."""
    terms = [Fraction(1)]
    for n in range(1, count):
        terms.append(-sum(a * b for a, b in zip(terms, reversed(terms))) / Fraction(2 * n + 1))
    return terms


# Taylor's series without its first terms, and the interval on which it is used; z is the square of x.
_SERIES = {
    # exp(x) = 1 + x + z * P(x)
    "exp": (lambda: [Fraction(1, factorial(n + 2)) for n in range(14)], "-0.347", "0.347"),
    # log((1 + x) / (1 - x)) = 2 * x + x * z * P(z)
    "log": (lambda: [Fraction(2, 2 * n + 3) for n in range(12)], "0", "0.0295"),
    # tanh(x) = x + x * z * P(z)
    "tanh": (lambda: _tanh(23)[1:], "0", "0.391"),
    # arctan(x) = x + x * z * P(z)
    "arctan": (lambda: [Fraction(-((-1) ** n), 2 * n + 3) for n in range(22)], "0", "0.1716"),
    # sin(x) = x + x * z * P(z)
    "sin": (lambda: [Fraction(-((-1) ** n), factorial(2 * n + 3)) for n in range(9)], "0", "0.618"),
    # cos(x) = 1 - z / 2 + z * z * P(z)
    "cos": (lambda: [Fraction((-1) ** n, factorial(2 * n + 4)) for n in range(9)], "0", "0.618"),
}


def _chebyshev(degree: int, low: Fraction, high: Fraction) -> Sequence[Fraction]:
    """The polynomial with a leading coefficient of 1 that stays closest to zero on an interval."""
    # On [0, 1], the coefficients have a closed form.
    unit = [Fraction(comb(degree + k, 2 * k), (degree + k) * (-4) ** (degree - k)) for k in range(degree + 1)]
    terms = [2 * degree * term * (high - low) ** (degree - k) for k, term in enumerate(unit)]
    for start in range(degree if low else 0):
        for k in range(degree - 1, start - 1, -1):
            terms[k] -= low * terms[k + 1]
    return terms


@functools.cache
def polynomial(name: str, count: int) -> list[float]:
    """`count` coefficients, lowest first. Each higher term is traded for lower ones by Chebyshev's economization."""
    taylor, low, high = _SERIES[name]
    terms = taylor()
    while len(terms) > count:
        last = terms.pop()
        terms = [term - last * part for term, part in zip(terms, _chebyshev(len(terms), Fraction(low), Fraction(high)))]
    return [float(term) for term in terms]
