"""A local server's life, its shared memory, Ctrl-C and progress."""

import gc
import os
import signal
import stat
import subprocess
import sys
import threading
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pytest

import fletching
from bench.server import ROOT, serve
from fletching import _waiting
from integration.harness import write_files

ROWS = 400_000
# Its 80 columns make 256 MB, which is several files.
WIDE = [fletching.Feature(f"c{n}", expr=f"n + {n}") for n in range(80)]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("local"), {"numbers.parquet": {"n": np.arange(ROWS)}})


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("FLETCHING_STORE", str(tmp_path / "store"))


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def socket_of(url):
    return Path(url.removeprefix("grpc+unix://"))


def mapped_files():
    return Path("/proc/self/maps").read_text().count("memfd:fletching")


def open_files(pid):
    listing = subprocess.run(["ls", "-l", f"/proc/{pid}/fd"], capture_output=True, text=True, check=False)
    return listing.stdout.count("memfd:fletching")


@contextmanager
def python(code, *arguments):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    with subprocess.Popen(
        [sys.executable, "-uc", code, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=environment,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def test_only_the_owner_can_reach_it_and_closing_leaves_nothing(data, monkeypatch):
    monkeypatch.setenv("FLETCHING_TOKEN", "for another server")
    with fletching.local(data) as fl:
        folder = socket_of(fl.url).parent
        assert (stat.S_IMODE(folder.stat().st_mode), folder.stat().st_uid) == (0o700, os.getuid())
        assert psutil.Process(fl.pid).net_connections("inet") == []
        with fletching.connect(fl.url) as other:
            assert len(other.run("n")) == ROWS
    assert has_ended(fl.pid)
    assert not folder.exists()


def test_it_ends_with_its_last_user_and_not_with_its_thread(data):
    clients = []
    thread = threading.Thread(target=lambda: clients.append(fletching.local(data)))
    thread.start()
    thread.join()
    pid = clients[0].pid
    [group] = clients.pop().stream("n")
    assert len(group.read_all()) == ROWS
    del group
    gc.collect()
    eventually(lambda: has_ended(pid))


def test_it_dies_with_a_killed_parent_whose_fork_lives_on():
    code = """
import fletching, os, sys
fl = fletching.local()
if os.fork() == 0:
    try:
        fl.engines()
    except RuntimeError as error:
        print(fl.pid, fl.url, error)
sys.stdin.read()
os._exit(0)
"""
    with python(code) as parent:
        pid, url, refusal = parent.stdout.readline().split(maxsplit=2)
        assert "fork" in refusal
        assert not has_ended(int(pid))
        parent.kill()
        eventually(lambda: has_ended(int(pid)))
        assert not socket_of(url).parent.exists()


def test_a_killed_server_is_named_and_its_tables_stay(data):
    with fletching.local(data) as fl:
        table, live = fl.run("n"), fl.prepare("x__cumsum", order_by="x")
        live.run({"x": 1})
        os.kill(fl.pid, signal.SIGKILL)
        eventually(lambda: has_ended(fl.pid))
        for call in (lambda: fl.run("n"), lambda: live.run({"x": 1})):
            with pytest.raises(fletching.ServerUnavailableError, match="killed by signal 9"):
                call()
    assert np.array_equal(table["n"], np.arange(ROWS))
    assert not socket_of(fl.url).parent.exists()


def test_live_calls_outlast_a_restart(tmp_path_factory):
    address = f"unix:{tmp_path_factory.mktemp('s')}/socket"
    with serve("--listen", address) as server:
        live = fletching.connect(server.url).prepare("x__add_constant", constant=1)
        live.run({"x": 1})
    with serve("--listen", address):
        assert live.run({"x": 2}).columns[0].to_pylist() == [3]


@linux_only
def test_results_are_mapped_stay_valid_and_are_freed(data):
    gc.collect()
    before, allocated = mapped_files(), pa.total_allocated_bytes()
    with fletching.local(data) as fl:
        first = fl.run(WIDE, cache=False)
        assert mapped_files() > before + 1
        assert pa.total_allocated_bytes() < allocated + 2**20
        assert (
            fl.run("x__sum_agg", data={"t": {"k": np.zeros(ROWS), "x": np.ones(ROWS)}}, partition_by="k")[1][0].as_py()
            == ROWS
        )
        fl.run("n__multiply_constant", constant=-1)
        eventually(lambda: (open_files(fl.pid), open_files(os.getpid())) == (0, 0))
    assert all(np.array_equal(column, np.arange(ROWS) + n) for n, column in enumerate(first.columns))
    del first
    assert mapped_files() == before


@linux_only
@pytest.mark.parametrize("store_is", ["usable", "a file", "too small"])
def test_a_large_result_is_written_once_if_the_store_can_take_it(data, tmp_path, store_is):
    folder = tmp_path / "kept"
    if store_is == "a file":
        folder.touch()
    limit = "1MB" if store_is == "too small" else "1GB"
    (tmp_path / "f.yaml").write_text(f"store: {{limit: {limit}}}")
    expected = {"n": np.arange(ROWS), "n__cumsum": np.arange(ROWS).cumsum(), "n__cummax": np.arange(ROWS)}
    with fletching.local(data, store=folder, config=tmp_path / "f.yaml") as fl:
        # The second request is partly stored.
        for names in (["n", "n__cumsum"], list(expected)):
            gc.collect()
            before = mapped_files()
            table = fl.run(names, order_by="n")
            assert all(np.array_equal(table[name], expected[name]) for name in names)
            assert (str(folder) in Path("/proc/self/maps").read_text()) == (store_is == "usable")
            assert (mapped_files() == before) == (store_is == "usable")
            assert fl.runs()[0].rows == ROWS
            del table


@linux_only
def test_an_unread_stream_holds_little_and_stops_when_dropped(data):
    with fletching.local(data) as fl:
        [group] = fl.stream(WIDE, cache=False)
        eventually(lambda: 2 <= open_files(fl.pid) <= 2 * len(WIDE))
        del group
        eventually(lambda: open_files(fl.pid) == 0)
        eventually(lambda: [run.status for run in fl.runs()] == ["cancelled"])


def test_paths_may_start_at_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write_files(tmp_path, {"a.csv": "a\n1\n", "b.csv": "b\n2\n"})))
    with fletching.local("~/a.csv", sources={"b": {"path": "~/b.csv"}}, store="~/store") as fl:
        assert [fl.run(name).to_pydict() for name in "ab"] == [{"a": [1]}, {"b": [2]}]
    assert (tmp_path / "store").is_dir()


def test_settings_add_to_the_configuration_file(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLACE", str(data))
    # A folder that no socket's path could start with.
    monkeypatch.setenv("TMPDIR", str(write_files(tmp_path / ("long ?" * 20), {"file": ""})))
    config = "sources: {kept: {path: a.csv}, mine: {path: absent.csv}}\nfeatures: {one: {expr: a + 1}}"
    write_files(tmp_path, {"conf/f.yaml": config, "conf/a.csv": "a\n1\n", "b😀.csv": "b\n2\n", "-${c}.csv": "c\n3\n"})
    sources = {"mine": Path("b😀.csv"), "far": {"path": "${PLACE}/numbers.parquet"}}
    with fletching.local("-${c}.csv", config="conf/f.yaml", sources=sources, features={"two": {"expr": "b * 2"}}) as fl:
        monkeypatch.chdir(data)
        assert [fl.run(name)[0][0].as_py() for name in ("one", "two", "c", "n")] == [2, 4, 3, 0]


@pytest.mark.parametrize(
    ("keywords", "kind", "words"),
    [
        ({"data": "absent"}, fletching.RequestError, "absent"),
        ({"sorces": {}}, fletching.RequestError, "sources"),
        ({"config": "absent.yaml"}, fletching.RequestError, "absent.yaml"),
        ({"data": {"tx": {"a": [1]}}}, TypeError, "give tables to a call"),
    ],
)
def test_a_server_that_cannot_start_says_why(keywords, kind, words):
    children = psutil.Process().children()
    with pytest.raises(kind, match=words):
        fletching.local(**keywords)
    assert set(psutil.Process().children()) <= set(children)


SLOW = """
import pathlib, time
import fletching

@fletching.feature(version=1)
def slow(n: list) -> list:
    here = pathlib.Path(__file__)
    if len(n) != 1000:  # Planning tries it on so many rows.
        here.with_name("started").touch()
        while not here.with_name("go").exists():
            time.sleep(0.02)
    print("a word from the worker")
    return n
"""


@pytest.mark.parametrize("call", ["fl.run('slow')", "list(fl.stream('slow'))", "fl.prepare('slow').run({'n': 1})"])
def test_ctrl_c_cancels_the_work_and_spares_the_server(data, tmp_path, call):
    write_files(tmp_path, {"slow.py": SLOW})
    code = f"""
import fletching, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)
fl = fletching.local(sys.argv[1], workers=sys.argv[2])
try:
    {call}
except KeyboardInterrupt:
    while any(run.status == "running" for run in fl.runs()):
        time.sleep(0.02)
    print("interrupted", len(fl.run("n")))
"""
    with python(code, data, tmp_path / "slow.py") as user:
        eventually((tmp_path / "started").exists)
        # A terminal signals the whole group.
        os.killpg(user.pid, signal.SIGINT)
        assert user.stdout.read() == f"interrupted {ROWS}\n"


def test_a_long_run_shows_a_bar_and_what_workers_print(data, tmp_path, monkeypatch, capsys):
    write_files(tmp_path, {"slow.py": SLOW})
    tick = _waiting.Progress.tick

    def tick_then_go(progress):
        started = (tmp_path / "started").exists()
        tick(progress)
        if started:
            (tmp_path / "go").touch()

    with fletching.local(data, workers=tmp_path / "slow.py", progress=True) as fl:
        monkeypatch.setattr(_waiting, "_QUIET_SECONDS", 0)
        monkeypatch.setattr(_waiting.Progress, "tick", tick_then_go)
        assert len(fl.run("slow")) == ROWS
    shown = capsys.readouterr().err
    assert "/400k" in shown
    assert "a word from the worker" in shown


def test_a_worker_s_error_has_its_place_however_long_the_traceback(data, tmp_path):
    steps = "".join(f"def step{n}():\n    step{n + 1}()  # {'x' * 100}\n" for n in range(300))
    source = f"import fletching\n@fletching.feature(version=1)\ndef deep(n: list) -> list:\n    step0()\n{steps}"
    source += "def step300():\n    raise KeyError('the end')\n"
    write_files(tmp_path, {"deep.py": source})
    with fletching.local(data, workers=tmp_path / "deep.py") as fl, pytest.raises(fletching.WorkerError) as caught:
        fl.run("deep")
    error = caught.value
    assert (error.feature, Path(error.file).name, error.line) == ("deep", "deep.py", source.count("\n"))
    assert error.exception == "KeyError: 'the end'"
    assert "step300" in error.traceback


def test_checks_warn_at_the_user_s_line_or_raise(tmp_path):
    source = """
import fletching

@fletching.validator("n__max_scalar", level="warn")
def doubtful(values: list) -> str:
    return "that is a lot"

@fletching.validator("n__add_constant", level="warn", rowwise=True)
def small(values: list) -> str | None:
    return "that is a lot" if max(values) > 5 else None

@fletching.validator("n__min_scalar")
def positive(values: list) -> bool:
    return min(values) > 0
"""
    write_files(tmp_path, {"checks.py": source})
    with fletching.local(workers=[{"path": tmp_path / "checks.py"}]) as fl:
        tables = {"t": {"n": [0, 9]}}
        live = fl.prepare("n__add_constant", constant=1)
        for call in (
            lambda: live.run({"n": 9}),
            lambda: live.run({"n": np.full(10_000, 9)}),
            lambda: fl.run("n__max_scalar", data=tables),
            lambda: [list(group) for group in fl.stream("n__max_scalar", data=tables)],
            lambda: fl.label("most", "n__max_scalar", data=tables),
        ):
            with pytest.warns(fletching.FletchingWarning, match="that is a lot") as caught:
                call()
            assert [warning.filename for warning in caught] == [__file__]
        with warnings.catch_warnings(action="error"):
            assert live.run({"n": 1}).to_pydict() == {"n__add_constant": [2]}
        with pytest.raises(fletching.ValidationError) as refused:
            fl.run("n__min_scalar", data=tables)
    assert (refused.value.feature, refused.value.check) == ("n__min_scalar", "positive")
