"""Fifteen programs from as many fields, in whole-array NumPy. Run them with `compare.py --numpy-primal --peers jax`."""

import numpy as np
from workloads import Workload, scaled


def normal(seed, *shapes):
    rng = np.random.default_rng(seed)
    return tuple(rng.normal(size=shape) for shape in shapes)


def attention(x, wq, wk, wv):
    """Causal self-attention after layer normalization, on a batch of sequences."""
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    q, k, v = x @ wq, x @ wk, x @ wv
    scores = np.einsum("btd,bsd->bts", q, k) / np.sqrt(q.shape[-1])
    scores = np.where(np.tril(np.ones(scores.shape[1:])) > 0, scores, -1e9)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights = weights / weights.sum(-1, keepdims=True)
    return np.mean((weights @ v) ** 2)


def attention_args(scale=1):
    x, *weights = normal(0, (scaled(32, scale), 64, 32), *3 * [(32, 32)])
    return x, *(w / 6 for w in weights)


def lennard_jones(positions, box):
    """The energy of a periodic fluid, from the table of all distances."""
    offsets = positions[:, None, :] - positions[None, :, :]
    offsets = offsets - box * np.round(offsets / box)
    squares = np.sum(offsets**2, axis=-1) + np.eye(len(positions))
    sixth = (1.0 / squares) ** 3
    return 2.0 * np.sum((sixth**2 - sixth) * (1.0 - np.eye(len(positions))))


def lennard_jones_args(scale=1):
    side = scaled(8, scale ** (1 / 6))
    lattice = 1.2 * np.indices((side,) * 3).reshape(3, -1).T
    return np.ascontiguousarray(lattice) + 0.05 * normal(1, (side**3, 3))[0], 1.2 * side


def gaussian_process(log_scales, log_noise, x, y):
    """The marginal likelihood of a Gaussian process with a length scale for each input."""
    z = x / np.exp(log_scales)
    norms = np.sum(z * z, axis=1)
    kernel = np.exp(-0.5 * (norms[:, None] + norms[None, :] - 2.0 * z @ z.T)) + np.exp(log_noise) * np.eye(len(x))
    factor = np.linalg.cholesky(kernel)
    return 0.5 * y @ np.linalg.solve(kernel, y) + np.sum(np.log(np.diag(factor)))


def gaussian_process_args(scale=1):
    n = scaled(400, scale ** (1 / 3))
    return np.linspace(0.5, 1.0, 8), -1.0, *normal(2, (n, 8), n)


def denoising(image, noisy, weight):
    """The total variation of an image, and its distance from the data."""
    across, down = np.diff(image, axis=1)[:-1], np.diff(image, axis=0)[:, :-1]
    return 0.5 * np.sum((image - noisy) ** 2) + weight * np.sum(np.sqrt(across**2 + down**2 + 1e-6))


def denoising_args(scale=1):
    return *normal(3, *2 * [(scaled(700, scale), 700)]), 0.1


def laplacian(a):
    return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4.0 * a


def react(u, v, feed, kill):
    reaction = u * v * v
    return u + 0.16 * laplacian(u) - reaction + feed * (1.0 - u), v + 0.08 * laplacian(v) + reaction - (feed + kill) * v


def gray_scott(u, v, feed, kill, steps):
    """Reaction and diffusion on a periodic grid."""
    for _ in range(steps):
        u, v = react(u, v, feed, kill)
    return np.mean(v * v)


def gray_scott_args(scale=1):
    u, v = normal(4, *2 * [(128, 128)])
    return 0.8 + 0.05 * u, 0.2 + 0.05 * v, 0.035, 0.06, scaled(50, scale)


def hidden_markov(logits, means, observed):
    """The forward algorithm, with Gaussian emissions."""
    transition = np.exp(logits) / np.exp(logits).sum(axis=1)[:, None]
    belief, total = np.ones(len(means)) / len(means), 0.0
    for y in observed:
        belief = (belief @ transition) * np.exp(-0.5 * (y - means) ** 2)
        total += np.log(belief.sum())
        belief = belief / belief.sum()
    return total


def hidden_markov_args(scale=1):
    return normal(5, (16, 16), 16, scaled(4000, scale))


def ratings(users, items, who, what, stars):
    """Matrix factorization on a list of ratings."""
    predicted = np.sum(users[who] * items[what], axis=1)
    return np.mean((predicted - stars) ** 2) + 1e-4 * (np.sum(users**2) + np.sum(items**2))


def ratings_args(scale=1):
    rng, n = np.random.default_rng(6), scaled(50_000, scale)
    return *normal(6, (2000, 16), (1000, 16)), rng.integers(0, 2000, n), rng.integers(0, 1000, n), rng.normal(size=n)


def survival(beta, x, died):
    """Cox's partial likelihood, for patients sorted from the last event to the first."""
    risk = x @ beta
    return -np.sum(died * (risk - np.log(np.cumsum(np.exp(risk))))) + np.sum(np.logaddexp(beta, -beta))


def survival_args(scale=1):
    beta, x, luck = normal(7, 12, (n := scaled(100_000, scale), 12), n)
    return 0.1 * beta, x, 1.0 * (luck > 0)


def hologram(phase, target, transfer):
    """The far field of a phase mask, against a wanted intensity."""
    field = np.fft.ifft2(np.fft.fft2(np.exp(1j * phase)) * transfer)
    return np.mean((np.abs(field) ** 2 - target) ** 2)


def hologram_args(scale=1):
    phase, target, delay = normal(8, *3 * [(scaled(256, scale), 256)])
    return phase, target**2, np.exp(1j * delay)


def surface(vertices, faces):
    """The area and the volume of a triangle mesh."""
    a, b, c = vertices[faces[:, 0]], vertices[faces[:, 1]], vertices[faces[:, 2]]
    normals = np.cross(b - a, c - a)
    return 0.5 * np.linalg.norm(normals, axis=1).sum() - np.sum(a * normals) / 6.0


def surface_args(scale=1):
    n = scaled(30_000, scale)
    return normal(9, (n, 3))[0], (np.arange(2 * n)[:, None] // 2 + np.array([0, 1, 100])) % n


def sinkhorn(x, y, steps):
    """The entropic cost of transport between two clouds of points."""
    cost = ((x[:, None] - y[None]) ** 2).sum(-1)
    kernel, v = np.exp(-cost), np.ones(len(y))
    for _ in range(steps):
        u = 1.0 / (kernel @ v)
        v = 1.0 / (kernel.T @ u)
    return np.sum(u[:, None] * kernel * v * cost)


def sinkhorn_args(scale=1):
    return *normal(10, (300, 2), (300, 2)), scaled(40, scale)


def great_circles(latitude, longitude, stations, delays):
    """The misfit of earthquakes' travel times, by the haversine formula."""
    north, east = latitude[:, None] - stations[:, 0], longitude[:, None] - stations[:, 1]
    h = np.sin(north / 2) ** 2 + np.cos(latitude)[:, None] * np.cos(stations[:, 0]) * np.sin(east / 2) ** 2
    angle = 2.0 * np.arctan2(np.sqrt(h), np.sqrt(1.0 - h))
    return np.sum(np.log1p((angle - delays) ** 2))


def great_circles_args(scale=1):
    n = scaled(1000, scale)
    return tuple(0.3 * a for a in normal(11, n, n, (200, 2), (n, 200)))


def infect(s, i, contacts, recovery):
    new = 0.1 * s * (contacts @ i)
    return s - new, i + new - 0.1 * recovery * i


def epidemic(contacts, recovery, cases):
    """An epidemic among age groups, whose history is kept in a table."""
    s, i = np.full(len(contacts), 0.99), np.full(len(contacts), 0.01)
    history = np.zeros(cases.shape)
    for day in range(len(cases)):
        s, i = infect(s, i, contacts, recovery)
        history[day] = i
    return np.sum((history - cases) ** 2)


def epidemic_args(scale=1):
    contacts, cases = normal(12, (9, 9), (scaled(3000, scale), 9))
    return 0.01 * np.abs(contacts), 0.03, 0.1 * np.abs(cases)


def convolution(images, filters, labels):
    """A convolutional layer with pooling, and the cross-entropy of its output."""
    n, height, width, _ = images.shape
    out = 0.0
    for i in range(3):
        for j in range(3):
            out = out + images[:, i : height - 2 + i, j : width - 2 + j] @ filters[i, j]
    pooled = np.maximum(out, 0.0).reshape(n, height // 2 - 1, 2, width // 2 - 1, 2, -1).max(axis=(2, 4))
    logits = pooled.mean(axis=(1, 2))
    return np.mean(np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(n), labels])


def convolution_args(scale=1):
    images, filters = normal(13, (n := scaled(16, scale), 30, 30, 8), (3, 3, 8, 16))
    return images, 0.1 * filters, np.arange(n) % 16


def portfolio(holdings, returns):
    """The downside risk and the costs of a portfolio that is traded each day."""
    weights = np.abs(holdings) / np.abs(holdings).sum(axis=1, keepdims=True)
    gains = (weights * returns).sum(axis=1)
    costs = np.abs(weights[1:] - weights[:-1]) ** 1.6
    return np.std(np.clip(gains, None, 0.0)) - np.mean(np.log1p(gains)) + 1e-3 * costs.sum()


def portfolio_args(scale=1):
    holdings, returns = normal(14, *2 * [(scaled(2500, scale), 100)])
    return holdings, 0.01 * returns


HELPERS = []

WORKLOADS = [
    Workload("attention", attention, attention_args, (0, 1, 2, 3)),
    Workload("lennard_jones", lennard_jones, lennard_jones_args, (0,)),
    Workload("gaussian_process", gaussian_process, gaussian_process_args, (0, 1)),
    Workload("denoising", denoising, denoising_args, (0,)),
    Workload("gray_scott", gray_scott, gray_scott_args, (0, 1, 2, 3)),
    Workload("hidden_markov", hidden_markov, hidden_markov_args, (0, 1)),
    Workload("ratings", ratings, ratings_args, (0, 1)),
    Workload("survival", survival, survival_args, (0,)),
    Workload("hologram", hologram, hologram_args, (0,)),
    Workload("surface", surface, surface_args, (0,)),
    Workload("sinkhorn", sinkhorn, sinkhorn_args, (0, 1)),
    Workload("great_circles", great_circles, great_circles_args, (0, 1)),
    Workload("epidemic", epidemic, epidemic_args, (0, 1)),
    Workload("convolution", convolution, convolution_args, (1,)),
    Workload("portfolio", portfolio, portfolio_args, (0,)),
]
