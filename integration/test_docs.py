"""The examples in the README and the manual run as they are written."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from bench.server import ROOT, serve
from integration.harness import declared, write_files

DEFAULT_URL = "grpc://127.0.0.1:8815"
PAGES = [path.relative_to(ROOT) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def run(examples, url, names):
    for code in examples:
        exec(code.replace(DEFAULT_URL, url), names)
    return names


def test_the_tutorial(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    make_data, *steps = blocks("docs/tutorial.md", "python")
    [config] = blocks("docs/tutorial.md", "yaml")
    names = {}
    exec(make_data, names)
    write_files(tmp_path, {"fletching.yaml": config})
    with serve("--config", tmp_path / "fletching.yaml") as server:
        run(steps, server.url, names)["client"].close()
    assert [float(line) for line in capsys.readouterr().out.split()] == pytest.approx([1, 0], abs=0.05)
    train, fraud = names["train"], names["y"]
    assert train.column_names == ["user_id", "ts", "amount", "fraud", "surprise", "payments_today"]
    flagged = names["score"](train) > 0.5
    assert (flagged & fraud).sum() > 0.6 * max(flagged.sum(), fraud.sum())


@pytest.fixture(scope="module")
def transactions(start):
    return start({"tx.csv": "user_id,ts,amount,fee\n1,2024-01-01 10:00:00,2.5,\n1,2024-01-02 11:00:00,4.0,1.0\n"})


@pytest.mark.parametrize("page", ["README.md", "docs/flight.md"])
def test_the_python_examples(transactions, page):
    names = run(blocks(page, "python"), transactions.url, {"token": "unused"})
    assert names["table"]["amount__sum_7_day_window"].to_pylist() == [2.5, 6.5]


def test_the_live_example(start, capsys):
    yesterday = datetime.now(UTC) - timedelta(days=1)
    files = {"tx.parquet": {"user_id": [7, 7], "ts": [yesterday] * 2, "amount": [4.0, 5.5]}}
    server = start(files, config=declared(files, tx={"keys": ["user_id"], "time": "ts"}))
    run(blocks("docs/live.md", "python")[:1], server.url, {})
    assert "'tx.amount__sum_7_day_window': [9.5], 'ratio': [2.0]" in capsys.readouterr().out


REQUESTS = {f"{page}-{number}": text for page in PAGES for number, text in enumerate(blocks(page, "json"), 1)}


@pytest.fixture(scope="module")
def empty(start):
    return start({}, config={})


def parses(server, text):
    """With no sources, a request that is well formed gets as far as looking for one."""
    report = server.action("diagnose", text.encode())
    return report["complete"] or report["code"] == "not_found" or report


@pytest.mark.parametrize("example", REQUESTS)
def test_every_json_example_is_a_request(empty, example):
    assert parses(empty, REQUESTS[example]) is True


@pytest.mark.parametrize("text", ['["x"', '{"feature": ["x"]}', '{"features": ["x"], "at": {"sorce": "y"}}'])
def test_a_wrong_example_would_be_noticed(empty, text):
    assert parses(empty, text) is not True
