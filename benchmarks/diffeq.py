"""Gradients of differential equations beside jitted diffrax and torchsde, and the costs of long solves.

Run all parts, or those named: `python benchmarks/diffeq.py [sde] [ode] [memory] [checkpoints]`. Times are the
minimum of repeated calls after compiling. A rival that is not installed is left out. The exit status is
1 if a figure is over its limit.
"""

import importlib.util
import math
import multiprocessing
import resource
import sys
import time

import numpy as np

import adjoint as ad
from adjoint.diffeq import odeint, sdeint

SPAN, DT = np.array([0.0, 1.0]), 0.01
START, TARGET = np.random.default_rng(0).random((2, 3, 4), np.float32)
WEIGHTS = 0.3 * np.random.default_rng(1).standard_normal(34, np.float32)

TIMES, RATES, POPULATIONS = np.linspace(0.0, 10.0, 101), np.array([1.5, 1.0, 3.0, 1.0]), np.array([1.0, 1.0])
RTOL, ATOL = 1e-6, 1e-9


def best(run, clock=time.perf_counter, budget=0.5):
    """CPU time is the better `clock` for one thread, but it counts the work of JAX's others late."""
    run()
    times = []
    while sum(times) < budget or len(times) < 3:
        start = clock()
        run()
        times.append(clock() - start)
    return min(times)


def network(p, y, tanh=np.tanh):
    hidden = tanh(p[:6].reshape(2, 3) @ y + p[6:8, None])
    return p[8:14].reshape(3, 2) @ hidden + p[14:17, None]


def sde_loss(p, adjoint="checkpoint", dt=DT):
    drift, diffusion = lambda t, y: network(p[:17], y), lambda t, y: network(p[17:], y)
    return np.mean((sdeint(drift, diffusion, START, SPAN, dt=dt, adjoint=adjoint)[-1] - TARGET) ** 2)


def predation(t, y, p, array=np.array):
    prey, predators = y
    return array([p[0] * prey - p[1] * prey * predators, p[3] * prey * predators - p[2] * predators])


def ode_loss(p, adjoint="checkpoint"):
    return np.sum((odeint(predation, POPULATIONS, TIMES, (p,), rtol=RTOL, atol=ATOL, adjoint=adjoint) - 1.0) ** 2)


def diffrax_sde(drawn_ahead=False):
    """Euler-Maruyama with checkpoints. The noise is diffrax's Brownian tree, or an array of all the increments."""
    import diffrax
    import jax
    import jax.numpy as jnp
    import lineax

    def loss(p, key):
        if drawn_ahead:
            walk = jnp.cumsum(DT**0.5 * jax.random.normal(key, (101, 12)), axis=0)
            path = diffrax.LinearInterpolation(jnp.linspace(0.0, 1.0, 101), walk)
        else:
            path = diffrax.VirtualBrownianTree(0.0, 1.0, DT / 2, (12,), key)
        drift = lambda t, y, p: network(p[:17], y.reshape(3, 4), jnp.tanh).ravel()
        diffusion = lambda t, y, p: lineax.DiagonalLinearOperator(network(p[17:], y.reshape(3, 4), jnp.tanh).ravel())
        terms = diffrax.MultiTerm(diffrax.ODETerm(drift), diffrax.ControlTerm(diffusion, path))
        found = diffrax.diffeqsolve(terms, diffrax.Euler(), 0.0, 1.0, DT, START.ravel(), p)
        return jnp.mean((found.ys[-1] - TARGET.ravel()) ** 2)

    with jax.enable_x64(False):
        gradient, p, key = jax.jit(jax.grad(loss)), jnp.asarray(WEIGHTS), jax.random.key(0)
        return best(lambda: gradient(p, key).block_until_ready())


def torch_sde():
    import torch
    import torchsde

    torch.set_num_threads(1)
    p, start, target = torch.tensor(WEIGHTS, requires_grad=True), torch.tensor(START.T), torch.tensor(TARGET.T)

    class Equation:
        noise_type, sde_type = "diagonal", "ito"

        def f(self, t, y):
            return network(p[:17], y.T, torch.tanh).T

        def g(self, t, y):
            return network(p[17:], y.T, torch.tanh).T

    def gradient():
        ys = torchsde.sdeint(Equation(), start, torch.tensor(SPAN, dtype=torch.float32), dt=DT, method="euler")
        return torch.autograd.grad(torch.mean((ys[-1] - target) ** 2), p)

    return best(gradient)


def diffrax_ode():
    import diffrax
    import jax
    import jax.numpy as jnp

    def loss(p):
        term = diffrax.ODETerm(lambda t, y, p: predation(t, y, p, jnp.array))
        options = {"saveat": diffrax.SaveAt(ts=TIMES), "stepsize_controller": diffrax.PIDController(RTOL, ATOL)}
        found = diffrax.diffeqsolve(term, diffrax.Dopri5(), 0.0, 10.0, None, jnp.asarray(POPULATIONS), p, **options)
        return jnp.sum((found.ys - 1.0) ** 2)

    with jax.enable_x64(True):
        gradient, p = jax.jit(jax.grad(loss)), jnp.asarray(RATES)
        np.testing.assert_allclose(ad.grad(ode_loss)(RATES), gradient(p), rtol=1e-3)
        return best(lambda: gradient(p).block_until_ready())


def compare(title, loss, point, rivals):
    gradient = ad.grad(loss, backend="native")
    times = {name: best(lambda: gradient(point, name)) for name in ("checkpoint", "direct", "backsolve")}
    print(f"{title}: " + ", ".join(f"{name} {1e6 * seconds:.0f} us" for name, seconds in times.items()))
    for rival, measure, limit in rivals:
        if importlib.util.find_spec(rival.partition(",")[0]):
            theirs = measure()
            yield f"checkpoint / {rival} ({1e6 * theirs:.0f} us)", times["checkpoint"] / theirs, limit


def sde():
    rivals = [
        ("diffrax", diffrax_sde, 0.5),
        ("diffrax, with the noise drawn ahead", lambda: diffrax_sde(drawn_ahead=True), 0.5),
        ("torchsde", torch_sde, 0.05),
    ]
    return compare("neural SDE", sde_loss, WEIGHTS, rivals)


def ode():
    return compare("Lotka-Volterra", ode_loss, RATES, [("diffrax", diffrax_ode, 0.5)])


def backsolve_peaks():
    gradient, peaks = ad.grad(sde_loss, backend="native"), []
    for steps in (10**3, 10**6):
        gradient(WEIGHTS, "backsolve", 1 / steps)
        peaks.append(
            resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        )
    return peaks


def memory():
    """In a process of its own, whose peak nothing else has raised. A process inherits the peak of its parent."""
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        short, long = pool.apply(backsolve_peaks)
    print(f"backsolve of the neural SDE peaks at {short:.0f} MB with 1e3 steps, and {long:.0f} MB with 1e6")
    yield "growth, MB", long - short, 20


def pendulum(k, steps, loop):
    angle, speed = 1.0, 0.0
    for _ in loop(range(steps)):
        speed -= 1e-3 * k * math.sin(angle)
        angle += 1e-3 * speed
    return angle


def logistic(k, steps, loop):
    u = np.linspace(0.0, 1.0, 1000)
    for _ in loop(range(steps)):
        u += k / steps * u * (1.0 - u)
    return np.sum(u)


def checkpoints():
    """The plain gradient is timed where its tape still fits in memory."""
    for f, plain_steps in ((pendulum, 10**5), (logistic, 10**3), (logistic, 10**4)):
        gradient = ad.grad(f, backend="native")
        plain = best(lambda: gradient(1.0, plain_steps, lambda steps: steps), time.process_time) / plain_steps
        ours = best(lambda: gradient(1.0, 10**5, ad.checkpointed), time.process_time) / 10**5
        print(f"{f.__name__}: {1e9 * ours:.0f} ns a step of 1e5 checkpointed, {1e9 * plain:.0f} of {plain_steps} plain")
        yield "checkpointed / plain", ours / plain, 4


def main(names):
    missed = False
    for part in (memory, checkpoints, sde, ode):
        for title, figure, limit in part() if part.__name__ in names or not names else ():
            print(f"    {title}: {figure:.3f}; the limit is {limit}", flush=True)
            missed |= figure > limit
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
