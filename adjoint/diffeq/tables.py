"""The coefficients of the methods for ordinary differential equations.

A step makes stages K, each from the slope at time `t + nodes[i] * h` and state `y + points[i] @ K`, and ends at
`y + weights @ K`. Rows leave out their trailing zeros.
"""

from __future__ import annotations

from typing import NamedTuple

Row = tuple[float, ...]


class Table(NamedTuple):
    order: int
    nodes: Row
    points: tuple[Row, ...]
    weights: Row
    # Of an adaptive method: the weights of an error estimate that goes as h ** order.
    error: Row = ()
    # Rows p, q, r: at the fraction s of a step, the weights are s (weights + (1 - s) (p + s (q + (1 - s) r))).
    dense: tuple[Row, ...] = ()
    # Of a Rosenbrock method: (1 / (gamma h) - df/dy) K[i] = f + coupling[i] @ K / h + timing[i] h df/dt.
    gamma: float = 0.0
    coupling: tuple[Row, ...] = ()
    timing: Row = ()


EULER = Table(order=1, nodes=(0.0,), points=((),), weights=(1.0,), dense=((), (), ()))

RK4 = Table(
    order=4,
    nodes=(0.0, 0.5, 0.5, 1.0),
    points=((), (0.5,), (0.0, 0.5), (0.0, 0.0, 1.0)),
    weights=(1 / 6, 1 / 3, 1 / 3, 1 / 6),
    dense=((5 / 6, -1 / 3, -1 / 3, -1 / 6), (-2 / 3, 2 / 3, 2 / 3, -2 / 3), ()),
)

# Dormand and Prince (1980), with the interpolant of order 4 by Shampine (1986).
_FIFTH = (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84)
DOPRI5 = Table(
    order=5,
    nodes=(0.0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0),
    points=(
        (),
        (1 / 5,),
        (3 / 40, 9 / 40),
        (44 / 45, -56 / 15, 32 / 9),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
        _FIFTH,
    ),
    weights=_FIFTH,
    error=(71 / 57600, 0.0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40),
    dense=(
        (1 - _FIFTH[0], *(-weight for weight in _FIFTH[1:])),
        (2 * _FIFTH[0] - 1, *(2 * weight for weight in _FIFTH[1:]), -1.0),
        (
            *(-12715105075 / 11282082432, 0.0, 87487479700 / 32700410799, -10690763975 / 1880347072),
            *(701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423),
        ),
    ),
)

# RODAS, by Hairer and Wanner (1996): L-stable and stiffly accurate, with an interpolant of order 3.
_FOURTH = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950)
ROSENBROCK = Table(
    order=4,
    nodes=(0.0, 0.386, 0.21, 0.63, 1.0, 1.0),
    points=(
        (),
        (1.544,),
        (0.9466785280815826, 0.2557011698983284),
        (3.314825187068521, 2.896124015972201, 0.9986419139977817),
        _FOURTH,
        (*_FOURTH, 1.0),
    ),
    weights=(*_FOURTH, 1.0, 1.0),
    error=(0.0, 0.0, 0.0, 0.0, 0.0, 1.0),
    dense=(
        (10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662),
        (-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872),
        (),
    ),
    gamma=0.25,
    coupling=(
        (),
        (-5.6688,),
        (-2.430093356833875, -0.2063599157091915),
        (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
        (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160),
        (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054),
    ),
    timing=(0.25, -0.1043, 0.1035, -0.0362),
)
