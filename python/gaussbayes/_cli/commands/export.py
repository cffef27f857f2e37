"""`gaussbayes export`: a model file as an ONNX graph."""

from __future__ import annotations

from argparse import Namespace

import gaussbayes

from ..._support import atomic_write
from ..files.outputs import check_output


def run(arguments: Namespace) -> None:
    """Write the graph."""
    check_output(arguments.output, [arguments.model])
    graph = gaussbayes.to_onnx(gaussbayes.load_model(arguments.model), dtype=arguments.dtype)
    with atomic_write(arguments.output) as file:
        file.write(graph.SerializeToString())
