"""A learner that classifies crops of nuclei with LeNet-5 and averages them per image."""

import numpy as np
import pandas as pd

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError, require_pytorch
from pyfijimorph.core.progress import track_progress
from pyfijimorph.learn.base import Learner, SampleSet, State
from pyfijimorph.learn.predictions import get_probability_columns
from pyfijimorph.measure.patches import CROPS_ATTACHMENT, Crops


class LeNetLearner(Learner):
    """Trains LeNet-5 for at most `max_epochs`. An image without crops gets the class prior."""

    def __init__(self, max_epochs: int = 60) -> None:
        self.max_epochs = max_epochs

    def check_ready(self) -> None:
        require_pytorch("LeNet")

    def fit(self, training_sets: list[SampleSet]) -> list[State]:
        return [
            self._fit_fold(samples) for samples in track_progress(training_sets, "Training LeNet")
        ]

    def predict_proba(self, states: list[State], test_sets: list[SampleSet]) -> list[Array]:
        return [
            np.array(
                [
                    probabilities.mean(axis=0) if len(probabilities) else state["prior"]
                    for probabilities in self._predict_crops(state, samples)
                ]
            )
            for state, samples in zip(states, test_sets, strict=True)
        ]

    def build_detail_tables(
        self, states: list[State], test_sets: list[SampleSet]
    ) -> dict[str, pd.DataFrame]:
        """Return `learning_curves` (losses per epoch) and `crop_scores` (one row per crop)."""
        curves, crop_scores = {}, {}
        for fold, (state, samples) in enumerate(zip(states, test_sets, strict=True), 1):
            epochs = range(1, len(state["losses"]) + 1)
            curves[fold] = pd.DataFrame(state["losses"], epochs, ["training", "validation"])
            columns = ["x", "y", *get_probability_columns(samples.class_names)]
            for name, crops, probabilities in zip(
                samples.names,
                _load_crops(samples),
                self._predict_crops(state, samples),
                strict=True,
            ):
                crop_scores[name] = pd.DataFrame(np.c_[crops.centres, probabilities], None, columns)
        return {
            "learning_curves": pd.concat(curves, names=["fold", "epoch"]).reset_index(),
            "crop_scores": pd.concat(crop_scores, names=["image", "crop"]).reset_index(),
        }

    def _fit_fold(self, samples: SampleSet) -> State:
        # Early stopping uses whole images, or whole groups, that are excluded from training.
        all_rows = np.arange(len(samples.names))
        train, validation = next(iter(samples.make_inner_splits()), (all_rows, all_rows))
        pixels, classes = _stack_labelled_crops(samples.select_rows(train))
        if not len(pixels):
            raise InputError("LeNet has no crops to train on, because no nuclei were found.")
        validation_pixels, validation_classes = _stack_labelled_crops(
            samples.select_rows(validation)
        )
        self.check_ready()
        from pyfijimorph.learn.lenet_network import train_network

        scaling = np.array(
            [pixels.mean(axis=(0, 1, 2)), pixels.std(axis=(0, 1, 2)) + 1e-3], np.float32
        )
        mean, std = scaling
        class_count = len(samples.class_names)
        weights, losses = train_network(
            ((pixels - mean) / std, classes),
            ((validation_pixels - mean) / std, validation_classes),
            class_count,
            self.max_epochs,
            samples.seed,
        )
        prior = np.bincount(samples.classes, minlength=class_count) / len(all_rows)
        return {"weights": weights, "scaling": scaling, "losses": losses, "prior": prior}

    def _predict_crops(self, state: State, samples: SampleSet) -> list[Array]:
        """Return (crops, classes) probabilities for each sample."""
        self.check_ready()
        from pyfijimorph.learn.lenet_network import LeNet5

        mean, std = state["scaling"]
        pixels, crop_counts = _stack_crops(samples)
        probabilities = LeNet5(state["weights"]).predict_proba((pixels - mean) / std)
        return np.split(probabilities, np.cumsum(crop_counts)[:-1])


def _load_crops(samples: SampleSet) -> list[Crops]:
    if not samples.attachments or CROPS_ATTACHMENT not in samples.attachments[0]:
        raise InputError(
            "LeNet needs image crops of the objects, which a table or this recipe doesn't provide."
        )
    return [Crops.from_bytes(attachments[CROPS_ATTACHMENT]) for attachments in samples.attachments]


def _stack_crops(samples: SampleSet) -> tuple[Array, list[int]]:
    """Return the (n, 32, 32, 3) uint8 crops of all `samples`, and the count of each sample's."""
    sample_pixels = [crops.pixels for crops in _load_crops(samples)]
    return np.concatenate(sample_pixels), [len(pixels) for pixels in sample_pixels]


def _stack_labelled_crops(samples: SampleSet) -> tuple[Array, Array]:
    """Return the (n, 32, 32, 3) uint8 crops of all `samples`, and their (n,) class codes."""
    pixels, crop_counts = _stack_crops(samples)
    return pixels, np.repeat(samples.classes, crop_counts)
