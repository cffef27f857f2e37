"""What the command line's tests share."""

import csv
import io
import os
import threading
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pandas as pd

from gaussbayes._cli import console, main, tables, text

FEATURES = ["length", "width", "weight"]


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def warnings(self):
        return [line for line in self.err.splitlines() if line.startswith("gaussbayes: warning:")]

    @property
    def rows(self):
        return list(csv.reader(io.StringIO(self.out, newline="")))

    def column(self, name):
        header, *rows = self.rows
        return [row[header.index(name)] for row in rows]


def attempt(*arguments):
    """Run a command in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
    out.flush()
    return Outcome(status, out.buffer.getvalue().decode(), err.getvalue())


def succeed(*arguments):
    outcome = attempt(*arguments)
    assert outcome.status == 0, outcome.err
    return outcome


def refusal(*arguments):
    """Run a command that must fail, and return its message."""
    outcome = attempt(*arguments)
    assert outcome.status in (1, 2), outcome
    return outcome.err


@contextmanager
def piped(data):
    """Make standard input a real pipe that carries `data`."""
    reading, writing = os.pipe()

    def feed():
        with suppress(BrokenPipeError), open(writing, "wb") as pipe:
            pipe.write(data)

    feeder = threading.Thread(target=feed)
    feeder.start()
    with open(reading) as stdin, mock.patch("sys.stdin", stdin):
        yield
    feeder.join()


@contextmanager
def small_batches(size=2000):
    """Cut files into pieces of about `size` bytes, so that small files are many batches long."""
    with (
        mock.patch.multiple(text, _BLOCK_BYTES=size, _SAMPLE_BYTES=max(size, 200)),
        mock.patch.object(tables, "_BATCH_BYTES", size),
        mock.patch.object(console, "_BYTES_PER_COLUMN", 0),
    ):
        yield


def flowers(rows=300, seed=0):
    """Three overlapping classes, with an id that has leading zeros."""
    random = np.random.default_rng(seed)
    codes = random.integers(3, size=rows)
    X = random.normal(size=(rows, 3)) * (1 + codes[:, None] / 2) + codes[:, None] * [1.5, -1, 0.5]
    frame = pd.DataFrame(np.round(X, 4), columns=FEATURES)
    frame.insert(0, "id", [f"{row:03}" for row in range(rows)])
    frame["kind"] = np.array(["rosé", "iris", "lily"])[codes]
    return frame


def saved(frame, path, **options):
    if path.suffix == ".parquet":
        frame.to_parquet(path, index=False, **options)
    else:
        frame.to_csv(path, index=False, **options)
    return path
