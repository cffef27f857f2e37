"""The picture that `compare --plot` writes."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from .._support import atomic_write, require
from .errors import UserError, writing_to
from .files.outputs import check_output


def check_figure(path: str, inputs: Iterable[str] = ()) -> None:
    """Refuse, before any work is done, a picture that could not be written."""
    canvas = require("matplotlib.backend_bases", extra="plot").FigureCanvasBase
    if _format(path) not in canvas.get_supported_filetypes():
        raise UserError(f"{path}: end the picture's name in .png, .svg or .pdf.")
    check_output(path, inputs)


def save_figure(path: str, X: Any, y: Any) -> None:
    """Draw the three main models side by side."""
    require("matplotlib", extra="plot").use("agg")  # No window, even where one could open.
    from ..plot import compare_models

    figure = compare_models(X, y)
    with writing_to(path), atomic_write(path) as file:
        figure.savefig(file, format=_format(path))


def _format(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()
