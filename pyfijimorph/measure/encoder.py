"""Feature extraction with a pretrained timm model. Neither pickles nor remote code are loaded."""

import json
import logging
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.errors import InputError, SetupError
from pyfijimorph.core.storage import get_file_signature, hash_file, read_text

logger = logging.getLogger(__name__)

_FILE_NAMES = ("config.json", "model.safetensors")
# The CPU uses batches of 1, so that a tile's rounding doesn't depend on the other tiles.
_BATCH_SIZES = {"cpu": 1, "cuda": 32}
# Prefixes of the timm model arguments that can refer to files.
_UNSAFE_ARGUMENT_PREFIXES = ("pretrained", "checkpoint", "cache")


class EncoderFiles(NamedTuple):
    """The local paths of a timm model's configuration and weights."""

    config: Path
    weights: Path

    def compute_digest(self) -> str:
        """Return the hash of the weights file, memoised until the file is modified."""
        return _hash_weights(self.weights, get_file_signature(self.weights))


@cache
def _hash_weights(path: Path, _signature: object) -> str:
    return hash_file(path)


def resolve_encoder_files(model: str) -> EncoderFiles:
    """Locate the files of `model`, contacting the Hugging Face Hub only for uncached files.

    Args:
        model: A local directory, or a Hub repository whose owner defaults to "timm".

    Returns:
        The paths of the configuration and the weights.

    Raises:
        InputError: If `model` is a path that doesn't exist or lacks a file.
        SetupError: If the download fails.
    """
    directory = Path(model).expanduser()
    if directory.is_dir():
        if missing := [name for name in _FILE_NAMES if not (directory / name).is_file()]:
            raise InputError(f"{model} has no {missing[0]}; only safetensors weights are read.")
        return EncoderFiles(*(directory / name for name in _FILE_NAMES))
    if directory.is_absolute() or model.startswith("."):
        raise InputError(f"The encoder directory {model} does not exist.")
    return _download_encoder_files(model)


def _download_encoder_files(model: str) -> EncoderFiles:
    import huggingface_hub as hub

    repository = model.removeprefix("hf-hub:").removeprefix("hf_hub:")
    if "/" not in repository:
        repository = f"timm/{repository}"

    def fetch_file(name: str) -> Path:
        cached_path = hub.try_to_load_from_cache(repository, name)
        if isinstance(cached_path, str):
            return Path(cached_path)
        logger.info("Downloading %s of encoder %s", name, repository)
        return Path(hub.hf_hub_download(repository, name))

    try:
        return EncoderFiles(*map(fetch_file, _FILE_NAMES))
    except Exception as error:  # Hub errors and HTTP library errors have no common base class
        raise SetupError(
            f"The encoder {repository} could not be fetched ({type(error).__name__}). Check its "
            "name, that it has safetensors weights, and that you have access; or pass a directory."
        ) from None


class Encoder:
    """A timm model in inference mode, on the GPU if one is available.

    Args:
        files: The configuration and weights.
        side: Side of the input tiles, in pixels.

    Raises:
        SetupError: If `files` is not a valid timm model.
    """

    def __init__(self, files: EncoderFiles, side: int) -> None:
        import torch

        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        logger.debug("Loading encoder %s on %s", files.weights, self._device)
        try:
            config = json.loads(read_text(files.config))
            self._model = _build_model(config, files.weights, side).eval().to(self._device)
            preprocessing = self._model.pretrained_cfg | config.get("pretrained_cfg", config)
            self._mean = np.float32(preprocessing["mean"])
            self._std = np.float32(preprocessing["std"])
        except Exception as error:
            reason = " ".join(str(error).split())[:160]
            raise SetupError(f"{files.config.parent.name} is not a timm model: {reason}") from None

    def embed_tiles(self, patches: Array) -> Array:
        """Compute one embedding per tile.

        Args:
            patches: (n, side, side, 3) uint8 RGB.

        Returns:
            (n, dimensions) float32: the pooled output, then the spatial means at three depths.
        """
        import torch

        batch_size = _BATCH_SIZES[self._device]
        embeddings = []
        with torch.inference_mode():
            for start in range(0, len(patches), batch_size):
                batch = patches[start : start + batch_size] / np.float32(255)
                inputs = torch.tensor((batch - self._mean) / self._std).permute(0, 3, 1, 2)
                activations = self._pool_activations(inputs.to(self._device))
                embeddings.append(torch.cat(activations, 1).cpu().numpy())
        return np.vstack(embeddings)

    def _pool_activations(self, inputs: Any) -> list[Any]:
        """Return the pooled final and intermediate activations for the batch `inputs`.

        Intermediate layers encode texture, which for tissue is as informative as the last layer.
        """
        model = self._model
        if hasattr(model, "forward_intermediates"):
            layer_count = len(model.feature_info)
            depths = sorted({max(layer_count * quarters // 4 - 1, 0) for quarters in (2, 3, 4)})
            final, intermediates = model.forward_intermediates(inputs, indices=depths, norm=True)
        else:
            final = model.forward_features(inputs)
            intermediates = []
        pooled = model.forward_head(final, pre_logits=True)
        return [pooled, *(feature_map.mean((2, 3)) for feature_map in intermediates)]


def _build_model(config: dict[str, Any], weights: Path, side: int) -> Any:
    """Create the architecture in `config` and load `weights`; `config` can't select other files."""
    import timm
    from safetensors.torch import load_file

    architecture = config["architecture"]
    state_dict = load_file(weights)
    if not timm.is_model(architecture) or ":" in architecture:
        raise ValueError(f"timm has no architecture {architecture}")
    model_args: dict[str, Any] = {
        key: value
        for key, value in config.get("model_args", {}).items()
        if not key.startswith(_UNSAFE_ARGUMENT_PREFIXES)
    }
    model_args["num_classes"] = 0
    model: Any = timm.create_model(architecture, **model_args)
    missing_keys = model.load_state_dict(state_dict, strict=False, assign=True).missing_keys
    if missing_keys:
        raise ValueError(f"its weights lack {missing_keys[0]}")
    if hasattr(model, "set_input_size"):
        model.set_input_size(img_size=(side, side))
    return model.float()


@lru_cache(2)
def load_encoder(files: EncoderFiles, side: int, _file_hashes: tuple[str, ...]) -> Encoder:
    """Return a memoised `Encoder(files, side)`; `_file_hashes` only extends the cache key."""
    return Encoder(files, side)
