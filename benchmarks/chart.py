"""Draws adjoint's time over each peer's, for the page on performance."""

import matplotlib.pyplot as plt

NAMES = {"enzyme": "Enzyme on C", "jax": "JAX", "torch": "PyTorch"}


def draw(rows, peers, path):
    figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
    height = 0.8 / len(peers)
    for k, peer in enumerate(peers):
        ratios = {place: row["adjoint"] / row[peer] for place, row in enumerate(rows.values()) if peer in row}
        places = [place + (k - (len(peers) - 1) / 2) * height for place in ratios]
        bars = axes.barh(places, [ratio - 1 for ratio in ratios.values()], height, left=1, label=NAMES[peer])
        axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios.values()], padding=2, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.1, 0.2, 0.5, 1, 2, 4], map(str, ticks), minor=False)
    axes.minorticks_off()
    axes.set_yticks(range(len(rows)), rows)
    axes.set(xlim=(0.08, 4), xlabel="adjoint's time over the peer's (left of 1 is faster)")
    axes.invert_yaxis()
    axes.legend(loc="lower left")
    figure.savefig(path, dpi=100, metadata={"Date": None})
