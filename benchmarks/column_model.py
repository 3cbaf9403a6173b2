"""A model of a column of air over soil, for measuring what an edit recompiles. Most of its functions are called from
several places."""

import math

import numpy as np


def saturation(t):
    c = 30.0 * t - 5.0
    water = 0.611 * math.exp(17.27 * c / (c + 237.3))
    ice = 0.611 * math.exp(21.87 * c / (c + 265.5))
    frozen = 1.0 / (1.0 + math.exp(c))
    return 0.2 * (frozen * ice + (1.0 - frozen) * water)


def stability(shear, lapse):
    richardson = lapse / (shear * shear + 0.05)
    if richardson > 0.01:
        return 1.0 / (1.0 + 10.0 * richardson / math.sqrt(1.0 + 5.0 * richardson))
    return 1.0 - 10.0 * richardson / (1.0 + 3.0 * math.sqrt(0.02 - richardson))


def limiter(a, b):
    product = a * b
    smooth = (product + math.sqrt(product * product + 1e-6)) / 2.0
    return smooth * (a + b) / (a * a + b * b + 1e-3)


def gradient(u):
    g = np.zeros_like(u)
    g[1:-1] = 0.5 * (u[2:] - u[:-2])
    g[0] = u[1] - u[0]
    g[-1] = u[-1] - u[-2]
    return g


def smooth(u, weight):
    v = u.copy()
    v[1:-1] += weight * (u[2:] - 2.0 * u[1:-1] + u[:-2])
    return v + (np.mean(u) - np.mean(v))


def positive(u):
    soft = 0.5 * (u + np.sqrt(u * u + 1e-4))
    return soft * (np.sum(u * u) + 1.0) / (np.sum(soft * soft) + 1.0)


def tridiagonal(lower, middle, upper, right):
    n = len(right)
    factor, x = np.empty(n), np.empty(n)
    factor[0], x[0] = upper[0] / middle[0], right[0] / middle[0]
    for i in range(1, n):
        pivot = middle[i] - lower[i] * factor[i - 1]
        factor[i] = upper[i] / pivot
        x[i] = (right[i] - lower[i] * x[i - 1]) / pivot
    for i in range(n - 2, -1, -1):
        x[i] -= factor[i] * x[i + 1]
    return x


def pressure(t, q):
    p, level = np.empty(len(t)), 1.0
    for i in range(len(t)):
        level *= math.exp(-0.02 / (1.0 + 0.1 * t[i] * (1.0 + 0.061 * q[i])))
        p[i] = level
    return p


def humidity(t, q):
    h = np.empty(len(t))
    for i in range(len(t)):
        h[i] = q[i] / (0.1 + saturation(t[i]))
    return h


def clouds(t, q):
    excess = smooth(humidity(t, q), 0.2) - 0.8
    return 0.5 + 0.5 * np.tanh(3.0 * excess)


def mixing(u, t):
    shear, lapse = gradient(u), gradient(t)
    k = np.empty(len(u))
    for i in range(len(u)):
        length = 0.4 * (i + 1) / (1.0 + 0.4 * (i + 1))
        k[i] = 0.05 * length * length * stability(shear[i], lapse[i])
    return smooth(k, 0.25)


def diffuse(u, k, dt):
    side = -dt * k
    return tridiagonal(side, 1.0 - 2.0 * side, side * 1.0, u)


def advect(u, w, dt):
    v = u.copy()
    for i in range(2, len(u) - 1):
        above = u[i] + 0.5 * limiter(u[i] - u[i - 1], u[i + 1] - u[i])
        below = u[i - 1] + 0.5 * limiter(u[i - 1] - u[i - 2], u[i] - u[i - 1])
        v[i] -= dt * w[i] * (above - below)
    return v


def shortwave(cover, sun):
    heat, beam = np.empty(len(cover)), sun
    for i in range(len(cover) - 1, -1, -1):
        passed = math.exp(-0.01 - 0.04 * cover[i])
        heat[i] = 0.3 * beam * (1.0 - passed)
        beam *= passed
    return heat


def longwave(t, q):
    emission, depth = (0.9 + 0.1 * t) ** 4, 1.0 - np.exp(-0.05 - 0.1 * q * q)
    net, up = np.empty(len(t)), emission[0]
    for i in range(len(t)):
        net[i] = depth[i] * (up - 1.1 * emission[i])
        up += depth[i] * (emission[i] - up)
    return net


def radiation(t, q, sun):
    return shortwave(clouds(t, q), sun) + longwave(t, q) + 0.1 * longwave(smooth(t, 0.3), q)


def condense(t, q, dt):
    warmer, drier = t.copy(), q.copy()
    for i in range(len(t)):
        excess = q[i] - saturation(t[i])
        rain = dt * 0.1 * math.log(1.0 + math.exp(4.0 * excess))
        warmer[i] += 0.4 * rain
        drier[i] -= rain
    return warmer, positive(drier)


def surface(u, t, q, soil):
    drag = 0.02 * math.sqrt(u[0] * u[0] + 0.1) * stability(u[0], t[0] - soil[0])
    return drag * (soil[0] - t[0]), drag * (saturation(soil[0]) - q[0])


def ground(soil, flux, dt):
    forced = soil.copy()
    forced[0] -= dt * flux
    return diffuse(forced, 0.1 + 0.05 * np.tanh(soil), dt)


def convection(t, q):
    buoyancy = gradient(t * pressure(t, q) ** -0.286)
    return 0.1 * np.tanh(smooth(buoyancy, 0.15)) * clouds(t, q)


def dynamics(u, t, q, dt):
    w = convection(t, q)
    return advect(u, w, dt), advect(t, w, dt), positive(advect(q, w, dt))


def turbulence(u, t, q, dt):
    k = mixing(u, t)
    return diffuse(u, k, dt), diffuse(t, k, dt), diffuse(q, mixing(q, t), dt)


def physics(u, t, q, soil, sun, dt):
    sensible, latent = surface(u, t, q, soil)
    t, q = condense(t + dt * radiation(t, q, sun), q, dt)
    t[0] += dt * sensible
    q[0] += dt * latent
    return t, q, ground(soil, sensible + latent, dt)


def step(u, t, q, soil, sun, dt):
    u, t, q = dynamics(u, t, q, 0.5 * dt)
    u, t, q = turbulence(u, t, q, dt)
    t, q, soil = physics(u, t, q, soil, sun, dt)
    u, t, q = dynamics(u, t, q, 0.5 * dt)
    return u, t, q, soil


def misfit(t, q):
    return np.mean((humidity(t, q) - 0.7) ** 2) + np.sum(gradient(pressure(t, q)) ** 2)


def loss(x):
    u, t, q, soil = smooth(x, 0.1), 1.0 - 0.5 * x, positive(0.4 * x * x), 0.9 * x
    total = misfit(t, q)
    for _ in range(3):
        u, t, q, soil = step(u, t, q, soil, 0.0, 0.2)
    for hour in range(12):
        u, t, q, soil = step(u, t, q, soil, math.sin(0.25 * hour), 0.1)
        total += 0.5 * misfit(t, q)
    return total + np.sum(radiation(t, q, 1.0) ** 2)
