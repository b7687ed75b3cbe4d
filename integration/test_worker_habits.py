"""Worker files as people write them: pandas idioms, lookup files, shared modules and libraries."""

import os

import numpy as np
import pytest

import fletching
from integration.harness import write_files
from integration.working import failure, mentions, rewrite, source, values, working

IDIOMS = """
from typing import NamedTuple
import numpy as np, pandas as pd

on_frame = fletching.feature(inputs=["user_id", "ts", "qty"])

@on_frame
def by_key_and_time(df: pd.DataFrame):
    return df.set_index("ts").groupby("user_id")["qty"].rolling(2, min_periods=1).sum()

@on_frame
def latest_first(df: pd.DataFrame):
    return df.set_index("ts").sort_index(ascending=False)[["qty"]].cumsum()

@on_frame
def as_advised(df: pd.DataFrame):
    ordered = df.sort_values(["user_id", "ts"])
    return pd.Series(by_key_and_time(ordered).to_numpy(), index=ordered.index)

@on_frame
def by_time_alone(df: pd.DataFrame):
    return df.set_index("ts")["qty"].cummax()

@on_frame
def renumbered(df: pd.DataFrame):
    return df.reset_index().sort_values("user_id").set_index("index")["ts"]

@fletching.feature
def looked_up(user_id: pd.Series[int], ts: pd.Series[int]) -> pd.Series[int]:
    return ts.groupby(user_id).max().loc[user_id]

@fletching.feature
def masked(amount: np.ndarray):
    return np.ma.masked_greater(amount, 10)

class Halves(NamedTuple):
    half: float
    word: str

@fletching.feature
def split(amount: float) -> Halves:
    return Halves(amount / 2, "x")

@fletching.feature(fit=lambda ts: ts.median())
def centred(ts: pd.Series, *, state):
    return ts - state

@fletching.feature(type={"size": float, "note": str})
def noted(amount: float):
    return {"size": amount, "note": "large"} if amount > 10 else {"size": amount}

@fletching.feature(fit=lambda ts: pd.NaT)
def never(ts: pd.Series, *, state):
    return [state is None] * len(ts)

@fletching.group
def gain(x: pd.Series, *, order_by: pd.Series):
    return x[order_by.argsort()].diff()
"""


@pytest.fixture(scope="module")
def fl(tmp_path_factory):
    with working(tmp_path_factory.mktemp("habits"), IDIOMS) as client:
        yield client


@pytest.mark.parametrize(("name", "level"), [("by_key_and_time", "user_id"), ("latest_first", "ts")])
def test_a_result_in_the_order_of_a_column_is_never_taken_by_position(fl, name, level):
    mentions(failure(fletching.WorkerError, fl, name), level, "another order")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("as_advised", [1, 2, 1, 6, 5]),
        ("by_time_alone", [1, 2, None, 4, 5]),
        ("renumbered", [10, 20, 30, 40, 50]),
        ("looked_up", [30, 40, 30, 40, 50]),
        ("masked", [4, 9, None, None, None]),
        ("split~half", [2, 4.5, 8, None, 12.5]),
        ("never", [True] * 5),
        ("centred", [-20, -10, 0, 10, 20]),
    ],
)
def test_idioms(fl, name, expected):
    assert values(fl, name) == expected


def test_the_parts_of_a_row_do_not_depend_on_the_rows_beside_it(fl):
    live = fl.prepare("noted", schema={"amount": "double"})
    assert live.run({"amount": None}).to_pylist() == [{"noted~size": None, "noted~note": None}]
    assert live.run({"amount": 1}).to_pylist() == [{"noted~size": 1, "noted~note": None}]


def test_an_ordered_function_never_runs_across_the_labels(fl):
    at = fletching.At({"user_id": [1, 2], "ts": [35, 25]}, on="user_id", time_column="ts")
    mentions(failure(fletching.RequestError, fl, "tx.amount__gain", order_by="ts", at=at), "rows of the at table")
    fl.label("gains", ["user_id", "ts", "amount__gain"], order_by="ts", keys="user_id", time="ts")
    assert values(fl, "gains.amount__gain", at=at) == [7, 5]


LOOKUPS = """
import importlib, json, sys
from pathlib import Path
import pyarrow.csv

HERE = Path(__file__).parent
sys.path.append(os.path.relpath(HERE / "lib"))
NATIVE = pyarrow.csv.read_csv(HERE / "native.csv")["n"][0].as_py()
OUTSIDE = int(next(HERE.parent.glob("out*/n.txt")).read_text())

@fletching.feature(version=1, type=int)
def total(ts: list):
    import late
    path = os.path.join(HERE, "tables", "rates.json")
    with open(path) as file:
        rate = json.load(file)
    calls = HERE / "calls.txt"
    calls.write_text(calls.read_text() + ".")
    return [NATIVE + OUTSIDE + rate + late.N + importlib.import_module("named").N] * len(ts)
"""
FILES = {
    "native.csv": "n\n1\n",
    "../outside/n.txt": "10",
    "tables/rates.json": "100",
    "lib/late.py": "N = 1000",
    "named.py": "N = 10000",
}


def test_what_a_function_reads_is_part_of_its_fingerprint(tmp_path):
    folder = write_files(tmp_path / "project", {"calls.txt": "", **FILES})
    with working(folder, LOOKUPS) as fl:
        assert values(fl, "total")[0] == values(fl, "total")[0] == 11111
        assert (folder / "calls.txt").read_text() == "."
        for changed, name in enumerate(FILES, 1):
            rewrite(folder / name, "1", "2")
            assert values(fl, "total")[0] == 11111 + int("1" * changed)


def test_an_edit_during_a_run_that_is_then_undone_leaves_no_result(tmp_path):
    text = """
    from pathlib import Path

    @fletching.feature(version=1, type=int)
    def rate(ts: list):
        if not Path(__file__).with_name("edited").exists():
            os.system(f"cd {Path(__file__).parent}; touch edited; printf 2 > rate.txt")
        return [int(Path(__file__).with_name("rate.txt").read_text())] * len(ts)
    """
    with working(write_files(tmp_path, {"rate.txt": "1"}), text) as fl:
        assert values(fl, "rate")[0] == 2
        rewrite(tmp_path / "rate.txt", "2", "1")
        assert values(fl, "rate")[0] == 1


def test_a_library_that_is_installed_again_is_noticed(tmp_path, monkeypatch):
    text = "@fletching.feature(version=1)\ndef rate(ts: int) -> int:\n    import ours\n    return ours.RATE"
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"), prepend=os.pathsep)
    for rate in (1, 22):
        write_files(tmp_path, {"site-packages/ours/__init__.py": f"__version__ = '1.0'\nRATE = {rate}"})
        with working(tmp_path, text) as fl:
            assert values(fl, "rate")[0] == rate


def test_workers_can_import_one_another_and_the_same_module(tmp_path):
    def defining(name, imports=""):
        return source(f"{imports}\n@fletching.feature\ndef {name}(ts: int) -> int: return os.getpid()")

    files = {
        "a.py": defining("a", "import b, common"),
        "b.py": defining("b", "import common"),
        "common.py": defining("c"),
    }
    write_files(tmp_path, files)
    with working(tmp_path, workers=[{"path": tmp_path / name, "processes": 1} for name in ("a.py", "b.py")]) as fl:
        assert values(fl, "a") == values(fl, "c") != values(fl, "b")


def test_a_script_that_is_its_own_worker_starts_no_further_server(tmp_path):
    with working(tmp_path, "fletching.local()") as fl:
        mentions(failure(fletching.WorkerError, fl, "mine"), "features.py:2", "__main__")


def test_a_parameter_that_names_no_feature(tmp_path):
    (tmp_path / "mine.py").write_text("import fletching\n@fletching.feature\ndef twice(df): return df['amount'] * 2\n")
    with (
        fletching.local(workers=tmp_path / "mine.py") as fl,
        pytest.raises(fletching.FeatureResolutionError, match="name each parameter of the function after a feature"),
    ):
        fl.run("twice", data={"tx": {"amount": [1]}})


def test_a_function_may_change_a_large_input_in_place(tmp_path):
    text = """
    import numpy as np

    @fletching.feature
    def doubled(n: np.ndarray):
        n *= 2
        return n
    """
    numbers = np.arange(2_500_000)
    with working(tmp_path, text, {"big.parquet": {"n": numbers}}) as client:
        table = client.run(["doubled", "n"], source="big")
    assert np.array_equal(table["doubled"], 2 * numbers)
    assert np.array_equal(table["n"], numbers)


def test_a_suffix_that_no_file_can_have_is_refused(tmp_path):
    with working(tmp_path, '@fletching.reader(suffixes=".scores.txt")\ndef scores(path): ...') as client:
        mentions(failure(fletching.FletchingError, client, "score"), ".scores.txt has several dots")
