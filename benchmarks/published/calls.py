"""Thirty calls into published packages that were written with no thought of differentiation.

Each entry is a package, a function of floats and arrays that calls it and gives a real number, and a point away from
kinks. A package that is not installed is None here, and `run.py` skips its entries.
"""

import importlib
import importlib.util

import numpy as np


def optional(name):
    return importlib.import_module(name) if importlib.util.find_spec(name.partition(".")[0]) else None


def ramp(low, high, count=5):
    """Increasing, unevenly spaced values."""
    return low + (high - low) * np.linspace(0.0, 1.0, count) ** 1.2


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape)


stats, signal, integrate = optional("scipy.stats"), optional("scipy.signal"), optional("scipy.integrate")
distance, interpolate = optional("scipy.spatial.distance"), optional("scipy.interpolate")
pvlib, fluids, tmm, ht = optional("pvlib"), optional("fluids"), optional("tmm"), optional("ht")
chemicals, financial = optional("chemicals"), optional("numpy_financial")
euler, colorspacious = optional("transforms3d.euler"), optional("colorspacious")
ambiance = optional("ambiance")

CALLS = {
    "numpy.polynomial.chebyshev.chebval": (
        lambda x, c: np.polynomial.chebyshev.chebval(x, c).sum(),
        (ramp(-0.8, 0.7), noise(4)),
    ),
    "numpy.polyfit": (lambda x, y: (np.polyfit(x, y, 2) ** 2).sum(), (ramp(0, 2, 6), noise(6))),
    "numpy.unwrap": (lambda p: (np.unwrap(p) ** 2).sum(), (np.array([0.1, 2.5, -2.9, -0.4, 2.2]),)),
    "numpy.polynomial.Polynomial": (lambda c, x: np.polynomial.Polynomial(c).deriv()(x), (noise(4), 0.7)),
    "numpy.nanmedian": (lambda x: np.nanmedian(x * x), (noise(6),)),
    "scipy.stats.norm.logpdf": (lambda x, m, s: stats.norm.logpdf(x, m, s).sum(), (noise(4), 0.3, 1.4)),
    "scipy.stats.skew": (lambda x: stats.skew(x), (noise(7),)),
    "scipy.stats.entropy": (lambda p, q: stats.entropy(p, q), (noise(4), noise(4, seed=1))),
    "scipy.spatial.distance.cosine": (lambda u, v: distance.cosine(u, v), (noise(4), noise(4, seed=1))),
    "scipy.integrate.cumulative_trapezoid": (
        lambda y, x: (integrate.cumulative_trapezoid(y, x, initial=0) ** 2).sum(),
        (noise(5), ramp(0, 2)),
    ),
    "scipy.signal.detrend": (lambda x: (signal.detrend(x) ** 3).sum(), (noise(7),)),
    "scipy.interpolate.interp1d": (
        lambda x, y, at: interpolate.interp1d(x, y)(at).sum(),
        (ramp(0, 2), noise(5), np.array([0.3, 1.1])),
    ),
    "pvlib.irradiance.aoi": (
        lambda tilt, azimuth, zenith: pvlib.irradiance.aoi(tilt, azimuth, zenith, 170.0).sum(),
        (30.0, 185.0, ramp(20, 70)),
    ),
    "pvlib.irradiance.haydavies": (
        lambda tilt, dhi, dni, z: pvlib.irradiance.haydavies(tilt, 180.0, dhi, dni, 1367.0, z, 170.0).sum(),
        (30.0, ramp(80, 150), ramp(500, 900), ramp(20, 70)),
    ),
    "pvlib.pvsystem.calcparams_desoto": (
        lambda e, t, a: sum(
            np.sum(np.log(p)) for p in pvlib.pvsystem.calcparams_desoto(e, t, 0.004, a, 5.1, 8e-10, 380.0, 1.06)
        ),
        (ramp(300, 900), ramp(20, 50), 2.6),
    ),
    "pvlib.pvsystem.singlediode": (
        lambda current, series: pvlib.pvsystem.singlediode(current, 6e-10, series, 300.0, 1.6)["p_mp"],
        (6.0, 0.3),
    ),
    "pvlib.iam.martin_ruiz": (lambda angle, a: pvlib.iam.martin_ruiz(angle, a).sum(), (ramp(10, 80), 0.16)),
    "pvlib.clearsky.simplified_solis": (
        lambda elevation, aod, water: pvlib.clearsky.simplified_solis(elevation, aod, water)["ghi"].sum(),
        (ramp(15, 70), 0.1, 1.3),
    ),
    "fluids.Colebrook": (lambda re, e: fluids.Colebrook(re * 1e5, e * 1e-3), (1.2, 0.4)),
    "fluids.v_terminal": (lambda d, rho: fluids.v_terminal(d * 1e-3, rho * 1e3, 1.2, 1.8e-5), (0.7, 2.6)),
    "fluids.TANK": (
        lambda d, length, h: fluids.TANK(
            D=d, L=length, sideA="conical", sideB="conical", sideA_a=0.5, sideB_a=0.5
        ).V_from_h(h),
        (1.2, 4.0, 0.45),
    ),
    "fluids.two_phase_dP": (
        lambda m, x, d: fluids.two_phase_dP(m=m, x=x, rhol=915.0, rhog=2.67, mul=1.8e-4, mug=1.4e-5, sigma=0.05, D=d),
        (0.6, 0.1, 0.05),
    ),
    "tmm.coh_tmm": (
        lambda n, d, angle: tmm.coh_tmm("s", [1, n, 3.3 + 0.3j, 1], [np.inf, 100 * d, 300, np.inf], angle, 700)["R"],
        (2.2, 1.1, 0.3),
    ),
    "tmm.ellips": (
        lambda n, d: tmm.ellips([1, n, 3.87 + 0.02j], [np.inf, 100 * d, np.inf], 1.2, 633)["psi"],
        (1.46, 0.8),
    ),
    "ht.effectiveness_from_NTU": (lambda n, c: ht.effectiveness_from_NTU(n, c, "S&T", 2), (2.5, 0.7)),
    "chemicals.flash_inner_loop": (
        lambda a, b: chemicals.flash_inner_loop([0.5, 0.3, 0.2], [a, b, 0.532])[0],
        (1.685, 0.742),
    ),
    "numpy_financial.pmt": (lambda rate, value: financial.pmt(rate / 12, 180, value), (0.075, 20.0)),
    "transforms3d.euler.euler2mat": (
        lambda a, b, c: (euler.euler2mat(a, b, c, "rzxz") * np.arange(9.0).reshape(3, 3)).sum(),
        (0.3, 0.8, -0.5),
    ),
    "colorspacious.cspace_convert": (
        lambda rgb: (colorspacious.cspace_convert(rgb, "sRGB1", "CIELab") ** 2).sum(),
        (np.array([0.7, 0.4, 0.2]),),
    ),
    "ambiance.Atmosphere": (lambda h: ambiance.Atmosphere(1e3 * h).density.sum(), (ramp(1, 25),)),
}
