import csv
import gzip
import os
import stat
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaussbayes._cli import console, writing
from gaussbayes._cli.console import UserError
from gaussbayes._support import atomic_write

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")


def write_table(path, schema, batches, escape_formulas=True):
    writing.write_table(str(path), schema, batches, pa.array([0]), escape_formulas)


def write(path, columns, **options):
    table = pa.table(columns)
    write_table(path, table.schema, table.to_batches(max_chunksize=3), **options)


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@settings(max_examples=80, deadline=None, derandomize=True)
@given(st.lists(st.text('a 0é=-,;"\r\n\t', max_size=5), max_size=9), st.integers(1, 2))
def test_text_survives_quoting(tmp_path_factory, texts, width):
    path = tmp_path_factory.getbasetemp() / "quoted.csv"
    names = ['a "name"', "b,c"][:width]
    write(path, dict.fromkeys(names, pa.array(texts, pa.string())), escape_formulas=False)
    assert read_csv(path) == [names, *([text] * width for text in texts)]


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "\t1", "\rx", "\uff1dA1", '=F("a",1)']
    harmless = ["-1", "+1.5", "-1,5", "-1e-5", "-.5", "007", "a=b", "-", "+", ""]
    write(tmp_path / "out.csv", {"=name": formulas + harmless})
    expected = ["'=name", *("'" + text for text in formulas), *harmless]
    assert read_csv(tmp_path / "out.csv") == [[text] for text in expected]


def test_a_batch_is_written_in_pieces(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_TEXT_PIECE_BYTES", 30)
    monkeypatch.setattr(console, "_BYTES_PER_COLUMN", 0)
    texts = [*"abcdefghij", "k,l", *"mnopqrstuv", "=w"]
    batch = pa.record_batch({"text": texts})
    write_table(str(tmp_path / "out.csv"), batch.schema, [batch])
    assert read_csv(tmp_path / "out.csv")[1:] == [[text] for text in [*texts[:-1], "'=w"]]


def test_floats_are_written_exactly(tmp_path):
    values = [0.1, 1 / 3, -1e-300, 5e-324, -np.inf]
    write(tmp_path / "out.csv", {"x": values})
    assert [float(text) for (text,) in read_csv(tmp_path / "out.csv")[1:]] == values


def test_the_name_chooses_the_format(tmp_path):
    columns = {"a": ["=x", None], "b": [1, 2]}
    write(tmp_path / "out.tsv.gz", columns)
    assert gzip.decompress((tmp_path / "out.tsv.gz").read_bytes()) == b"a\tb\n'=x\t1\n\t2\n"
    write(tmp_path / "OUT.PARQUET", columns)
    assert pq.read_table(tmp_path / "OUT.PARQUET").to_pydict() == columns


def test_npy_grows_a_batch_at_a_time(tmp_path):
    batches = pa.table({"a": np.arange(12_345)}).to_batches(max_chunksize=1000)
    write_table(tmp_path / "out.npy", batches[0].schema, batches)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), np.arange(12_345))


def test_numpy_opens_any_npy_that_is_written(tmp_path):
    batch = pa.record_batch({"prediction": np.arange(1000), "proba_да": np.arange(1000.0)})
    write_table(tmp_path / "out.npy", batch.schema, [batch])
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy")["proba_да"], np.arange(1000))
    with pytest.raises(UserError, match=r"\.parquet"):
        write_table(tmp_path / "wide.npy", pa.schema([(f"f{k}", "f8") for k in range(900)]), [])
    assert not (tmp_path / "wide.npy").exists()


def test_lists_do_not_fit_in_csv(tmp_path):
    with pytest.raises(UserError, match=r"'a' holds list.*\.parquet"):
        write(tmp_path / "out.csv", {"a": [[1]]})


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet"])
def test_failure_leaves_the_old_file(tmp_path, name):
    batch = pa.record_batch({"a": [1]})

    def failing():
        yield from [batch] * 10
        raise KeyboardInterrupt

    (tmp_path / name).write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(str(tmp_path / name), batch.schema, failing())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


@posix_only
def test_replacing_keeps_permissions_and_links(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(mode=0o600)
    link.symlink_to(target)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o600)


def test_the_name_of_a_folder_does_not_become_a_file(tmp_path):
    with pytest.raises(OSError, match="new"), atomic_write(f"{tmp_path}/new/"):
        pass
    assert not any(tmp_path.iterdir())


def test_error_names_the_target_and_not_the_draft(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"out\.csv"), atomic_write(tmp_path / "no/out.csv"):
        pass


@pytest.fixture
def as_an_ordinary_user():
    """Root may write anything, so it goes on as nobody, in a folder that anyone may use."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        user = os.geteuid()
        os.seteuid(user or 65534)
        try:
            yield Path(folder)
        finally:
            os.seteuid(user)


@posix_only
def test_a_read_only_file_is_not_replaced(as_an_ordinary_user):
    (path := as_an_ordinary_user / "approved").write_text("old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="approved"), atomic_write(path) as file:
        file.write(b"new")
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


@posix_only
@pytest.mark.parametrize("named", [False, True])
def test_a_replaced_file_keeps_its_group_or_stays(tmp_path, monkeypatch, named):
    groups = {65534} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("this user is in only one group")
    (path := tmp_path / "shared").touch(0o640)
    os.chown(path, -1, min(groups))
    with atomic_write(path, named=named) as file:
        file.write(b"new")
    assert (path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)) == (min(groups), 0o640)

    monkeypatch.setattr(os, "fchown", mock.Mock(side_effect=PermissionError))
    with pytest.raises(PermissionError, match="group"), atomic_write(path, named=named):
        pass
    assert [each.read_text() for each in tmp_path.iterdir()] == ["new"]
