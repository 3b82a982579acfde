"""Conversion of a learner's fitted state to and from JSON and zip members, without pickle."""

import io
import zipfile
from typing import Any

import numpy as np

from pyfijimorph.bridge import weka
from pyfijimorph.io.java_stream import decompress_stream, read_objects
from pyfijimorph.learn.base import State


def train_deferred_models(state: State) -> State:
    """Return `state` with each `UntrainedModel` replaced by the bytes of the trained model."""
    if isinstance(state, weka.UntrainedModel):
        return weka.train_model(*state)[0]
    if isinstance(state, dict):
        return {key: train_deferred_models(value) for key, value in state.items()}
    if isinstance(state, list):
        return [train_deferred_models(item) for item in state]
    return state


def serialize_state(state: State, members: dict[str, bytes]) -> Any:
    """Convert `state` to a JSON value, and add its arrays and Weka models to `members`.

    Returns:
        The structure of `state`, with each array or model replaced by its key in `members`.

    Raises:
        InputError: A Weka model contains a class that `deserialize_state` would reject.
    """
    if isinstance(state, weka.UntrainedModel):
        member_name = f"{len(members)}.model"
        model = weka.train_model(*state)[0]
        read_objects(model, state.specification)
        members[member_name] = model
        return member_name
    if isinstance(state, np.ndarray):
        member_name = f"{len(members)}.npy"
        buffer = io.BytesIO()
        np.save(buffer, state)
        members[member_name] = buffer.getvalue()
        return member_name
    if isinstance(state, dict):
        return {key: serialize_state(value, members) for key, value in state.items()}
    if isinstance(state, list):
        return [serialize_state(item, members) for item in state]
    return state


def deserialize_state(value: Any, archive: zipfile.ZipFile, file_name: str) -> State:
    """Rebuild a state from the JSON `value` of `serialize_state` and the members of `archive`.

    Raises:
        InputError: A Weka model is corrupt or contains a disallowed class. The message names
            `file_name`.
    """
    if isinstance(value, dict):
        return {key: deserialize_state(item, archive, file_name) for key, item in value.items()}
    if isinstance(value, list):
        return [deserialize_state(item, archive, file_name) for item in value]
    if not isinstance(value, str):
        return value
    if value.endswith(".npy"):
        return np.load(io.BytesIO(archive.read(value)), allow_pickle=False)
    model = decompress_stream(archive.read(value), file_name)
    read_objects(model, file_name)
    return model
