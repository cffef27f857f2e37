"""The estimators as last steps of the pipelines that skl2onnx converts."""

from __future__ import annotations

from typing import Any

import numpy as np

import gaussbayes

from .._support import require
from .._trained.model import trained_model
from .export import add_classifier, label_tensor
from .graph import Graph, onnx

_OLDEST_OPSET = 13
_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [False, True],
}


def register() -> None:
    """Give skl2onnx a converter for each estimator."""
    update = require("skl2onnx", extra="onnx").update_registered_converter
    for name in gaussbayes.__all__:
        if hasattr(estimator := getattr(gaussbayes, name), "fit"):
            update(estimator, f"Gaussbayes{name}", _set_types, _convert, options=_OPTIONS)


def _labels(operator: Any) -> Any:
    """skl2onnx takes every label that is not text as an integer."""
    labels = label_tensor(operator.raw_operator.classes_)
    return labels if labels.dtype == object else labels.astype(np.int64)


def _is_double(operator: Any) -> bool:
    return type(operator.inputs[0].type).__name__ == "DoubleTensorType"


def _set_types(operator: Any) -> None:
    from skl2onnx.common import data_types as types

    if len(operator.inputs) != 1:
        name = type(operator.raw_operator).__name__
        raise ValueError(f"{name} takes one tensor. Join its inputs with a ColumnTransformer.")
    n, labels = operator.inputs[0].get_first_dimension(), _labels(operator)
    label_type = types.StringTensorType if labels.dtype == object else types.Int64TensorType
    value_type = types.DoubleTensorType if _is_double(operator) else types.FloatTensorType
    operator.outputs[0].type = label_type([n])
    operator.outputs[1].type = value_type([n, len(labels)])


def _convert(scope: Any, operator: Any, container: Any) -> None:
    if (opset := container.target_opset) < _OLDEST_OPSET:
        raise ValueError(f"gaussbayes needs a target_opset of at least {_OLDEST_OPSET}.")
    prefix = scope.get_unique_variable_name("gaussbayes") + "_"
    g = Graph(np.float64 if _is_double(operator) else np.float32, opset, prefix)
    x = g("Cast", operator.inputs[0].full_name, to=g.element_type)
    trained = trained_model(operator.raw_operator)
    add_classifier(g, trained, _labels(operator), x, *operator.output_full_names)
    for constant in g.constants:
        container.add_node("Constant", [], [constant.name], name=constant.name, value=constant)
    for node in g.nodes:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        inputs, outputs = list(node.input), list(node.output)
        container.add_node(node.op_type, inputs, outputs, name=node.name, **attributes)
