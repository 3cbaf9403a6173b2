"""The parts of `scipy.stats` that are compiled, or that find their result by a search."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special, stats

from adjoint.generic.libraries.scipy.mechanisms import plainly, roots
from adjoint.generic.libraries.scipy.models import modelled


@modelled(stats.gaussian_kde.logpdf)
def _log_density(found: Any, self: Any, x: Any) -> Any:
    whiten = np.linalg.inv(self.cho_cov)
    gaps = (whiten @ np.reshape(x, (self.d, -1)))[:, :, None] - (whiten @ self.dataset)[:, None]
    total = special.logsumexp(-np.sum(gaps * gaps, 0) / 2, 1, self.weights)
    return total - np.sum(np.log(np.diag(self.cho_cov))) - self.d / 2 * np.log(2 * np.pi)


modelled(stats.gaussian_kde.evaluate)(lambda found, self, points: np.exp(_log_density(found, self, points)))


@modelled(stats.rv_continuous._ppf)
def _quantile(found: Any, self: Any, q: Any, *shapes: Any) -> Any:
    return roots(found, lambda x: self._cdf(x, *shapes) - q, plainly(self._pdf, found, *shapes))
