"""Construction and execution of the U-Net's ONNX graph."""

import os
from collections.abc import Callable, Mapping
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.core.resources import get_thread_count
from pyfijimorph.core.storage import compute_hash, get_cache_directory, hash_file, write_atomically
from pyfijimorph.segment.nuclei import architecture


def compile_network(arrays: Mapping[str, Array]) -> Callable[[Array], Array]:
    """Create an inference function from the weights and biases in `arrays`.

    Returns:
        A function from an (H, W, C) uint8 image to (maps, H, W) float32. H and W must be
        multiples of `architecture.SIZE_MULTIPLE`.
    """
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read when onnxruntime is imported
    import onnxruntime

    @lru_cache(1)
    def get_session(thread_count: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # fatal only: errors are raised as exceptions
        options.enable_cpu_mem_arena = False  # the arena retains twice the memory of a tile
        options.intra_op_num_threads = thread_count
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return onnxruntime.InferenceSession(_load_graph(arrays), options, ["CPUExecutionProvider"])

    def run_inference(rgb: Array) -> Array:
        x = rgb.transpose(2, 0, 1).astype(np.float32, order="C")
        x *= architecture.INPUT_GAIN
        x += architecture.INPUT_OFFSET
        return get_session(get_thread_count()).run(None, {"image": x[None]})[0][0]

    return run_inference


def _load_graph(arrays: Mapping[str, Array]) -> bytes:
    """Return the graph from the disk cache, since importing `onnx` is slower than inference."""
    source_hashes = [hash_file(Path(path)) for path in (__file__, architecture.__file__)]
    array_hashes = {
        name: (array.shape, array.dtype, sha256(array.tobytes()).hexdigest())
        for name, array in arrays.items()
    }
    path = get_cache_directory("graphs") / f"{compute_hash(source_hashes, array_hashes)}.graph"
    if not path.exists():
        write_atomically(path, _build_graph(arrays))
    return path.read_bytes()


def _build_graph(arrays: Mapping[str, Array]) -> bytes:
    """Return the serialised ONNX model."""
    from onnx import TensorProto, helper, numpy_helper

    nodes: list[Any] = []

    def add_node(operator: str, *inputs: str, **attributes: Any) -> str:
        output = str(len(nodes))
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def convolve(name: str, x: str) -> str:
        pads = [architecture.get_padding(arrays[f"{name}.weight"].shape[-1])] * 4
        strides = [architecture.get_stride(name)] * 2
        x = add_node("Conv", x, f"{name}.weight", f"{name}.bias", pads=pads, strides=strides)
        return x if name == architecture.HEAD else add_node("Relu", x)

    def add_upsampled(coarse: str, fine: str) -> str:
        nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return add_node("Add", add_node("Resize", coarse, "", "scales", **nearest), fine)

    layer_names = {key.partition(".")[0] for key in arrays}
    blocks = architecture.apply_unet("image", layer_names, convolve, add_upsampled)
    maps = add_node("DepthToSpace", blocks, blocksize=2, mode="CRD")
    constants = {**arrays, "scales": np.array([1, 1, 2, 2], np.float32)}
    graph = helper.make_graph(
        nodes,
        "nuclei",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, "C", "height", "width"])],
        [helper.make_tensor_value_info(maps, TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    return model.SerializeToString()
