"""More calls into published packages, in the form of `calls.py`. Run them with `run.py --calls more_calls.py`."""

import colorsys
import statistics

import numpy as np
from calls import distance, fluids, integrate, noise, optional, pvlib, ramp, signal, stats, tmm

special, optimize, spatial = optional("scipy.special"), optional("scipy.optimize"), optional("scipy.spatial")
constants, linalg = optional("scipy.constants"), optional("scipy.linalg")
LAYERS = [np.inf, 100, 300, np.inf]


def total(parts):
    """One number from all the items of a tuple or dict."""
    return sum(
        np.sum(np.tanh(part / 500) + 1e-3 * part) for part in (parts.values() if isinstance(parts, dict) else parts)
    )


CALLS = {
    "colorsys.hsv_to_rgb": (lambda h, s, v: total(colorsys.hsv_to_rgb(h, s, v)), (0.3, 0.6, 0.8)),
    "statistics.fmean": (lambda x: statistics.fmean(x) + statistics.geometric_mean(x), (noise(4),)),
    "statistics.median": (lambda x: statistics.median(x) + statistics.quantiles(x)[0], (noise(6),)),
    "statistics.correlation": (lambda x, y: statistics.correlation(x, y), (noise(4), noise(4, seed=1))),
    "statistics.linear_regression": (lambda x, y: statistics.linear_regression(x, y).slope, (noise(4), ramp(0, 1, 4))),
    "statistics.NormalDist.inv_cdf": (lambda m, s, p: statistics.NormalDist(m, s).inv_cdf(p), (0.3, 1.2, 0.8)),
    "numpy.polynomial.Chebyshev": (lambda c, x: (np.polynomial.Chebyshev(c) ** 2).integ()(x), (noise(3), 0.4)),
    "numpy.polynomial.legendre.legfit": (lambda y: np.polynomial.legendre.legfit(ramp(0, 1), y, 2)[1], (noise(5),)),
    "numpy.cov": (lambda x, w: np.cov(x, aweights=w).sum(), (noise(2, 5), noise(5, seed=1))),
    "scipy.optimize.rosen_der": (lambda x: optimize.rosen_der(x).sum() + optimize.rosen_hess(x).sum(), (noise(4),)),
    "scipy.optimize.fixed_point": (lambda a: optimize.fixed_point(lambda x: np.cos(a * x), 0.5)[()], (0.8,)),
    "scipy.optimize.minimize": (
        lambda a: optimize.minimize(lambda x: np.sum((x - a) ** 2 + np.cosh(x)), np.zeros(2), tol=1e-12).fun,
        (noise(2),),
    ),
    "scipy.integrate.trapezoid": (lambda y, x: integrate.trapezoid(y, x), (noise(5), ramp(0, 2))),
    "scipy.integrate.cumulative_simpson": (
        lambda y, x: integrate.cumulative_simpson(y, x=x).sum(),
        (noise(5), ramp(0, 2)),
    ),
    "scipy.special.logsumexp": (
        lambda x, b: special.logsumexp(x, b=b, return_sign=True)[0],
        (noise(4), noise(4, seed=1)),
    ),
    "scipy.spatial.distance.canberra": (
        lambda u, v: distance.canberra(u, v) + distance.braycurtis(u, v) + distance.seuclidean(u, v, u),
        (noise(4), noise(4, seed=1)),
    ),
    "scipy.spatial.transform.Rotation": (
        lambda v: spatial.transform.Rotation.from_rotvec(v).apply([1.0, 2.0, 3.0])[0],
        (noise(3),),
    ),
    "scipy.constants.convert_temperature": (lambda t: constants.convert_temperature(t, "C", "F").sum(), (noise(3),)),
    "scipy.signal.bilinear": (lambda b, a: total(signal.bilinear(b, a, 3.0)), (noise(2), noise(3, seed=1))),
    "scipy.signal.windows.gaussian": (lambda s: signal.windows.gaussian(7, s).sum(), (1.3,)),
    "scipy.signal.chirp": (lambda t, f: signal.chirp(t, 1.0, 2.0, f).sum(), (ramp(0, 1), 3.0)),
    "scipy.stats.zscore": (lambda x: (stats.zscore(x) ** 3).sum() + stats.gmean(x), (noise(5),)),
    "scipy.stats.pearsonr": (lambda x, y: stats.pearsonr(x, y).statistic, (noise(5), noise(5, seed=1))),
    "scipy.stats.trim_mean": (lambda x: stats.trim_mean(x, 0.2) + stats.iqr(x), (noise(7),)),
    "scipy.linalg.sinm": (lambda a: linalg.sinm(a).sum(), (noise(2, 2),)),
    "pvlib.irradiance.get_total_irradiance": (
        lambda tilt, z, dni: total(pvlib.irradiance.get_total_irradiance(tilt, 180.0, z, 170.0, dni, 600.0, 100.0)),
        (30.0, ramp(20, 70), ramp(500, 900)),
    ),
    "pvlib.irradiance.perez": (
        lambda dhi, dni, z: pvlib.irradiance.perez(30.0, 180.0, dhi, dni, 1367.0, z, 170.0, 1.5).sum(),
        (ramp(80, 150), ramp(500, 900), ramp(20, 70)),
    ),
    "pvlib.irradiance.erbs": (lambda ghi, z: total(pvlib.irradiance.erbs(ghi, z, 100)), (ramp(300, 500), ramp(20, 60))),
    "pvlib.irradiance.disc": (lambda ghi, z: total(pvlib.irradiance.disc(ghi, z, 100)), (ramp(300, 500), ramp(20, 60))),
    "pvlib.clearsky.ineichen": (lambda z, t: total(pvlib.clearsky.ineichen(z, 1.5, t)), (ramp(20, 70), 3.0)),
    "pvlib.clearsky.bird": (lambda z, w: total(pvlib.clearsky.bird(z, 1.5, 0.1, 0.08, w)), (ramp(20, 70), 1.4)),
    "pvlib.tracking.singleaxis": (
        lambda z, azimuth, gcr: total(pvlib.tracking.singleaxis(z, azimuth, gcr=gcr)),
        (ramp(20, 80), ramp(95, 130), 0.4),
    ),
    "pvlib.singlediode.bishop88_mpp": (
        lambda current, series: pvlib.singlediode.bishop88_mpp(current, 6e-10, series, 300.0, 1.6)[2],
        (6.0, 0.3),
    ),
    "pvlib.pvsystem.v_from_i brentq": (
        lambda i, series: pvlib.pvsystem.v_from_i(i, 6.0, 6e-10, series, 300.0, 1.6, method="brentq").sum(),
        (ramp(1, 5), 0.3),
    ),
    "pvlib.pvsystem.v_from_i": (
        lambda i, series: pvlib.pvsystem.v_from_i(i, 6.0, 6e-10, series, 300.0, 1.6).sum(),
        (ramp(1, 5), 0.3),
    ),
    "pvlib.inverter.pvwatts": (lambda p, rated: pvlib.inverter.pvwatts(p, rated).sum(), (ramp(20, 120), 100.0)),
    "pvlib.iam.marion_integrate": (
        lambda tilt, b: pvlib.iam.marion_integrate(lambda angle: pvlib.iam.ashrae(angle, b), tilt, "sky", 20),
        (23.0, 0.05),
    ),
    "pvlib.iam.interp": (lambda angle, y: pvlib.iam.interp(angle, ramp(0, 90), y).sum(), (ramp(5, 80), noise(5))),
    "pvlib.solarposition.solar_azimuth_analytical": (
        lambda latitude, hour: pvlib.solarposition.solar_azimuth_analytical(
            latitude, hour, 0.2, pvlib.solarposition.solar_zenith_analytical(latitude, hour, 0.2)
        ).sum(),
        (0.7, ramp(0.2, 1)),
    ),
    "pvlib.spa.solar_position": (
        lambda latitude, longitude: pvlib.spa.solar_position(
            np.array([1.5e9]), latitude, longitude, 100.0, 1013.0, 12.0, 67.0, 0.5667, numthreads=1
        )[0].sum(),
        (40.0, 100.0),
    ),
    "pvlib.spectrum.spectral_factor_firstsolar": (
        lambda water, mass: pvlib.spectrum.spectral_factor_firstsolar(water, mass, "cdte").sum(),
        (ramp(0.5, 3), ramp(1, 3)),
    ),
    "pvlib.shading.masking_angle_passias": (
        lambda tilt, gcr: pvlib.shading.masking_angle_passias(tilt, gcr).sum(),
        (ramp(10, 50), 0.4),
    ),
    "pvlib.bifacial.infinite_sheds": (
        lambda tilt, gcr: pvlib.bifacial.infinite_sheds.get_irradiance_poa(
            tilt, 180.0, ramp(20, 60), 170.0, gcr, 1.5, 5.0, 600.0, 100.0, 700.0, 0.2
        )["poa_global"].sum(),
        (30.0, 0.4),
    ),
    "fluids.isothermal_gas": (
        lambda f, d: fluids.isothermal_gas(11.3, f / 100, P1=1e6, P2=9e5, L=1000, D=d),
        (0.2, 0.5),
    ),
    "fluids.isothermal_gas for P2": (
        lambda m: fluids.isothermal_gas(11.3, 0.00185, P1=1e6, L=1000, D=0.5, m=100 * m) / 1e5,
        (1.45,),
    ),
    "fluids.differential_pressure_meter_solver": (
        lambda d, p: fluids.differential_pressure_meter_solver(
            D=0.07366,
            D2=d / 10,
            P1=2e5,
            P2=p * 1e5,
            rho=999.1,
            mu=0.0011,
            k=1.33,
            meter_type="ISO 5167 orifice",
            taps="D",
        ),
        (0.5, 1.83),
    ),
    "fluids.size_control_valve_l": (
        lambda q, p: fluids.size_control_valve_l(965.4, 70.1e3, 22120e3, 3.1e-4, 680e3, p * 1e5, q, 0.15, 0.15, 0.1),
        (0.1, 2.2),
    ),
    "fluids.TANK.h_from_V": (
        lambda d, v: fluids.TANK(D=d, L=4.0, sideA="conical", sideA_a=0.3).h_from_V(v, "brenth"),
        (1.2, 2.0),
    ),
    "fluids.bend_rounded": (
        lambda d, angle: fluids.bend_rounded(d, angle, rc=20.0, Re=1e5, method="Miller"),
        (4.0, 33.0),
    ),
    "fluids.contraction_conical": (
        lambda d: fluids.contraction_conical(0.1, d, l=0.04, Re=1e6, method="Idelchik"),
        (0.04,),
    ),
    "fluids.Beggs_Brill": (
        lambda m, x: fluids.Beggs_Brill(m, x, 915.0, 2.67, 1.8e-4, 1.4e-5, 0.0487, 1e7, 0.05, 5.0),
        (0.6, 0.1),
    ),
    "fluids.ATMOSPHERE_NRLMSISE00": (lambda z: fluids.ATMOSPHERE_NRLMSISE00(1e3 * z, 45.0, 45.0, 150).T, (12.0,)),
    "fluids.PSDLognormal": (lambda s, d: fluids.PSDLognormal(d_characteristic=d, s=s).pdf(1.0), (0.5, 1.3)),
    "fluids.nearest_pipe": (lambda q: q * fluids.nearest_pipe(Di=0.021 * q)[1], (1.01,)),
    "tmm.inc_tmm": (
        lambda n, angle: tmm.inc_tmm("p", [1, n, 3.3 + 0.01j, 1], LAYERS, ["i", "c", "i", "i"], angle, 700)["R"],
        (2.2, 0.3),
    ),
    "tmm.absorp_in_each_layer": (
        lambda n, k: tmm.absorp_in_each_layer(tmm.coh_tmm("p", [1, n, 3.3 + 1j * k, 1], LAYERS, 0.3, 700))[2],
        (2.2, 0.3),
    ),
    "tmm.position_resolved": (
        lambda n, z: tmm.position_resolved(1, z, tmm.coh_tmm("s", [1, n + 0.2j, 3.3, 1], LAYERS, 0.3, 700))["absor"],
        (2.2, 30.0),
    ),
    "tmm.unpolarized_RT": (
        lambda n, angle: tmm.unpolarized_RT([1.5, n, 1.1, 1.6], LAYERS, angle, 700)["R"],
        (2.2, 1.0),
    ),
}
