"""B-splines, SciPy's own and FITPACK's. A fit keeps its choice of knots; those at data sites move with them."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate, sparse
from scipy.interpolate import _dfitpack as fitpack
from scipy.interpolate import _fitpack_impl
from scipy.sparse.linalg import spsolve

from adjoint.generic.core.calls import from_source
from adjoint.generic.core.tables import handles_each, runs_as_is
from adjoint.generic.libraries.scipy.mechanisms import fixed, named, require, roots, solved, varies
from adjoint.generic.libraries.scipy.models import modelled
from adjoint.generic.libraries.scipy.stencils import basis, tensor_product

_dierckx = getattr(interpolate, "_dierckx", None)

# The library's definitions of these take one point at a time, which suits typed code.
handles_each(interpolate.splev, *[interpolate.BSpline.__call__] * hasattr(_dierckx, "evaluate_spline"))(from_source)
runs_as_is(fitpack.fpchec, *named(_dierckx, "find_interval"))


def _vector(x: Any) -> Any:
    return np.ravel(np.asarray(x, float))


def _design(t: Any, k: int, x: Any, nu: int = 0) -> Any:
    places, values = basis(t, k, x, nu)
    return sparse.csr_array((values.ravel(), places.ravel(), np.arange(len(x) + 1) * (k + 1)), (len(x), len(t) - k - 1))


def _evaluated(t: Any, c: Any, k: int, x: Any, nu: int = 0) -> Any:
    return tensor_product(np.asarray(c), [basis(_vector(t), k, _vector(x), nu)])


def _inside(t: Any, k: int, x: Any) -> Any:
    return np.where(x < t[k], t[k], np.where(x > t[-k - 1], t[-k - 1], x))


def _integrals(t: Any, k: int, a: Any, b: Any) -> Any:
    """That of each B-spline from `a` to `b`: a sum of B-splines of the next degree."""
    t = _vector(t)
    ends = _design(np.concatenate((t[:1], t, t[-1:])), k + 1, _inside(t, k, np.array([a, b], float))).toarray()
    return (t[k + 1 :] - t[: -k - 1]) / (k + 1) * np.cumsum((ends[1] - ends[0])[:0:-1])[::-1]


# Evaluation

modelled(*named(_dierckx, "evaluate_spline"))(lambda found, t, c, k, x, nu, extrapolate: _evaluated(t, c, k, x, nu))
modelled(*named(_dierckx, "data_matrix"))(
    lambda found, x, t, k, w, extrapolate=False: (basis(t, k, x)[1] * w[:, None],)
)


@modelled(*named(_dierckx, "evaluate_ndbspline"))
def _in_any_dimension(
    found: Any, x: Any, t: Any, lengths: Any, k: Any, nu: Any, extrapolate: Any, c: Any, *_: Any
) -> Any:
    lines = [basis(t[axis, : lengths[axis]], int(k[axis]), x[:, axis], nu[axis]) for axis in range(len(t))]
    return tensor_product(c.reshape(*(lengths - k - 1), -1), lines)


@modelled(fitpack.splder)
def _derivative_at(found: Any, t: Any, c: Any, k: int, x: Any, nu: int = 1, e: int = 0) -> Any:
    t, x = _vector(t), _vector(x)
    values = _evaluated(t, c, k, _inside(t, k, x) if e == 3 and not nu else x, nu)
    return (np.where((x < t[k]) | (x > t[-k - 1]), 0.0, values) if e == 1 else values,)


modelled(fitpack.splev)(lambda found, t, c, k, x, e=0: _derivative_at(found, t, c, k, x, 0, e))
modelled(fitpack.spalde)(lambda found, t, c, k1, x: (np.array([_evaluated(t, c, k1 - 1, x, nu) for nu in range(k1)]),))


@modelled(fitpack.splint)
def _integral(found: Any, t: Any, c: Any, k: int, a: Any, b: Any) -> Any:
    weights = _integrals(t, k, a, b)
    return weights @ np.asarray(c)[: len(weights)], _filled(found[1], weights)


@modelled(fitpack.sproot)
def _zeros(found: Any, t: Any, c: Any, mest: Any = None) -> Any:
    places = found[0][: found[1]]
    return (_filled(found[0], roots(places, lambda at: _evaluated(t, c, 3, at), _evaluated(t, c, 3, places, 1))),)


def _surface(is_grid: bool, *args: Any) -> Any:
    """Outside the knots, FITPACK takes the value at the nearest edge."""
    tx, ty, c, kx, ky, dx, dy, x, y = args
    tx, ty = _vector(tx), _vector(ty)
    table = _vector(c)[: (len(tx) - kx - 1) * (len(ty) - ky - 1)].reshape(-1, len(ty) - ky - 1)
    lines = [basis(t, k, _inside(t, k, _vector(at)), nu) for t, k, at, nu in ((tx, kx, x, dx), (ty, ky, y, dy))]
    return tensor_product(tensor_product(table, lines[:1]).T, lines[1:]).T if is_grid else tensor_product(table, lines)


modelled(fitpack.bispev)(lambda found, *args: (_surface(True, *args[:5], 0, 0, *args[5:]),))
modelled(fitpack.bispeu)(lambda found, *args: (_surface(False, *args[:5], 0, 0, *args[5:]),))
modelled(fitpack.parder)(lambda found, *args: (_surface(True, *args),))
modelled(fitpack.pardeu)(lambda found, *args: (_surface(False, *args),))
modelled(interpolate.bisplev)(lambda found, x, y, tck, dx=0, dy=0: _surface(True, *tck, dx, dy, x, y))


@modelled(fitpack.pardtc)
def _partial_derivative(found: Any, tx: Any, ty: Any, c: Any, kx: int, ky: int, dx: int, dy: int) -> Any:
    table = c.reshape(len(tx) - kx - 1, -1)
    for t, degree, count in ((tx, kx, dx), (ty, ky, dy)):
        for k in range(degree, degree - count, -1):
            t = t[1:-1]
            table = k * np.diff(table, axis=0) / (t[k:] - t[:-k])[:, None]
        table = table.T
    return (_filled(found[0], table.ravel()),)


@modelled(fitpack.dblint)
def _volume(found: Any, tx: Any, ty: Any, c: Any, kx: int, ky: int, xa: Any, xb: Any, ya: Any, yb: Any) -> Any:
    weights = np.outer(_integrals(tx, kx, xa, xb), _integrals(ty, ky, ya, yb)).ravel()
    return weights @ c[: len(weights)]


# Fits


def _filled(found: Any, start: Any) -> Any:
    """FITPACK's arrays are longer than what they hold."""
    return np.concatenate((start, found[len(start) :]))


def _following(t: Any, x: Any) -> Any:
    """Knots that were put at the sites `x`, halfway between them, or a period away from such a place."""
    if not varies(x):
        return t
    places, period = np.concatenate((x, (x[1:] + x[:-1]) / 2)), x[-1] - x[0]
    places = np.concatenate((places, places - period, places + period))
    order, slack = np.argsort(fixed(places)), 1e-13 * np.max(np.abs(fixed(x)))
    chosen = order[np.minimum(np.searchsorted(fixed(places)[order], t - slack), len(order) - 1)]
    return np.where(np.abs(fixed(places)[chosen] - t) <= slack, places[chosen], t)


def _solution(matrix: Any, y: Any) -> Any:
    return spsolve(matrix.tocsc(), y.reshape(len(y), -1)).reshape(y.shape)


def _interpolating(t: Any, k: int, x: Any, y: Any, ends: Any = ((), ())) -> Any:
    """The coefficients. `ends` holds the derivatives that are given at each end, or is "periodic"."""
    rows, values, ones = [_design(t, k, x)], [y], np.ones((1, *y.shape[1:]))
    if ends == "periodic":
        rows += [_design(t, k, x[:1], nu) - _design(t, k, x[-1:], nu) for nu in range(1, k)]
        values += [0 * ones] * (k - 1)
    else:
        for at, given in zip((x[:1], x[-1:]), ends):
            for nu, value in (
                {"natural": [(2, 0.0)], "clamped": [(1, 0.0)]}.get(given, ()) if type(given) is str else given or ()
            ):
                rows.append(_design(t, k, at, nu))
                values.append(np.asarray(value) * ones)
    require(sum(row.shape[0] for row in rows) == len(t) - k - 1)
    return _solution(sparse.vstack(rows) if len(rows) > 1 else rows[0], np.concatenate(values))


def _fitted(t: Any, k: int, x: Any, y: Any, w: Any, c: Any = None, s: Any = None) -> tuple[Any, Any]:
    """The coefficients of a fit by least squares, and its sum of squares. `y` has a column for each curve.

    If FITPACK's coefficients `c` are not those, it has penalized jumps of the highest derivative, by as much as brings
    the sum to `s`.
    """
    w = np.ones(len(x)) if w is None else _vector(w)
    design, y = sparse.diags_array(w) @ _design(t, k, x), w[:, None] * y
    normal, right = design.T @ design, design.T @ y
    pull = None if c is None else fixed(right - normal @ c)
    if pull is None or np.max(np.abs(pull)) <= 1e-9 * np.max(np.abs(fixed(right))):
        c = _solution(normal, right)
        return c, np.sum(np.abs(design @ c - y) ** 2)
    highest = _design(t, k, (t[k : -k - 1] + t[k + 1 : len(t) - k]) / 2, k)
    penalty = (highest[1:] - highest[:-1]).T @ (highest[1:] - highest[:-1])
    push = fixed(penalty @ c)
    weight = np.sum(push * pull) / np.sum(push * push)
    require(np.max(np.abs(weight * push - pull)) <= 1e-5 * np.max(np.abs(pull)))

    def residual(z: Any) -> Any:
        trial = z[:-1].reshape(c.shape)
        return np.append(normal @ trial + z[-1] * (penalty @ trial) - right, np.sum((design @ trial - y) ** 2) - s)

    corner = np.kron(fixed((normal + weight * penalty).toarray()), np.eye(c.shape[1]))
    inverse = np.linalg.inv(np.block([[corner, push.reshape(-1, 1)], [-2 * pull.reshape(1, -1), np.zeros((1, 1))]]))
    c = solved(np.append(c, weight), residual, inverse.dot, inverse.T.dot)[:-1].reshape(c.shape)
    return c, np.sum((design @ c - y) ** 2)


def _curves(t: Any, c: Any, k: int, x: Any, y: Any, w: Any, s: Any, is_periodic: int = False) -> tuple[Any, Any]:
    count = len(t) - k - 1
    if is_periodic or count == len(x) and not s:
        y = np.concatenate((y[:-1], y[:1])) if is_periodic else y
        return _interpolating(t, k, x, y, "periodic" if is_periodic else ((), ())), None
    return _fitted(t, k, x, y, w, c[:count], 0.0 if s is None else s)


def _fitted_data(found: Any, x: Any, y: Any, w: Any, t: Any, s: Any) -> Any:
    x, k = _vector(x), found[5]
    t = _following(found[8][: found[7]], x) if t is None else _vector(t)
    c, squares = _curves(t, found[9][:, None], k, x, _vector(y)[:, None], w, found[6] if s is None else s)
    w = None if w is None else _vector(w)
    return x, _vector(y), w, *[None] * 5, _filled(found[8], t), _filled(found[9], c[:, 0]), squares


@modelled(fitpack.fpcurf0)
def _first_fit(found: Any, x: Any, y: Any, k: int, w: Any = None, xb: Any = None, xe: Any = None, s: Any = None) -> Any:
    require(not varies(xb, xe))
    return _fitted_data(found, x, y, w, None, s)


modelled(fitpack.fpcurf1)(lambda found, x, y, w, xb, xe, k, s, *state: _fitted_data(found, x, y, w, None, s))
modelled(fitpack.fpcurfm1)(lambda found, x, y, k, t, w=None, xb=None, xe=None: _fitted_data(found, x, y, w, t, None))


def _knots(found: Any, k: int, x: Any, inner: Any) -> Any:
    t = _following(found, x)
    return t if inner is None else np.concatenate((t[: k + 1], _vector(inner), t[-k - 1 :]))


@modelled(_fitpack_impl.splrep)
def _splrep(
    found: Any, x: Any, y: Any, w: Any = None, xb: Any = None, xe: Any = None, k: int = 3, task: int = 0, s: Any = None,
    t: Any = None, full_output: int = 0, per: int = 0, quiet: int = 1,
) -> Any:  # fmt: skip
    require(not varies(xb, xe) and task != 1)
    (knots, theirs, _), x = found[0] if full_output else found, _vector(x)
    knots = _knots(knots, k, x, t)
    c, squares = _curves(knots, theirs[:, None], k, x, _vector(y)[:, None], w, s, per)
    return ((knots, _filled(theirs, c[:, 0])), squares) if full_output else (knots, _filled(theirs, c[:, 0]))


@modelled(_fitpack_impl.splprep)
def _splprep(
    found: Any, x: Any, w: Any = None, u: Any = None, ub: Any = None, ue: Any = None, k: int = 3, task: int = 0,
    s: Any = None, t: Any = None, full_output: int = 0, nest: Any = None, per: int = 0, quiet: int = 1,
) -> Any:  # fmt: skip
    require(not varies(ub, ue) and task == 0)
    (knots, theirs, _), points = (found[0] if full_output else found)[0], np.array(x, float).T
    points = np.concatenate((points[:-1], points[:1])) if per else points
    if u is None:
        u = np.cumsum(np.append(0.0, np.linalg.norm(np.diff(points, axis=0), axis=1)))
        u = u / u[-1]
    knots = _following(knots, _vector(u))
    c, squares = _curves(knots, np.transpose(theirs), k, _vector(u), points, w, s, per)
    return (((knots, c.T), _vector(u)), squares) if full_output else ((knots, c.T), _vector(u))


@modelled(fitpack.regrid_smth)
def _through_grid(found: Any, x: Any, y: Any, z: Any, *options: Any) -> Any:
    (kx, ky), x, y = options[4:6], _vector(x), _vector(y)
    require(not varies(*options) and not options[6])
    tx, ty = _following(found[1][: found[0]], x), _following(found[3][: found[2]], y)
    c = _interpolating(ty, ky, y, _interpolating(tx, kx, x, np.reshape(z, (len(x), len(y)))).T).T
    return None, _filled(found[1], tx), None, _filled(found[3], ty), _filled(found[4], c.ravel())


@modelled(interpolate.make_interp_spline)
def _interpolant(
    found: Any, x: Any, y: Any, k: int = 3, t: Any = None, bc_type: Any = None, axis: int = 0, check_finite: bool = True
) -> Any:
    x, y = _vector(x), np.moveaxis(np.asarray(y), axis, 0)
    t = _following(fixed(found.t), x) if t is None else _vector(t)
    if k == 0:
        return {"t": t, "c": y}
    ends = bc_type if bc_type == "periodic" or isinstance(bc_type, tuple | list) else (bc_type, bc_type)
    return {"t": t, "c": _interpolating(t, k, x, y, ends)}


@modelled(interpolate.make_lsq_spline)
def _least_squares(
    found: Any, x: Any, y: Any, t: Any, k: int = 3, w: Any = None, axis: int = 0, *_: Any, **others: Any
) -> Any:
    y = np.moveaxis(np.asarray(y), axis, 0)
    return {"t": _vector(t), "c": _fitted(_vector(t), k, _vector(x), y.reshape(len(y), -1), w)[0]}


@modelled(*named(interpolate, "make_splrep"))
def _smoothed(
    found: Any, x: Any, y: Any, *, w: Any = None, k: int = 3, s: Any = 0, t: Any = None, **others: Any
) -> Any:
    require(not varies(others))
    knots = _following(fixed(found.t), _vector(x)) if t is None else _vector(t)
    c = _curves(knots, fixed(found.c)[:, None], k, _vector(x), _vector(y)[:, None], w, s)[0]
    return {"t": knots, "c": _filled(fixed(found.c), c[:, 0])}
