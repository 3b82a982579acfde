"""Hybrid segmentation of smears: adaptive thresholding, then colour clustering to select nuclei."""

import warnings
from collections.abc import Callable
from typing import Literal

import numpy as np
import scipy

from pyfijimorph.core.arrays import Array, to_grey

ClusteringMethod = Literal["k-means", "fuzzy-c-means", "competitive", "gaussian-mixture"]
# The (clusters, 3) centroids, and a function from (n, 3) colours to (n,) cluster indices.
ClusterModel = tuple[Array, Callable[[Array], Array]]
_SAMPLE_SIZE = 2000  # pixels each from the foreground and the background


def segment_hybrid(rgb: Array, clustering: ClusteringMethod, window: int, offset: float) -> Array:
    """Find the pixels that are darker than their local mean and belong to a nuclear cluster.

    Args:
        rgb: (H, W, 3) uint8.
        clustering: The algorithm that clusters the colours.
        window: Side of the local-mean window, in pixels.
        offset: Grey levels by which a pixel must be below the local mean.

    Returns:
        (H, W) bool.
    """
    smoothed = scipy.ndimage.gaussian_filter(rgb, (1, 1, 0))
    grey = to_grey(smoothed).astype(np.float32)
    mask = grey < scipy.ndimage.uniform_filter(grey, window) - offset
    if not mask.any():
        return mask
    rng = np.random.default_rng(1)
    # Balanced sampling, because otherwise the background would dominate every cluster.
    sample = np.vstack([rng.choice(smoothed[part], _SAMPLE_SIZE) for part in (mask, ~mask)]) / 255
    # Three clusters: nuclei, red cells and background. Nuclear stains absorb red; red cells don't.
    sorted_by_red = sample[sample[:, 0].argsort()]
    initial_centroids = sorted_by_red[(len(sample) * np.array([0.03, 0.4, 0.8])).astype(int)]
    centroids, predict_clusters = _FIT_FUNCTIONS[clustering](sample, initial_centroids, rng)
    red, blue = centroids[:, 0], centroids[:, 2]
    relative_red = (red - red.min()) / max(np.ptp(red), 1e-6)
    # Without red cells, the middle cluster holds paler nuclei: still dark, and more blue than red.
    is_nuclear = (relative_red == 0) | ((relative_red < 0.6) & (blue > red))
    mask[mask] = is_nuclear[predict_clusters(smoothed[mask] / 255)]
    return mask


def _create_nearest_centroid_model(centroids: Array) -> ClusterModel:
    def predict_clusters(colours: Array) -> Array:
        return scipy.spatial.distance.cdist(colours, centroids).argmin(axis=1)

    return centroids, predict_clusters


def _fit_k_means(sample: Array, centroids: Array, _rng: np.random.Generator) -> ClusterModel:
    from scipy.cluster.vq import kmeans2

    with warnings.catch_warnings(action="ignore"):  # a flat image leaves a cluster empty
        centroids = kmeans2(sample, centroids, iter=30, minit="matrix")[0]
    return _create_nearest_centroid_model(centroids)


def _fit_fuzzy_c_means(sample: Array, centroids: Array, _rng: np.random.Generator) -> ClusterModel:
    """Run Bezdek's algorithm with a fuzzifier of 2, starting from `centroids`."""
    for _ in range(50):
        affinity = 1 / (scipy.spatial.distance.cdist(sample, centroids, "sqeuclidean") + 1e-12)
        weights = (affinity / affinity.sum(axis=1, keepdims=True)) ** 2
        centroids = weights.T @ sample / weights.sum(axis=0)[:, None]
    return _create_nearest_centroid_model(centroids)


def _fit_competitive(sample: Array, centroids: Array, rng: np.random.Generator) -> ClusterModel:
    """Train a winner-takes-all layer with a decaying learning rate, starting from `centroids`."""
    neurons = centroids.copy()
    learning_rates = np.geomspace(0.05, 0.002, len(sample))
    for colour, learning_rate in zip(rng.permutation(sample), learning_rates, strict=True):
        differences = colour - neurons
        winner = (differences * differences).sum(axis=1).argmin()
        neurons[winner] += learning_rate * differences[winner]
    return _create_nearest_centroid_model(neurons)


def _fit_gaussian_mixture(
    sample: Array, centroids: Array, rng: np.random.Generator
) -> ClusterModel:
    """Fit three Gaussians, initialised by k-means from `centroids`."""
    from sklearn.mixture import GaussianMixture

    means = _fit_k_means(sample, centroids, rng)[0]
    # The variance floor prevents one broad component from absorbing every blurred edge.
    mixture = GaussianMixture(3, reg_covar=2e-3, means_init=means, random_state=1)
    with warnings.catch_warnings(action="ignore"):
        mixture.fit(sample)
    return mixture.means_, mixture.predict


_FIT_FUNCTIONS = {
    "k-means": _fit_k_means,
    "fuzzy-c-means": _fit_fuzzy_c_means,
    "competitive": _fit_competitive,
    "gaussian-mixture": _fit_gaussian_mixture,
}
