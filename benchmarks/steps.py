"""Each plugin on the embedded engine, beside warm Fiji on all cores and scikit-image's peer."""

import math
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import get_args

import numpy as np

import pyfijimorph as pfm
from pyfijimorph.embedded.engine import EMBEDDED
from pyfijimorph.recipes.models import load_model
from pyfijimorph.segment.channels import extract_channel
from pyfijimorph.segment.hybrid import ClusteringMethod, segment_hybrid
from pyfijimorph.segment.plugins import create_siox_seeds

_SLOW_ELSEWHERE = {"tws", "siox"}  # at 4096², Fiji and the peer need many minutes and gigabytes


def time_with_result(function: Callable, *arguments: object) -> tuple[float, object]:
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


class TimedFiji(pfm.Fiji):
    """Counts only the time inside Fiji's own process, and not that of sending arrays to it."""

    elapsed_seconds = 0.0

    def call(self, plugin, function, *arguments):
        seconds, result = super().call(plugin, time_with_result, function, *arguments)
        self.elapsed_seconds += seconds
        return result


def build_plugin_calls(rgb: np.ndarray, model: pfm.PixelClassifier) -> dict[str, Callable]:
    grey = pfm.to_grey(rgb)
    enhanced = pfm.bilateral(pfm.clahe(rgb))
    seeds = create_siox_seeds(extract_channel(enhanced, "haematoxylin"), 5, 60)
    seeds[np.random.default_rng(1).random(seeds.shape) > 0.1] = 0  # as many as a user might draw
    tissue = enhanced[..., 0][pfm.to_grey(enhanced) <= 200]
    sample = tissue[:: math.ceil(len(tissue) / 50_000)][None]
    return {
        "clahe": lambda engine: engine.clahe(rgb),
        "clahe exact": lambda engine: engine.clahe(grey, fast=False),
        "bilateral": lambda engine: engine.bilateral(rgb),
        "mixture_modeling": lambda engine: engine.mixture_modeling(sample),
        "rats": lambda engine: engine.rats(~grey),
        "siox": lambda engine: engine.siox(enhanced, seeds, size_factor=4),
        "tws": lambda engine: engine.classify(enhanced, model),
    }


def train_skimage_classifier(rgb: np.ndarray, classes: np.ndarray) -> Callable[[], object]:
    """Multiscale features and a forest like the reference model: 200 trees, 4,750 pixels."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    def compute_features() -> np.ndarray:
        planes = multiscale_basic_features(rgb, sigma_min=1, sigma_max=16, channel_axis=-1)
        return planes.reshape(classes.size, -1)

    sample_indices = np.random.default_rng(1).choice(classes.size, 4750)
    forest = RandomForestClassifier(200, max_features=2, n_jobs=-1, random_state=1)
    forest.fit(compute_features()[sample_indices], classes.ravel()[sample_indices])
    return lambda: forest.predict(compute_features())


def get_best_time(function: Callable[[], float]) -> float:
    """Return the minimum of six timings, or of two if the first exceeds 2 s."""
    first = function()
    return round(min(first, *(function() for _ in range(1 if first > 2 else 5))), 4)


def benchmark_steps(
    fields: dict[str, np.ndarray], model_file: str | None, fiji_home: str | None
) -> Iterator[dict]:
    model = load_model("tws", model_file)
    network = load_model("network", None)
    fiji = TimedFiji(fiji_home) if fiji_home else None

    def time_in_fiji(call: Callable) -> float:
        fiji.elapsed_seconds = 0
        call(fiji)
        return fiji.elapsed_seconds

    for size, rgb in fields.items():
        small = rgb.size < 10**7
        for name, call in build_plugin_calls(rgb, model).items():
            row = {"step": name, "size": size}
            row |= _measure_embedded(partial(call, EMBEDDED))
            if (
                fiji
                and fiji.get_runner_name(name) == "fiji"
                and (small or name not in _SLOW_ELSEWHERE)
            ):
                row["fiji_s"] = get_best_time(partial(time_in_fiji, call))
            if name == "tws" and small:
                row["scikit_image_s"] = get_best_time(
                    partial(_time_function, train_skimage_classifier(rgb, call(EMBEDDED)))
                )
            yield row
        others = {
            "network": partial(network.segment_nuclei, rgb),
            "analyze_particles": partial(
                pfm.analyze_particles, network.segment_nuclei(rgb) > 0, rgb
            ),
            **{
                f"hybrid {method}": partial(segment_hybrid, rgb, method, 61, 8)
                for method in get_args(ClusteringMethod)
            },
        }
        for name, function in others.items():
            yield {"step": name, "size": size, **_measure_embedded(function)}
    if fiji:
        fiji.close()


def _measure_embedded(function: Callable[[], object]) -> dict[str, float]:
    """Return the warm time and the peak allocation of `function`."""
    seconds = get_best_time(partial(_time_function, function))
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"embedded_s": seconds, "embedded_mb": peak >> 20}


def _time_function(function: Callable, *arguments: object) -> float:
    return time_with_result(function, *arguments)[0]
