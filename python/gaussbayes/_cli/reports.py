"""What is printed or drawn about models. None of it needs pyarrow, or a table to read."""

from __future__ import annotations

import json
import os
import timeit
import warnings
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import gaussbayes

from .._batches import probabilities_of
from .._support import Array, atomic_write, require, require_memory
from .arguments import build_parser
from .console import (
    UserError,
    check_output,
    check_replaced,
    counted,
    listed,
    print_table,
    printable,
    warn,
)
from .models import new_model, with_schema

_SMALLEST_PROBABILITY = np.finfo(np.float64).eps  # As in scikit-learn's log loss.
_MOST_CLASSES_IN_MATRIX = 30
_LISTED_MISTAKES = 15
_LINE_WIDTH = 100
_TIMED_ROWS = 200_000
_TIMED_RUNS = 5


class Evaluation:
    """How predictions compare with the true labels, over any number of batches."""

    def __init__(self) -> None:
        self._pairs: Counter[tuple[Any, Any]] = Counter()  # Of a true and a predicted class.
        self._known: list[Any] = []
        self.n_rows, self._loss = 0, 0.0

    def add(self, model: Any, X: Any, y: Array, classes: Array | None = None) -> None:
        """Score some rows. ``y`` holds their labels, or else positions in ``classes``.

        A label that the model lacks is a mistake, and has no probability.
        """
        if classes is None:
            classes, y = np.unique(y, return_inverse=True)
        known, labels = model.classes_.tolist(), classes.tolist()
        self._known, self.n_rows = known, self.n_rows + len(y)
        unnamed = {"feature_names": None} if isinstance(X, np.ndarray) else {}
        coded = with_schema(model, classes=np.arange(len(known)), **unnamed)
        pairs, counts = np.unique(y * len(known) + coded.predict(X), return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            self._pairs[labels[pair // len(known)], known[pair % len(known)]] += count

        positions = {label: k for k, label in enumerate(known)}
        true = np.array([positions.get(label, -1) for label in labels])[y]
        shares = probabilities_of(coded, X, true) * (true >= 0)
        self._loss -= float(np.log(shares.clip(min=_SMALLEST_PROBABILITY)).sum())

    @property
    def accuracy(self) -> float:
        """The share of the rows that were predicted rightly."""
        return sum(n for (true, said), n in self._pairs.items() if true == said) / self.n_rows

    @property
    def log_loss(self) -> float:
        """The mean of minus the log probability of the true class."""
        return self._loss / self.n_rows

    def show(self, as_json: bool, noun: str) -> None:
        """Print the figures for a reader, or as JSON. A row is called by this ``noun``."""
        unseen = list({true for true, _ in self._pairs}.difference(self._known))
        classes = (
            sorted([*self._known, *unseen], key=lambda c: (isinstance(c, str), c))
            if unseen
            else self._known
        )
        true, said = Counter[Any](), Counter[Any]()
        for (label, prediction), count in self._pairs.items():
            true[label] += count
            said[prediction] += count
        # As in scikit-learn, a share of no rows is 0.
        precision = [self._pairs[c, c] / max(said[c], 1) for c in classes]
        recall = [self._pairs[c, c] / max(true[c], 1) for c in classes]
        chance = sum(true[c] * said[c] for c in true) / self.n_rows**2
        figures = {
            "accuracy": self.accuracy,
            "balanced_accuracy": sum(recall) / len(true),
            "kappa": (self.accuracy - chance) / (1 - chance) if chance < 1 else None,
            "log_loss": self.log_loss,
        }
        if unseen:
            rows = counted(sum(true[c] for c in unseen), noun)
            labels = listed(sorted(unseen, key=str))
            warn(f"labels that the model has never seen count as mistakes, in {rows}: {labels}.")
        if as_json:
            require_memory(10 * len(classes) ** 2, "The confusion matrix", "Leave out --json.")
            confusion = [[self._pairs[a, b] for b in classes] for a in classes]
            by_class = {"precision": precision, "recall": recall, "confusion": confusion}
            print(json.dumps({**figures, "classes": classes, **by_class}, default=str))
            return

        print(f"Evaluated on {counted(self.n_rows, noun)}.\n")
        print_table([[name.replace("_", " "), _share(value)] for name, value in figures.items()])
        table = [["class", f"{noun}s", "precision", "recall"]]
        for c, *shares in zip(classes, precision, recall, strict=True):
            defined = (
                share if n else None for share, n in zip(shares, (said[c], true[c]), strict=True)
            )
            table.append(
                [
                    printable(c) + " (never seen)" * (c in unseen),
                    f"{true[c]:,}",
                    *map(_share, defined),
                ]
            )
        print()
        print_table(table)
        self._print_confusion(classes, noun)

    def _print_confusion(self, classes: list[Any], noun: str) -> None:
        if len(classes) > _MOST_CLASSES_IN_MATRIX:
            mistakes = Counter({pair: n for pair, n in self._pairs.items() if pair[0] != pair[1]})
            print("\nThe commonest mistakes. --json has the whole confusion matrix.")
            commonest = mistakes.most_common(_LISTED_MISTAKES)
            rows = [[printable(a), printable(b), f"{n:,}"] for (a, b), n in commonest]
            print_table([["true", "predicted", f"{noun}s"], *rows])
            return
        names = titles = list(map(printable, classes))
        if max(map(len, names)) + sum(len(name) + 2 for name in names) > _LINE_WIDTH:
            titles = [str(number) for number in range(1, len(names) + 1)]
            names = [f"{title:>2} {name}" for title, name in zip(titles, names, strict=True)]
        counts = ([f"{self._pairs[a, b]:,}" for b in classes] for a in classes)
        print("\nConfusion matrix, with true classes in rows and predictions in columns:")
        print_table([["", *titles], *([n, *row] for n, row in zip(names, counts, strict=True))])


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


# A saved model.


def export(arguments: Namespace) -> None:
    """Write a model as an ONNX graph."""
    check_output(arguments.output, [arguments.model])
    check_replaced(arguments.output, b"\x08", "an ONNX graph")  # Its first field is the version.
    graph = gaussbayes.to_onnx(gaussbayes.load_model(arguments.model), dtype=arguments.dtype)
    with atomic_write(arguments.output) as file:
        file.write(graph.SerializeToString())


def info(arguments: Namespace) -> None:
    """Describe the installation, or a saved model."""
    if arguments.model is None:
        _print_facts(gaussbayes.info())
    elif (model := gaussbayes.load(arguments.model)).__sklearn_is_fitted__():
        _print_model(model)  # Only an estimator knows which settings are its defaults.
    else:
        name = type(model).__name__
        raise UserError(f"{arguments.model} holds a {name} that has not been fitted.")


def _print_model(model: Any) -> None:
    defaults = type(model)().get_params()
    settings = [
        f"{name}={value!r}"
        for name, value in model.get_params().items()
        if repr(value) != repr(defaults[name]) and name != "kinds"
    ]
    features = list(getattr(model, "feature_names_in_", []))
    if features and hasattr(model, "kinds_"):
        features = [f"{name} ({kind})" for name, kind in zip(features, model.kinds_, strict=True)]
    print(*map(printable, str(model.summary()).splitlines()), "", sep="\n")
    _print_facts(
        {
            "settings": settings or "defaults",
            "parameters": getattr(model, "n_parameters_", None),
            "temperature": _rounded(getattr(model, "temperature_", 1), unless=1),
            "Student's df": _rounded(getattr(model, "df_", None), unless=None),
            "columns": features or "unnamed, so taken in order",
        }
    )


def _rounded(value: float | None, unless: float | None) -> str | None:
    return None if value == unless else f"{value:.3g}"


def _print_facts(facts: Mapping[str, object]) -> None:
    width = max(len(name) for name, value in facts.items() if value is not None) + 1
    for name, value in facts.items():
        if value is not None:
            text = ", ".join(map(str, value)) if isinstance(value, list | tuple) else value
            print(f"{name + ':':{width}} {printable(text)}")


# Comparisons.


def demonstrate(arguments: Namespace) -> None:
    """Fit the main models on 80% of the breast-cancer data, and print how each does on the rest."""
    from sklearn.datasets import load_breast_cancer
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split

    if vars(arguments) | {"plot": None} != vars(build_parser().parse_args(["compare"])):
        raise UserError("every option but --plot needs a FILE to compare the models on.")
    if arguments.plot:
        check_figure(arguments.plot)

    X, y = load_breast_cancer(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=42)
    many_rows = np.resize(X_test, (_TIMED_ROWS, X.shape[1]))
    # Logistic regression is timed last: its BLAS threads spin for a while after each call.
    models = {
        "naive": new_model("naive", {}),
        "shared covariance": new_model("shared", {}),
        "class covariance": new_model("full", {}),
        "class covariance, pinv": new_model("full", {"ridge": 1e-6, "singular": "pinv"}),
        "logistic regression": LogisticRegression(max_iter=1000),
    }
    rows = [["model", "right", "accuracy", "parameters", "million rows/s"]]
    for name, model in models.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(X_train, y_train)
        right = int(np.sum(model.predict(X_test) == y_test))
        rows.append(
            [
                name,
                f"{right}/{len(y_test)}",
                f"{right / len(y_test):.4f}",
                str(_parameter_count(model)),
                f"{_rows_per_second(model, many_rows) / 1e6:.1f}",
            ]
        )

    setup = gaussbayes.info()
    print(
        f"Breast cancer: {X.shape[1]} features, {len(y_train)} rows to fit, {len(y_test)} to test"
    )
    details = f" ({setup['target']}, {counted(setup['threads'], 'thread')})"
    print(f"Back end: {setup['backend']}{details if setup['target'] else ''}\n")
    print_table(rows)
    print(
        "\npinv drops each class's weakest directions, as SciPy's allow_singular=True does."
        "\nLogistic regression is scikit-learn's, stopped after at most 1,000 iterations."
        f"\nSpeed is that of predict on {_TIMED_ROWS:,} rows."
    )
    if arguments.plot:
        save_figure(arguments.plot, X_train, np.array(["malignant", "benign"])[y_train])


def _parameter_count(model: Any) -> int:
    return getattr(model, "n_parameters_", None) or model.coef_.size + model.intercept_.size


def _rows_per_second(model: Any, X: np.ndarray) -> float:
    return len(X) / min(timeit.repeat(lambda: model.predict(X), number=1, repeat=_TIMED_RUNS))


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
    with atomic_write(path) as file:
        figure.savefig(file, format=_format(path))


def _format(path: str) -> str:
    return os.path.splitext(path)[1][1:].lower()
