"""The commands and their options. Nothing slow is imported here, so `--help` is quick."""

from __future__ import annotations

import argparse
import ast
import codecs
import contextlib
import importlib.util
import math
import os
from functools import partial
from typing import Any

from .console import UserError
from .models import IN_MEMORY, MODELS

_FORMATS = (
    "CSV (also compressed), Parquet (a file or a folder), Feather or .npy; - is standard input"
)
_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
_DECIMALS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_CONSTANTS = {"true": "True", "false": "False", "none": "None"}
_MOST_FOLDS = 100  # Each fold has a model of its own, merged from those of all the others.
_SCENE_ENDINGS = {".tif", ".tiff", ".vrt", ".jp2", ".img", ".nc"}
_TABLE_ENDINGS = {".csv", ".tsv", ".txt", ".parquet", ".feather", ".npy", ".gz", ".bz2", ".xz"}
_TABLE_OPTIONS = "--keep --top-k --no-escape --delimiter --decimal --encoding --header-line"


def build_parser() -> argparse.ArgumentParser:
    """Describe the command line."""
    parser = argparse.ArgumentParser(
        prog="gaussbayes",
        description="Fit Gaussian Bayes classifiers and apply them to files of any size.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=description, allow_abbrev=False)

    fit = command("fit", "fit a model to one or more files and save it")
    fit.add_argument("files", nargs="+", metavar="FILE", help=f"a raster, {_FORMATS}")
    fit.add_argument("-o", "--output", required=True, metavar="MODEL", help="model file to write")
    models = [*MODELS, *IN_MEMORY]
    start = fit.add_mutually_exclusive_group()
    start.add_argument("--model", choices=models, default="full", metavar="NAME",
                       help=f"{', '.join(models)} (default: full)")  # fmt: skip
    start.add_argument("--update", metavar="MODEL", help="or go on from this saved model")
    _add_label_options(fit, rasters=True)
    _add_training_options(fit)
    _add_reading_options(fit)

    predict = command("predict", "classify every row of some files, or pixel of a raster")
    predict.add_argument("model", metavar="MODEL", help="model file")
    predict.add_argument("files", nargs="+", metavar="FILE", help=f"a raster, {_FORMATS}")
    predict.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help=".csv, .tsv, .csv.gz, .parquet, .npy or .tif file (default: CSV on standard output)",
    )
    predict.add_argument("--proba", action="store_true", help="add each class's probability")
    predict.add_argument(
        "--confidence", action="store_true", help="add the probability of the prediction"
    )
    predict.add_argument(
        "--top-k",
        type=partial(_whole_number, least=1),
        metavar="N",
        help="add the N likeliest classes and their probabilities",
    )
    predict.add_argument(
        "--reject",
        type=_share,
        metavar="P",
        help="add accepted, which is false for rows as far out as the share P of ordinary ones",
    )
    predict.add_argument(
        "--reject-by",
        choices=["calibration", "chi2"],
        help="chi2 takes the classes for Gaussian, and needs no calibration, but may reject more",
    )
    _add_columns(predict, "--keep", "columns to copy to the output")
    _add_columns(predict, "--features", "the columns to take as the model's features, in order")
    predict.add_argument(
        "--no-escape",
        action="store_true",
        help="do not put ' before text that a spreadsheet would run as a formula",
    )
    _add_reading_options(predict)

    evaluate = command("evaluate", "report how well a model classifies labelled rows or pixels")
    evaluate.add_argument("model", metavar="MODEL", help="model file")
    evaluate.add_argument("files", nargs="+", metavar="FILE", help=f"a raster, {_FORMATS}")
    evaluate.add_argument("--json", action="store_true", help="print the figures as JSON")
    _add_label_options(evaluate, rasters=True)
    _add_columns(evaluate, "--features", "the columns to take as the model's features, in order")
    _add_reading_options(evaluate)

    compare = command("compare", "cross-validate the models on a file, or run the demonstration")
    compare.add_argument("files", nargs="*", metavar="FILE", help=_FORMATS)
    compare.add_argument(
        "--model",
        choices=MODELS,
        nargs="+",
        action="extend",
        metavar="NAME",
        help=f"any of {', '.join(MODELS)} (default: all that suit the columns)",
    )
    folds = partial(_whole_number, least=2, most=_MOST_FOLDS)
    compare.add_argument("--folds", type=folds, metavar="N", help="number of folds (default: 5)")
    compare.add_argument("--plot", metavar="IMAGE", help="draw the three main models to this file")
    _add_label_options(compare, rasters=False)
    _add_training_options(compare)
    _add_reading_options(compare)

    export = command("export", "write a model as an ONNX graph")
    export.add_argument("model", metavar="MODEL", help="model file")
    export.add_argument("-o", "--output", required=True, metavar="OUT", help=".onnx file to write")
    export.add_argument(
        "--dtype",
        choices=["float64", "float32"],
        default="float64",
        help="type of the input and the arithmetic (default: float64)",
    )

    info = command("info", "describe the installation, or a model")
    info.add_argument("model", nargs="?", metavar="MODEL", help="model file")
    return parser


def _add_columns(options: Any, flag: str, summary: str) -> None:
    options.add_argument(
        flag, nargs="+", action="extend", default=[], metavar="COLUMN", help=summary
    )


def _add_label_options(parser: argparse.ArgumentParser, *, rasters: bool) -> None:
    parser.add_argument("--target", metavar="COLUMN", help="the column of class labels")
    parser.add_argument(
        "--labels",
        nargs="+",
        metavar="LABELS",
        help="a .npy file of labels for each FILE" + ", or a scene's raster or polygons" * rasters,
    )
    parser.add_argument(
        "--text-labels", action="store_true", help="take labels exactly as written, as text"
    )
    if rasters:
        summary = "a raster's label for no class, or none (default: 0)"
        parser.add_argument("--unlabelled", type=_number_or_none, metavar="N", help=summary)


def _add_training_options(parser: argparse.ArgumentParser) -> None:
    _add_columns(parser, "--features", "the columns to learn from (default: all that suit)")
    _add_columns(parser, "--ignore", "columns to leave out, such as an id")
    _add_columns(parser, "--categorical", "numeric columns that the mixed model takes as codes")
    parser.add_argument(
        "--set",
        dest="settings",
        type=_setting,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of the estimator, such as shrinkage=0.1 or priors=uniform",
    )


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--missing",
        choices=["raise", "marginalize", "em"],
        help="raise: stop at a missing number or label; em: fit and classify by the cells that are "
        "there; marginalize: the same, but fit without rows with gaps if they are few",
    )
    parser.add_argument(
        "--na",
        dest="gaps",
        nargs="+",
        action="extend",
        type=str.strip,
        default=[],
        metavar="CELL",
        help="further cells that stand for no value, such as NA among categories, or -9999",
    )
    text = parser.add_argument_group("text files (each is detected unless given)")
    text.add_argument(
        "--delimiter", type=_delimiter, help="a character, or comma, semicolon, tab or space"
    )
    text.add_argument("--decimal", type=_decimal, metavar="MARK", help="point or comma")
    text.add_argument("--encoding", type=_encoding, help="such as utf-8, cp1252 or shift_jis")
    header = text.add_mutually_exclusive_group()
    header.add_argument(
        "--header-line",
        type=partial(_whole_number, least=1),
        metavar="N",
        help="the line that names the columns",
    )
    header.add_argument(
        "--no-header",
        dest="header_line",
        action="store_const",
        const=0,
        help="there is none: call the columns column_1, column_2, ...",
    )


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        return name, ast.literal_eval(_CONSTANTS.get(value.lower(), value))
    except (ValueError, SyntaxError):
        return name, value


def _delimiter(text: str) -> str:
    delimiter = _DELIMITERS.get(text, text)
    if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n':
        raise argparse.ArgumentTypeError(f"expected one ASCII character, not {text!r}")
    return delimiter


def _decimal(text: str) -> str:
    if text not in _DECIMALS:
        raise argparse.ArgumentTypeError(f"expected point or comma, not {text!r}")
    return _DECIMALS[text]


def _encoding(text: str) -> str:
    try:
        "a".encode(text)  # Unlike a look-up, this also refuses codecs such as hex.
    except LookupError:
        raise argparse.ArgumentTypeError(f"unknown encoding {text!r}") from None
    return codecs.lookup(text).name


def _number_or_none(text: str) -> float:
    with contextlib.suppress(ValueError):
        return math.nan if text.lower() == "none" else float(text)
    raise argparse.ArgumentTypeError(f"expected a number or none, not {text!r}")


def _share(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (share := float(text.replace(",", "."))) <= 1:
            return share
    raise argparse.ArgumentTypeError(f"expected a share from 0 to 1, such as 0.01, not {text!r}")


def _whole_number(text: str, least: int, most: float = math.inf) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number from {least} up, not {text!r}")
    if int(text) > most:
        raise argparse.ArgumentTypeError(f"expected at most {most}, not {text!r}")
    return int(text)


def has_tiff_name(path: str) -> bool:
    """Return whether a name ends as a TIFF's does."""
    return path.lower().endswith((".tif", ".tiff"))


def reads_scenes(arguments: argparse.Namespace) -> bool:
    """Return whether a command is one for rasters, and check that its options suit its files."""
    path = arguments.files[0]
    if not _is_scene(path):
        if getattr(arguments, "unlabelled", None) is not None:
            raise UserError("--unlabelled is for rasters, not tables.")
        return False
    if arguments.command != "predict" and not arguments.labels:
        raise UserError(f"{path} is a raster. Give its polygons, points or classes with --labels.")
    for flag in _TABLE_OPTIONS.split():
        if getattr(arguments, flag[2:].replace("-", "_"), None):
            raise UserError(f"{flag} is for tables, and {path} is a raster.")
    return True


def _is_scene(path: str) -> bool:
    """Ask GDAL, which takes a moment to load, only where the name leaves a doubt."""
    ending = os.path.splitext(path)[1].lower()
    if ending in _TABLE_ENDINGS or not (os.path.isfile(path) or (ending and os.path.isdir(path))):
        return has_tiff_name(path)
    if ending in _SCENE_ENDINGS or not importlib.util.find_spec("rasterio"):
        return ending in _SCENE_ENDINGS
    from .gdal import is_raster

    return is_raster(path)
