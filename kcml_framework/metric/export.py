"""A map in the forms that other programs run."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from kcml_framework.support.checks import import_extra
from kcml_framework.support.encoder import Encoder, import_encoders
from kcml_framework.support.files import replacing
from kcml_framework.support.messages import warn
from kcml_framework.support.types import Matrix, PathLike, Vector

# The oldest versions that have these operators as they are now, so that old runtimes read the file.
_OPSET = 13
_IR_VERSION = 7
_USES = {
    "both": "Map both the queries and the documents with this.",
    "query": "Map only the queries with this, and leave the documents as they are.",
}


def write_onnx(path: PathLike, L: Matrix, centre: Vector | None, side: str) -> None:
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
        doc_string=_USES[side],
    )
    make.set_model_props(model, {"side": side})
    with replacing(path) as stream:
        stream.write(model.SerializeToString())


def dense_module(W: Matrix, b: Vector, encoder: Any = None) -> Any:
    """Return ``X @ W.T + b`` as a module of sentence-transformers, to follow this encoder."""
    modules = import_encoders(".sentence_transformer.modules")
    import torch

    weights, bias = (torch.from_numpy(_single(each)) for each in (W, b))
    dense = modules.Dense(W.shape[1], len(W), True, torch.nn.Identity(), weights, bias)
    if encoder is None:
        dense.register_forward_pre_hook(_suit_input)
        return dense
    width = encoder.get_embedding_dimension()
    if width != W.shape[1]:
        raise ValueError(f"The encoder gives {width} columns, and the metric takes {W.shape[1]}.")
    with encoder.truncate_embeddings(None):
        _widen(dense, encoder.get_embedding_dimension())
    return dense.to(encoder.device, encoder.dtype)


def _suit_input(dense: Any, arguments: tuple[Any, ...]) -> None:
    embeddings = arguments[0][dense.module_input_name]
    if embeddings.shape[1] > dense.in_features:
        warn(
            f"The metric takes the first {dense.in_features} of the encoder's "
            f"{embeddings.shape[1]} columns, which is right if truncate_dim cut them so. "
            "to_dense(encoder) checks that."
        )
        _widen(dense, embeddings.shape[1])
    if dense.linear.weight.dtype != embeddings.dtype:
        dense.to(embeddings.dtype)


def _widen(dense: Any, width: int) -> None:
    """Add zero weights for the columns that ``truncate_dim`` cuts off after the last module."""
    import torch

    weights = torch.nn.functional.pad(dense.linear.weight.data, (0, width - dense.in_features))
    dense.linear.weight = torch.nn.Parameter(weights, requires_grad=False)
    dense.in_features = dense.linear.in_features = width


def _single(values: Matrix) -> Matrix:
    if np.abs(values).max() > np.finfo(np.float32).max:
        raise ValueError("The map has entries too large for float32. Rescale the data, and refit.")
    return np.ascontiguousarray(values, np.float32)


def write_folder(
    folder: Path, W: Matrix, b: Vector, side: str, encoders: dict[str, Any] | None
) -> None:
    """Write the whole encoder if the ``encoders`` are recorded, and else :func:`dense_module`."""
    if folder.exists():
        raise ValueError(f"Cannot write {folder}: it exists. Remove it, or choose another name.")
    module = _whole_encoder(W, b, side, encoders) if encoders else dense_module(W, b)
    with tempfile.TemporaryDirectory(dir=folder.resolve().parent) as scratch:
        (whole := Path(scratch, "module")).mkdir()
        module.save(str(whole), **({"create_model_card": False} if encoders else {}))
        use = "Use encode_query and encode_document." if encoders else _USES[side]
        (whole / "kcml.json").write_text(json.dumps({"side": side, "use": use}))
        whole.rename(folder)


def _whole_encoder(W: Matrix, b: Vector, side: str, encoders: dict[str, Any]) -> Any:
    """Return a model whose ``encode_query`` and ``encode_document`` give the adapted rows."""
    library = import_encoders()
    modules = import_encoders(".sentence_transformer.modules")
    asking = Encoder.recorded(encoders["query"])
    indexing = Encoder.recorded(encoders["document"], asking)
    adapter = [dense_module(W, b, asking.model), modules.Normalize()]
    if side == "both":
        layers = [*asking.model, *adapter]
    elif asking.name == indexing.name:
        layers = [*asking.model, modules.Router.for_query_document(adapter, [modules.Normalize()])]
    else:
        routes = [*asking.model, *adapter], [*indexing.model, modules.Normalize()]
        layers = [modules.Router.for_query_document(*routes)]
    prompts = asking.model.prompts | indexing.model.prompts
    return library.SentenceTransformer(
        modules=layers,
        device="cpu",
        prompts=prompts | {"query": asking.prompt, "document": indexing.prompt},
        default_prompt_name=indexing.model.default_prompt_name,
        similarity_fn_name="cosine",
        truncate_dim=None if side == "both" else indexing.model.truncate_dim,
    )
