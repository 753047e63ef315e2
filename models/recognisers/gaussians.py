"""Diagonal Gaussian mixtures as one matrix product: log densities are [x, x², 1] @ W."""

import warnings

import numpy as np
lazy from sklearn.exceptions import ConvergenceWarning
lazy from sklearn.mixture import GaussianMixture

from ...dsp.types import Floats


def expand(features: Floats) -> Floats:
    """[frames, dims] to [frames, 2 × dims + 1]."""
    return np.hstack([features, features * features, np.ones((len(features), 1), np.float32)])


def density_matrix(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> Floats:
    """[2 × dims + 1, components], giving the log of each component's weight times its density."""
    constant = np.log(weights) - 0.5 * (np.log(2 * np.pi * variances) + means * means / variances).sum(1)
    return np.vstack([(means / variances).T, (-0.5 / variances).T, constant], dtype=np.float32)


def fit_mixture(features: Floats, components: int, iterations: int, least_variance: float) -> Floats:
    """Train with scikit-learn, the same way each time, and give the `density_matrix`."""
    mixture = GaussianMixture(
        components,
        covariance_type="diag",
        max_iter=iterations,
        reg_covar=least_variance,
        init_params="k-means++",
        random_state=0,
    )
    # Stopping early is meant. Not `catch_warnings`, which threads undo for each other.
    warnings.filterwarnings("ignore", "Best performing initialization", ConvergenceWarning)
    mixture.fit(features)
    return density_matrix(mixture.weights_, mixture.means_, mixture.covariances_)


def softmax(logits: Floats, totals: Floats | float = 1) -> Floats:
    """Along the last axis, whose shares sum to `totals`."""
    shares: Floats = logits - logits.max(-1, keepdims=True)
    np.exp(shares.clip(-30, 0, out=shares), out=shares)  # the limit keeps slow denormals out
    shares *= (totals / (shares @ np.ones(shares.shape[-1], np.float32)))[..., None]
    return shares
