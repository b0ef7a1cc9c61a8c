"""A map in the forms that other programs run."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from kcml_framework.support.checks import import_extra
from kcml_framework.support.files import replacing
from kcml_framework.support.types import Matrix, PathLike, Vector

# The oldest versions that have these operators as they are now, so that old runtimes read the file.
_OPSET = 13
_IR_VERSION = 7


def write_onnx(path: PathLike, L: Matrix, centre: Vector | None) -> None:
    """Write ``X @ L.T`` or, given a centre, ``(X - centre) @ L.T`` at unit length."""
    onnx = import_extra("onnx", "onnx", "Writing an ONNX file")
    make = onnx.helper
    arrays = {"factor": L.T}
    nodes = [make.make_node("MatMul", ["embeddings", "factor"], ["mapped"])]
    if centre is not None:
        # Centring first loses nothing to cancellation, as a bias would where the centre is far.
        arrays["centre"] = centre
        nodes = [
            make.make_node("Sub", ["embeddings", "centre"], ["centred"]),
            make.make_node("MatMul", ["centred", "factor"], ["long"]),
            make.make_node("LpNormalization", ["long"], ["mapped"], axis=1, p=2),
        ]
    ends = (
        [make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", size])]
        for name, size in (("embeddings", L.shape[1]), ("mapped", len(L)))
    )
    constants = [onnx.numpy_helper.from_array(_single(each), name) for name, each in arrays.items()]
    model = make.make_model(
        make.make_graph(nodes, "metric", *ends, constants),
        opset_imports=[make.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="kcml",
    )
    with replacing(path) as stream:
        stream.write(model.SerializeToString())


def dense_module(W: Matrix, b: Vector) -> Any:
    """Return ``X @ W.T + b`` as a module of sentence-transformers."""
    purpose = ("sentence-transformers", "Making a Dense module")
    import_extra("sentence_transformers", *purpose)
    modules = import_extra("sentence_transformers.sentence_transformer.modules", *purpose)
    torch = import_extra("torch", *purpose)
    return modules.Dense(
        W.shape[1],
        len(W),
        activation_function=torch.nn.Identity(),
        init_weight=torch.from_numpy(_single(W)),
        init_bias=torch.from_numpy(_single(b)),
    )


def _single(values: Matrix) -> Matrix:
    if np.abs(values).max() > np.finfo(np.float32).max:
        raise ValueError("The map has entries too large for float32. Rescale the data, and refit.")
    return np.ascontiguousarray(values, np.float32)


def write_dense(folder: Path, W: Matrix, b: Vector) -> None:
    """Write :func:`dense_module` to a new folder."""
    if folder.exists():
        raise ValueError(f"Cannot write {folder}: it exists. Remove it, or choose another name.")
    module = dense_module(W, b)
    with tempfile.TemporaryDirectory(dir=folder.resolve().parent) as scratch:
        (whole := Path(scratch, "module")).mkdir()
        module.save(str(whole))
        whole.rename(folder)
