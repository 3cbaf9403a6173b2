"""The workloads rewritten for JAX (float64); each is the fastest of the several forms that were timed."""

import os
import types

import array_workloads
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from workloads import WORKLOADS, gmm_constant

# Read when JAX first computes. The second flag compiles a whole scan to one kernel instead of dispatching
# each operation in it. Set XLA_FLAGS to the empty string for stock JAX.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_cpu_prefer_vector_width=512 --xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000",
)
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)


def remat(step):
    """Recompute a scan step in the backward pass: often faster than storing its intermediates."""
    return jax.checkpoint(step, prevent_cse=False)


def gmm(alphas, means, icf, x, gamma, m):
    """All components' triangular factors applied in one matrix product."""
    (n, d), k = x.shape, len(alphas)
    (cols, rows), diag = np.triu_indices(d, 1), np.arange(d)
    q = jnp.zeros((k, d, d)).at[:, rows, cols].set(icf[:, d:]).at[:, diag, diag].set(jnp.exp(icf[:, :d]))
    z = (q.reshape(k * d, d) @ x.T).reshape(k, d, n) - q @ means[..., None]
    logdet = icf[:, :d].sum(1)
    terms = (alphas + logdet)[:, None] - 0.5 * (z * z).sum(1)
    prior = 0.5 * gamma**2 * (q * q).sum() - m * logdet.sum()
    return jax.nn.logsumexp(terms, 0).sum() - n * jax.nn.logsumexp(alphas) + prior + gmm_constant(n, d, k, gamma, m)


def bundle(cams, points, weights, cam_of, point_of, seen):
    """Trigonometry once per camera, then one contiguous vector per coordinate."""
    angle2 = (cams[:, :3] ** 2).sum(1)
    still = angle2 == 0.0
    angle2 = jnp.where(still, 1.0, angle2)
    angle = jnp.sqrt(angle2)
    c, s = jnp.where(still, 1.0, jnp.cos(angle)), jnp.where(still, 1.0, jnp.sin(angle) / angle)
    table = *cams.T, c, s, (1.0 - c) / angle2
    rx, ry, rz, ox, oy, oz, focal, u0, v0, k1, k2, c, s, t = (a[cam_of] for a in table)
    x, y, z = (a[point_of] - o for a, o in zip(points.T, (ox, oy, oz)))
    t = t * (rx * x + ry * y + rz * z)
    depth = c * z + s * (rx * y - ry * x) + t * rz
    u = (c * x + s * (ry * z - rz * y) + t * rx) / depth
    v = (c * y + s * (rz * x - rx * z) + t * ry) / depth
    r2 = u * u + v * v
    zoom = focal * (1.0 + r2 * (k1 + k2 * r2))
    w2 = weights**2
    return (w2 * ((zoom * u + u0 - seen[:, 0]) ** 2 + (zoom * v + v0 - seen[:, 1]) ** 2) + (1.0 - w2) ** 2).sum()


def lstm(weight, bias, extra, state, sequence):
    """One scan per layer, with the gates that depend only on the input computed outside it."""
    x = sequence[:-1] * extra[0]
    for w, b, hidden, cell in zip(weight, bias, *state):

        def step(carry, gates):
            (h, c), (forget, outgate) = carry, gates
            c = c * forget + jax.nn.sigmoid(h * w[1] + b[1]) * jnp.tanh(h * w[3] + b[3])
            h = outgate * jnp.tanh(c)
            return (h, c), h

        _, x = lax.scan(step, (hidden, cell), (jax.nn.sigmoid(x * w[0] + b[0]), jax.nn.sigmoid(x * w[2] + b[2])))
    out = x * extra[1] + extra[2]
    return -(sequence[1:] * (out - jnp.log(2.0 + jnp.exp(out).sum(1, keepdims=True)))).mean()


def seidel(u0, source, k, sweeps):
    """A wavefront: the grid is skewed so that each anti-diagonal, whose points are independent, is a row."""
    n, m = u0.shape

    def skew(a, xp=jnp):
        return xp.pad(a, ((0, 0), (0, n))).ravel()[: n * (n + m - 1)].reshape(n, n + m - 1).T

    inner, source = skew(np.pad(np.ones((n - 2, m - 2)), 1), np), skew(source)

    def diagonal(behind, row):
        known, coupling = row
        new = known + coupling * (behind + jnp.pad(behind[:-1], (1, 0)))
        return new, new

    def sweep(u, _):
        ahead = jnp.roll(u, -1, 0)
        known = jnp.where(inner > 0, 0.25 * (ahead + jnp.roll(ahead, -1, 1) + source - k * u**3), u)
        return lax.scan(diagonal, jnp.zeros(n), (known, 0.25 * inner))[1], None

    u, _ = lax.scan(remat(sweep), skew(u0), length=sweeps)
    return (u * u).sum() / (n * m)


def nbody(pos0, vel0, mass, soft, dt, steps):
    """All pairs at once; distances and the sum over partners are matrix products."""

    def step(carry, _):
        pos, vel = carry
        pos = pos + 0.5 * dt * vel
        norm, one = (pos * pos).sum(0), jnp.ones_like(mass)
        r2 = jnp.vstack([-2.0 * pos, norm + soft**2, one]).T @ jnp.vstack([pos, one, norm])
        sums = jnp.vstack([mass * pos, mass]) @ lax.rsqrt(r2) ** 3
        vel = vel + dt * (sums[:3] - pos * sums[3])
        return (pos + 0.5 * dt * vel, vel), None

    (pos, _), _ = lax.scan(remat(step), (pos0.T, vel0.T), length=steps)
    return (mass * pos * pos).sum()


def cholesky(cov, y, panel=30):
    """Column-by-column elimination in panels, with y as an extra row so that the solve comes along."""
    a = jnp.vstack([cov, y]).T
    loss = 0.0
    while len(a):
        size = min(panel, len(a))

        def eliminate(block, j):
            pivot = jnp.sqrt(block[j, j])
            column = jnp.where(jnp.arange(block.shape[1]) > j, block[j] / pivot, 0.0)
            return block - jnp.outer(column[:size], column), (column[size:], pivot)

        _, (done, pivots) = lax.scan(eliminate, a[:size], jnp.arange(size))
        loss += (0.5 * done[:, -1] ** 2 + jnp.log(pivots)).sum()
        a = a[size:, size:] - done[:, :-1].T @ done
    return loss


def pendulum(theta, omega, damping, drive, stiffness, t_end):
    """A scan whose steps past t_end are masked, with a bound just above the true count; NaN if it falls short."""

    def step(carry, _):
        t, theta, omega, total = carry
        wall = jnp.where(theta < -0.5, stiffness * (theta + 0.5), 0.0)
        torque = drive * jnp.cos(0.8 * t) - jnp.sin(theta) - damping * omega - wall
        dt = jnp.where(t < t_end, jnp.minimum(4e-4 / jnp.maximum(abs(omega), 0.4), t_end - t), 0.0)
        omega = omega + dt * torque
        theta = theta + dt * omega
        return (t + dt, theta, omega, total + dt * theta * theta), None

    (t, _, _, total), _ = lax.scan(remat(step), (0.0, theta, omega, 0.0), length=int(1120 * t_end) + 3000)
    return jnp.where(t < t_end, jnp.nan, total / t_end)


def burgers(u0, nu, target, dx, dt, steps):
    """A scan over the stencil."""

    def step(u, _):
        advection = u[1:-1] * (u[2:] - u[:-2]) * (0.5 / dx)
        diffusion = (u[2:] - 2.0 * u[1:-1] + u[:-2]) * (nu / dx**2)
        return u + jnp.pad(dt * (diffusion - advection), 1), None

    u, _ = lax.scan(remat(step), u0, length=steps)
    return dx * ((u - target) ** 2).sum()


def mlp(w1, b1, w2, b2, w3, b3, x, y):
    """As in NumPy."""
    h = jnp.tanh(x @ w1 + b1)
    h = jnp.tanh(h @ w2 + b2)
    return ((h @ w3 + b3 - y) ** 2).mean()


def logsumexp(x):
    """The library function."""
    return jax.nn.logsumexp(x)


def with_jax_numpy(module):
    """The functions of a module, with `jax.numpy` for its `np`."""
    namespace = vars(module) | {"np": jnp}
    functions = {name: f for name, f in namespace.items() if isinstance(f, types.FunctionType)}
    namespace.update({name: types.FunctionType(f.__code__, namespace) for name, f in functions.items()})
    return namespace


# The array workloads run as they are, but for those below, whose loops become scans.
ARRAYS = with_jax_numpy(array_workloads)


def gray_scott(u, v, feed, kill, steps):
    (u, v), _ = lax.scan(remat(lambda state, _: (ARRAYS["react"](*state, feed, kill), None)), (u, v), length=steps)
    return jnp.mean(v * v)


def hidden_markov(logits, means, observed):
    transition = jax.nn.softmax(logits)

    def step(belief, y):
        belief = (belief @ transition) * jnp.exp(-0.5 * (y - means) ** 2)
        return belief / belief.sum(), jnp.log(belief.sum())

    return lax.scan(step, jnp.ones(len(means)) / len(means), observed)[1].sum()


def sinkhorn(x, y, steps):
    cost = ((x[:, None] - y[None]) ** 2).sum(-1)
    kernel = jnp.exp(-cost)

    def step(state, _):
        u = 1.0 / (kernel @ state[1])
        return (u, 1.0 / (u @ kernel)), None

    (u, v), _ = lax.scan(step, (jnp.ones(len(x)), jnp.ones(len(y))), length=steps)
    return jnp.sum(u[:, None] * kernel * v * cost)


def epidemic(contacts, recovery, cases):
    def step(state, _):
        s, i = ARRAYS["infect"](*state, contacts, recovery)
        return (s, i), i

    _, history = lax.scan(step, (jnp.full(len(contacts), 0.99), jnp.full(len(contacts), 0.01)), length=len(cases))
    return jnp.sum((history - cases) ** 2)


def builder(function, wrt):
    """Make builder(args), which returns a callable that gives (value, grads in wrt order); its first call compiles."""

    def build(args):
        static = [i for i, a in enumerate(args) if i not in wrt and not isinstance(a, np.ndarray)]
        args = [a if i in static else jnp.asarray(a) for i, a in enumerate(args)]
        compiled = jax.jit(jax.value_and_grad(function, wrt), static_argnums=static)
        return lambda: jax.block_until_ready(compiled(*args))

    return build


PEERS = {w.name: builder(globals()[w.name], w.wrt) for w in WORKLOADS}
PEERS |= {w.name: builder(globals().get(w.name, ARRAYS[w.name]), w.wrt) for w in array_workloads.WORKLOADS}
