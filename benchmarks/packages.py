"""Published packages doing their main job, called as their own documentation calls them.

Each case builds the package's model from one array, runs it, and reduces the result to a float.
Run with `run_programs.py`.
"""

import math
import random

import numpy as np

CASES = []


def case(needs, *start):
    def register(function):
        CASES.append((function, np.array(start, dtype=float), needs))
        return function

    return register


# Energy and water, on pandas


@case("pvlib", 25.0, 170.0, 5000.0, -0.004)
def pvlib_model_chain(x):
    """A clear day's yield of a roof, by tilt, azimuth, rating and temperature coefficient."""
    import pandas as pd
    from pvlib import location, modelchain, pvsystem

    site = location.Location(40.0, -3.7, altitude=650.0)
    weather = site.get_clearsky(
        pd.date_range("2021-05-10 07:00", periods=11, freq="h", tz="UTC"), model="simplified_solis"
    )
    roof = pvsystem.PVSystem(
        surface_tilt=x[0],
        surface_azimuth=x[1],
        module_parameters={"pdc0": x[2], "gamma_pdc": x[3]},
        inverter_parameters={"pdc0": 6000.0},
        temperature_model_parameters={"a": -3.5, "b": -0.07, "deltaT": 3.0},
    )
    chain = modelchain.ModelChain(roof, site, aoi_model="physical", spectral_model="no_loss")
    chain.run_model(weather)
    return float(chain.results.ac.sum())


@case("pyfao56", 1.1, 0.26, 0.11, 0.3)
def pyfao56_water_balance(x):
    """Forty days of a crop's soil water, by crop coefficient, field capacity, wilting point and root depth."""
    import pyfao56

    crop = pyfao56.Parameters(
        Kcbmid=x[0], thetaFC=x[1], thetaWP=x[2], theta0=0.2, Zrini=x[3], Lini=8, Ldev=15, Lmid=12, Lend=10
    )
    weather = pyfao56.Weather()
    weather.z, weather.lat, weather.wndht = 360.0, 33.0, 2.0
    for day in range(120, 160):
        rain = 14.0 if day % 9 == 0 else 0.0
        weather.wdata.loc[f"2020-{day}"] = [25.0, 31.0, 15.0, 1.1, 8.0, 70.0, 25.0, 2.2, rain, 5.0 + math.sin(day), "M"]
    model = pyfao56.Model("2020-120", "2020-159", crop, weather)
    model.run()
    return float(model.odata["ETa"].sum())


# Thermodynamics, with nonlinear solves


@case("iapws", 8.0, 760.0, 0.012, 0.86)
def iapws_rankine_cycle(x):
    """A steam cycle's efficiency, by boiler pressure and temperature, condenser pressure and turbine efficiency."""
    from iapws import IAPWS97

    condensate = IAPWS97(P=x[2], x=0)
    feed = IAPWS97(P=x[0], s=condensate.s)
    steam = IAPWS97(P=x[0], T=x[1])
    exhaust = IAPWS97(P=x[2], s=steam.s)
    return (x[3] * (steam.h - exhaust.h) - (feed.h - condensate.h)) / (steam.h - feed.h)


@case("thermo", 250.0, 2.5, 0.45, 0.02)
def thermo_flash(x):
    """The vapour fraction of a Peng-Robinson mixture, by temperature, pressure, feed and an interaction parameter."""
    from thermo import (
        PRMIX,
        CEOSGas,
        CEOSLiquid,
        ChemicalConstantsPackage,
        FlashVL,
        HeatCapacityGas,
        PropertyCorrelationsPackage,
    )

    critical = {"Tcs": [190.6, 305.3, 425.1], "Pcs": [4.599e6, 4.872e6, 3.796e6], "omegas": [0.011, 0.099, 0.2]}
    constants = ChemicalConstantsPackage(MWs=[16.04, 30.07, 58.12], CASs=["74-82-8", "74-84-0", "106-97-8"], **critical)
    capacities = [HeatCapacityGas(poly_fit=(50.0, 1000.0, [0.05, base])) for base in (21.0, 37.0, 83.0)]
    correlations = PropertyCorrelationsPackage(constants, HeatCapacityGases=capacities, skip_missing=True)
    state = critical | {"kijs": [[0.0, 0.0, x[3]], [0.0, 0.0, 0.0], [x[3], 0.0, 0.0]]}
    gas = CEOSGas(PRMIX, state, HeatCapacityGases=capacities)
    liquid = CEOSLiquid(PRMIX, state, HeatCapacityGases=capacities)
    return (
        FlashVL(constants, correlations, gas=gas, liquid=liquid)
        .flash(T=x[0], P=1e6 * x[1], zs=[x[2], 0.25, 0.75 - x[2]])
        .VF
    )


# Differential equations, on scipy.integrate


@case("control", 4.0, 1.5, 0.3)
def control_pendulum_loop(x):
    """The cost of steadying a pendulum, by two gains and its friction; the package calls solve_ivp."""
    import control

    def swing(t, state, torque, params):
        return np.array([state[1], torque[0] - 9.81 * np.sin(state[0]) - params["friction"] * state[1]])

    plant = control.nlsys(swing, None, inputs=1, outputs=2, states=2, params={"friction": x[2]})
    loop = control.feedback(plant, control.ss([], [], [], [[x[0], x[1]]]))
    response = control.input_output_response(
        loop, np.linspace(0.0, 2.0, 21), 0.0, [1.0, 0.0], solve_ivp_kwargs={"rtol": 1e-7, "atol": 1e-9}
    )
    return float(np.sum(response.outputs**2))


@case("seirsplus", 0.4, 0.2, 0.1)
def seirsplus_epidemic(x):
    """The share infected after sixty days, by rates of transmission, onset and recovery (solve_ivp)."""
    from seirsplus.models import SEIRSModel

    model = SEIRSModel(initN=100000, beta=x[0], sigma=x[1], gamma=x[2], initI=100)
    model.run(T=60, dt=1)
    return float(model.numI[-1]) / 1e5


@case("fluids", 0.002, 2300.0, 1.2)
def fluids_falling_grain(x):
    """How far grains fall in a second, by size and the two densities; the package calls odeint."""
    from fluids.drag import integrate_drag_sphere

    sizes = x[0] * np.linspace(1.0, 2.0, 5)
    falls = [
        integrate_drag_sphere(size, x[1], x[2], 1.8e-5, t=1.0, V=0.5, Method="Barati", distance=True) for size in sizes
    ]
    return float(sum(distance for _, distance in falls))


# Structures, fields and networks, on scipy.sparse


@case("scikit-fem", 1.0, 0.6, 2.0)
def skfem_poisson(x):
    """The mean temperature of a heated plate, by two terms of its conductivity and the source."""
    import skfem
    from skfem.helpers import dot, grad

    basis = skfem.Basis(skfem.MeshTri().refined(4), skfem.ElementTriP1())
    stiffness = skfem.BilinearForm(lambda u, v, w: (x[0] + x[1] * w.x[0]) * dot(grad(u), grad(v))).assemble(basis)
    load = skfem.LinearForm(lambda v, w: x[2] * v).assemble(basis)
    return float(skfem.solve(*skfem.condense(stiffness, load, D=basis.get_dofs())).mean())


@case("PYPOWER", 1.05, 1.1, 150.0)
def pypower_load_flow(x):
    """The losses of a nine-bus grid, by load, line resistance and one generator's output; Newton's method."""
    from pypower.api import case9, ppoption, runpf

    grid = case9()
    grid["bus"][:, 2] *= x[0]
    grid["branch"][:, 2] *= x[1]
    grid["gen"] = grid["gen"].astype(float)
    grid["gen"][1, 1] = x[2]
    solved, _ = runpf(grid, ppoption(VERBOSE=0, OUT_ALL=0, PF_TOL=1e-12))
    return float(np.sum(solved["branch"][:, 13] + solved["branch"][:, 15]))


@case("networkx", *np.linspace(0.5, 2.0, 12))
def networkx_pagerank(x):
    """One node's rank in a weighted graph; the package builds a sparse matrix."""
    import networkx as nx

    graph = nx.DiGraph()
    for i in range(30):
        for hop in (1, 4, 9):
            graph.add_edge(i, (i * i + hop) % 30, weight=x[(i + hop) % 12])
    return nx.pagerank(graph, tol=1e-12, max_iter=500)[4]


@case("networkx", *(1.0 + np.sin(np.arange(12.0)) ** 2))
def networkx_travel_times(x):
    """The mean shortest journey in a grid of streets."""
    import networkx as nx

    streets = nx.grid_2d_graph(6, 6)
    for k, (a, b) in enumerate(streets.edges):
        streets[a][b]["minutes"] = x[k % 12] * (1.0 + 0.013 * k)
    return nx.average_shortest_path_length(streets, weight="minutes")


# Events and agents


@case("simpy", 1.0, 1.6, 0.4)
def simpy_workshop(x):
    """The mean stay in a workshop with two benches, by the gap between arrivals, the work and the set-up time."""
    import simpy

    draws, stays = random.Random(3), []
    world = simpy.Environment()
    benches = simpy.Resource(world, capacity=2)

    def job():
        arrived = world.now
        with benches.request() as turn:
            yield turn
            yield world.timeout(x[2] + x[1] * draws.random())
        stays.append(world.now - arrived)

    def arrivals():
        for _ in range(100):
            yield world.timeout(draws.expovariate(1.0 / x[0]))
            world.process(job())

    world.process(arrivals())
    world.run()
    return sum(stays) / len(stays)


# Climate and orbits


@case("climlab", 0.55, 210.0, 2.0)
def climlab_energy_balance(x):
    """The mean temperature after twenty steps, by heat transport and two terms of outgoing radiation."""
    import climlab

    model = climlab.EBM_annual(num_lat=18, D=x[0], A=x[1], B=x[2])
    for _ in range(20):
        model.step_forward()
    return float(np.mean(np.asarray(model.Ts)))


@case("fair", 1.2, 8.0, 10.0)
def fair_warming(x):
    """The warming after thirty years, by feedback, the surface's heat capacity and emissions."""
    from fair import FAIR
    from fair.interface import fill, initialise
    from fair.io import read_properties

    model = FAIR(ghg_method="myhre1998")
    model.define_time(2000, 2030, 1)
    model.define_scenarios(["steady"])
    model.define_configs(["central"])
    species, properties = read_properties(species=["CO2", "CH4", "N2O"])
    properties["CO2"]["input_mode"] = "emissions"
    model.define_species(species, properties)
    model.allocate()
    model.fill_species_configs()
    for gas, emitted, present in (("CO2", 4.0 * x[2], 370.0), ("CH4", 300.0, 1750.0), ("N2O", 10.0, 316.0)):
        fill(model.emissions, emitted, specie=gas)
        initialise(model.concentration, present, specie=gas)
    for state in (model.forcing, model.temperature, model.cumulative_emissions, model.airborne_emissions):
        initialise(state, 0.0)
    fill(model.climate_configs["ocean_heat_transfer"], np.array([x[0], 1.6, 0.9]))
    fill(model.climate_configs["ocean_heat_capacity"], np.array([x[1], 14.0, 100.0]))
    fill(model.climate_configs["deep_ocean_efficacy"], 1.1)
    model.run(progress=False)
    return float(model.temperature[-1, 0, 0, 0])


@case("sgp4", 3.0e-4, 0.01, 0.9, 0.066)
def sgp4_orbit(x):
    """A satellite's mean height over the equator's plane, by drag, eccentricity, inclination and mean motion."""
    from sgp4.model import WGS72, Satrec

    satellite = Satrec()
    satellite.sgp4init(WGS72, "i", 1, 25000.5, x[0], 0.0, 0.0, x[1], 1.0, x[2], 0.3, x[3], 2.0)
    total = 0.0
    for minutes in range(0, 600, 3):
        _, position, _ = satellite.sgp4_tsince(float(minutes))
        total += position[2] ** 2
    return math.sqrt(total / 200)


# Signals, circuits and measurement


@case("control", 2.0, 0.8, 0.3)
def control_step_response(x):
    """The squared error of a PID loop after a step, by its three gains."""
    import control

    plant = control.tf([1.0], [1.0, 3.0, 3.0, 1.0])
    regulator = control.tf([x[2], x[0], x[1]], [0.05, 1.0, 0.0])
    response = control.step_response(control.feedback(regulator * plant), np.linspace(0.0, 15.0, 151))
    return float(np.sum((response.outputs - 1.0) ** 2))


@case("statsmodels", *(1.0 + 0.3 * np.cos(np.arange(20.0))))
def statsmodels_glm(x):
    """A Poisson regression's slope, by the covariate of each observation."""
    import statsmodels.api as sm

    counts = np.array([3.0, 5, 2, 1, 2, 4, 6, 4, 2, 0, 1, 3, 5, 7, 3, 1, 2, 2, 4, 6])
    return float(sm.GLM(counts, sm.add_constant(x), family=sm.families.Poisson()).fit(tol=1e-12).params[1])


@case("pint", 2.0, 35.0, 0.3)
def pint_cooling_tank(x):
    """A tank's temperature after an hour, with units, by its volume, film coefficient and heater."""
    import pint

    units = pint.get_application_registry()
    capacity = x[0] * units.litre * (998.0 * units("kg/m**3")) * (4.18 * units("kJ/kg/K"))
    film = x[1] * units("W/m**2/K") * (900.0 * units("cm**2"))
    excess = 60.0 * units.kelvin
    for _ in range(60):
        excess = excess + ((x[2] * units.kilowatt - film * excess) / capacity * (1.0 * units.minute)).to("K")
    return float(excess.magnitude)
