"""pandas and xarray around active values, against central differences."""

import io
import math
from types import SimpleNamespace

import numpy as np
import pytest

import adjoint as ad

pd = pytest.importorskip("pandas")
xr = pytest.importorskip("xarray")

X = np.array([0.41, 0.83, 0.27, 0.66, 0.19, 0.92, 0.55, 0.34])
DIRECTION = np.cos(np.arange(8.0))
DAYS = pd.date_range("2021-01-28", periods=8)
COUNTS = pd.Series([1, 2, 3, 4])


def series(x):
    return pd.Series(x, DAYS, name="flow")


def gappy(x):
    return series(x).where(np.arange(8) != 2)


def frame(x):
    return pd.DataFrame({"site": list("abaabbab"), "count": range(8), "flow": gappy(x), "load": x[::-1] ** 2})


def floats(x):
    return frame(x)[["flow", "load"]]


def groups(x):
    return frame(x).groupby("site")[["flow", "load"]]


def long(x):
    """It starts with windows in which nothing varies."""
    return pd.Series(np.concatenate([np.zeros(70), np.cos(np.arange(80.0)) * np.resize(x, 80)]) * x[0])


def whole(x):
    return 2 * x[0] / X[0]


def cube(x):
    return xr.DataArray(x.reshape(2, 4), {"depth": [1.0, 5.0], "lat": [10.0, 20.0, 40.0, 45.0]})


def written(x):
    table = frame(x)
    table.loc[table["site"] == "a", "load"] *= x[1]
    table.iloc[1, 2] = x[0] * x[5]
    table.at[DAYS[3], "flow"] = x[2] ** 2
    table.loc[pd.Timestamp("2022-01-01")] = ["c", 1, x[3], x[4]]
    return table[["flow", "load"]]


def evaluated(x):
    scale = x[0]  # noqa: F841
    return floats(X).eval("flow * @scale + load")


def printed(x):
    print(frame(x), series(x).to_csv(), file=io.StringIO())
    return series(x)


PROGRAMS = {
    "alignment": lambda x: np.multiply(x[1:], series(x).iloc[1:]) * np.exp(series(x * x).iloc[::-2]),
    "writes": written,
    "eval": evaluated,
    "printing": printed,
    "reductions over blocks": lambda x: floats(x).assign(flow=x).agg(["sum", "std", "skew", "kurt"]),
    "gaps": lambda x: gappy(x).ffill() * gappy(x).fillna(x[0], limit=1) * gappy(x).interpolate() + series(x).diff(),
    "nullable": lambda x: (gappy(x).astype("Float64") ** 2).fillna(x[0]).astype(float),
    "merge": lambda x: frame(x).merge(pd.DataFrame({"site": ["b"], "price": x[:1]}), how="left")[["flow", "price"]],
    "unstack": lambda x: pd.Series(X[:3], [[0, 0, 1], [0, 1, 0]]).unstack(1, x[0]),
    "apply": lambda x: frame(x).apply(lambda row: row["count"] * row["load"], axis=1) + series(x).map(math.sin),
    "map of text": lambda x: frame(X)["site"].map(lambda site: x[0] if site == "a" else x[1]),
    "active labels": lambda x: series(x).unique() * series(x).nlargest(3).sum(),
    "whole floats": lambda x: COUNTS.where(COUNTS > 2, whole(x)) + COUNTS.groupby(COUNTS.index).agg(lambda _: whole(x)),
    "whole fill values": lambda x: series(X).reindex(DAYS.shift(2), fill_value=whole(x)),
    "whole labels": lambda x: (pd.RangeIndex(3) * whole(x)).append(pd.RangeIndex(2).insert(2, whole(x))),
    "active levels": lambda x: pd.MultiIndex.from_arrays([x, x * x]).get_level_values(1),
    "compare": lambda x: series(x).compare(series(x * x), align_axis=0),
    "group statistics": lambda x: groups(x).agg("sum mean sem prod max median first last skew kurt".split()),
    "resample": lambda x: series(x).resample("3D").sum(),
    "group quantiles": lambda x: groups(x).quantile([0.3, 0.8]),
    "running in groups": lambda x: groups(x).cumsum() * groups(x).cumprod() + groups(x).cummax(),
    "rolling": lambda x: gappy(x).rolling(5, 2).agg("sum mean std min median skew kurt".split()),
    "rolling pairs": lambda x: gappy(x).rolling(5, 3).corr(series(x**3)) + floats(x).corr().iloc[0, 1],
    "rolling callback": lambda x: series(X).rolling(2).apply(lambda window: window[0] * x[1], raw=True),
    "weighted windows": lambda x: gappy(x).rolling(3, 1, win_type="triang").mean(),
    "long windows": lambda x: (long(x).rolling(60).std() + long(x).expanding().mean()).iloc[::9],
    "ewm": lambda x: gappy(x).ewm(alpha=x[0], adjust=False).mean() + gappy(x).ewm(span=3 + x[1]).var(),
    "xarray": lambda x: (cube(x) * cube(x).sel(depth=5.0)).weighted(cube(x)).mean("depth").integrate("lat"),
}  # fmt: skip


def loss_of(program):
    def loss(x):
        values = np.ravel(np.asarray(program(x), float))
        kept = np.flatnonzero(np.isfinite(values))
        return np.sum(np.sin(values[kept]) * (1 + kept))

    return loss


def along(function, direction):
    return (function(X + 1e-6 * direction) - function(X - 1e-6 * direction)) / 2e-6


@pytest.mark.parametrize("name", PROGRAMS)
def test_both_modes(name):
    loss = loss_of(PROGRAMS[name])
    expected = np.array([along(loss, direction) for direction in np.eye(8)])
    value, gradient = ad.value_and_grad(loss, backend="generic")(X.copy())
    assert expected.any()
    assert (value, gradient) == (pytest.approx(loss(X)), pytest.approx(expected, rel=1e-5, abs=1e-6))
    assert ad.jvp(loss, (X.copy(),), (DIRECTION,), backend="generic")[1] == pytest.approx(gradient @ DIRECTION)


@pytest.mark.parametrize("name", ["group statistics", "running in groups", "rolling", "ewm"])
def test_second_order(name):
    gradient = ad.grad(loss_of(PROGRAMS[name]), backend="generic")
    found = ad.jvp(gradient, (X.copy(),), (DIRECTION,), backend="generic")[1]
    assert found == pytest.approx(along(gradient, DIRECTION), rel=1e-4, abs=1e-4)


def into_integers(x):
    counts = COUNTS.copy()
    counts.iloc[0] = whole(x)
    return counts


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda x: series(x).rolling(3, win_type="triang").var(), "Window.var has no derivative"),
        (into_integers, "column of int64"),
        (lambda x: (pd.to_timedelta(COUNTS, "h") * x[0]).dt.total_seconds(), "time span"),
        (lambda x: pd.read_csv(io.StringIO(floats(x).to_csv(index=False))), "back from text"),
        (lambda x: series(x).astype(str).astype(float), "back from text"),
    ],
)
def test_what_would_lose_a_derivative_is_refused(program, message):
    with pytest.raises(ad.UnsupportedError, match=message):
        ad.grad(loss_of(program), backend="generic")(X.copy())


def cost(table):
    return (table["count"] * table["load"] ** 2).sum()


def test_a_gradient_has_the_labels_of_its_argument():
    table = frame(X)
    expected = table.assign(site=np.nan, count=np.nan, flow=0.0, load=2 * table["count"] * table["load"])
    pd.testing.assert_frame_equal(ad.grad(cost)(table), expected)
    rates = pd.Series({"a": 2.0, "b": 3.0}, name="rate")
    found = ad.grad(lambda given: given["rates"]["a"] * given["rates"].sum())({"rates": rates})["rates"]
    pd.testing.assert_series_equal(found, pd.Series({"a": 7.0, "b": 2.0}, name="rate"))


def test_a_series_in_a_record_is_not_left_to_typed_code_as_a_constant():
    found = ad.grad(lambda given: np.sum(given.rates.values) * given.k)(SimpleNamespace(rates=series(X), k=2.0))
    assert found.rates.tolist() == [2.0] * 8


def test_a_dataset_as_the_argument():
    data = xr.Dataset({"heat": cube(X), "scale": ("depth", [2.0, 3.0])})
    found = ad.grad(lambda given: (given["heat"] * given["scale"]).sum())(data)
    xr.testing.assert_allclose(found["scale"], cube(X).sum("lat"))
    xr.testing.assert_allclose(found["heat"], data["scale"].broadcast_like(data["heat"]))


def test_seeds_and_results_are_labelled():
    value, tangent = ad.jvp(lambda s: s**2, (series(X),), (series(DIRECTION),))
    pd.testing.assert_series_equal(value, series(X**2))
    pd.testing.assert_series_equal(tangent, series(2 * X * DIRECTION))
    pullback = ad.vjp(lambda x: cube(x) ** 2, X)[1]
    assert pullback(cube(DIRECTION).T)[0] == pytest.approx(2 * X * DIRECTION)
    with pytest.raises(ad.ActivityError, match="other labels"):
        ad.jvp(lambda s: s**2, (series(X),), (series(DIRECTION).iloc[::-1],))


def test_shadows_and_checks():
    table = frame(X)
    shadow = ad.make_zero(table)
    ad.autodiff(ad.Reverse, cost, ad.Active, ad.Duplicated(table, shadow))
    assert shadow["load"].to_numpy() == pytest.approx(2 * np.arange(8) * X[::-1] ** 2)
    ad.check_grads(lambda s: s.cumsum() * s, (series(X),), order=2)


def test_a_jacobian_is_a_plain_array():
    assert ad.jacobian(lambda s: s**2)(series(X)) == pytest.approx(np.diag(2 * X))
    assert ad.jacobian(frame)(X)[:, 1] == pytest.approx(np.diag(2 * X)[::-1])


def test_stop_gradient():
    assert ad.grad(lambda x: (series(x) * ad.stop_gradient(series(x))).sum())(X) == pytest.approx(X)


def test_changes_reach_the_argument_and_not_the_tables_that_share_its_memory():
    def change(table):
        table.iloc[0, 1] = 5.0
        table["double"] = 2 * table["load"]
        return table["double"].sum()

    table = floats(X)
    sibling = table.copy(deep=False)
    assert ad.grad(change)(table)["load"].tolist() == [0.0] + [2.0] * 7
    assert table["double"].iloc[0] == 10.0
    pd.testing.assert_frame_equal(sibling, floats(X))


@pytest.mark.parametrize(
    "spread",
    [lambda s: s.rolling(2).std(), lambda s: s.groupby([0, 0, 1, 1]).std(), lambda s: s.expanding().std()],
    ids=["rolling", "groups", "expanding"],
)
def test_curvature_beside_and_at_a_flat_window(spread):
    def loss(x):
        deviations = spread(pd.Series(x))
        return (deviations**2).sum() + deviations.iloc[-1]

    x = np.array([1.0, 1.0, 3.0, 7.0])
    gradient = ad.grad(loss, backend="generic")
    expected = [(gradient(x + step) - gradient(x - step)) / 2e-6 for step in 1e-6 * np.eye(4)]
    assert ad.hessian(loss, backend="generic")(x) == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize("is_active", [False, True])
def test_a_warning_points_at_the_caller(is_active):
    def loss(x):
        table = pd.DataFrame({"a": x if is_active else X})
        return table.get(pd.Series(X > 0.3)[::-1]).sum().sum() + x[0]

    with pytest.warns(UserWarning, match="reindexed") as caught:
        ad.grad(loss, backend="generic")(X.copy())
    assert [warning.filename for warning in caught] == [__file__]
