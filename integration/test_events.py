"""Event logs on small files whose results can be worked out by eye."""

import csv
import io
import json
import shutil
import sqlite3
import subprocess
import sys
import warnings
import zipfile
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pytest

import fletching
from bench.server import ROOT
from integration.harness import command, write_files

HEADER = ["session_id", "app_id", "timestamp", "event_name", "event_data", "event_source", "app_version", "app_branch"]
HEADER += ["log_version", "offset", "user_id", "user_data", "game_state", "index"]
A, B, C = "23000213512143301", "23000213512143302", "0042"
LEVELS = ("session", "player", "population")
AWKWARD = {"none": None, "quote": "x\"y\\z 'é'\t\n", "yes": True, "inner": '{"n": 7}'}


def event(session, index, second, name, data=None, level=0, user="ann", version="1.9", offset="UTC-05:00"):
    time = datetime(2023, 2, {A: 2, B: 1, C: 3}[session]) + timedelta(seconds=second)
    cells = [session, "PUZZLE", time, name, data or {}, "GAME", "2", "main", version, offset, user, {}]
    return dict(zip(HEADER, [*cells, {"level": level}, index], strict=True))


# In the order of a result: B began before A, and the clock steps back within A.
EVENTS = [
    event(A, 0, 0, "start", AWKWARD),
    event(A, 1, 10, "move", {"n": 1}),
    event(A, 2, 8.005, "move", {"n": 2.5}),
    event(A, 3, 20, "end"),
    event(A, 4, 21, "start", level=1),
    event(A, 5, 25, "end", level=1),
    event(B, 0, 0, "start", version="1.10"),
    event(B, 1, 5, "move", {"n": 4}, version="1.10", offset="-1 day, 23:59:45.600000"),
    event(C, 0, 0, "end", {"n": None}, level=7, user=None, version="v2", offset=None),
]
SHUFFLED = [EVENTS[i] for i in (8, 3, 6, 0, 5, 2, 7, 1, 4)]


def as_csv(events, delimiter="\t", **options):
    text = io.StringIO()
    rows = [[json.dumps(cell) if isinstance(cell, dict) else cell for cell in one.values()] for one in events]
    csv.writer(text, delimiter=delimiter, **options).writerows([list(events[0]), *rows])
    return text.getvalue()


def spelled(spell):
    return "".join("\t".join(row) + "\n" for row in [HEADER, *(map(spell, one.values()) for one in SHUFFLED)])


def zipped(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("PUZZLE/README.md", "# Puzzle")
        archive.writestr("PUZZLE/events.tsv", as_csv(SHUFFLED))


def as_database(path):
    rows = pd.read_csv(io.StringIO(as_csv(SHUFFLED)), sep="\t", dtype=str).astype({"index": int})
    with closing(sqlite3.connect(path)) as connection:
        rows.to_sql("database", connection, index=False)


def resaved():
    """With a title, other letter case, semicolons, empty rows, another spelling of times and JSON on several lines."""
    changed = [
        {"": i, **{name.upper(): cell for name, cell in one.items()}}
        | {"TIMESTAMP": (one["timestamp"] + timedelta(hours=1)).isoformat() + "+01:00"}
        | {"EVENT_DATA": json.dumps(one["event_data"], indent=1), "INDEX": float(one["index"])}
        for i, one in enumerate(SHUFFLED)
    ]
    return "\ufeffPuzzle events\r\n\r\n" + as_csv(changed, ";") + ";" * 14 + "\r\n\r\n"


def dumped():
    """As databases dump a table: "" for empty text, NULL and \\N, and an object in quotes only if it has some."""
    changed = [one | {"user_id": one["user_id"] or "EMPTY", "offset": one["offset"] or "\\N"} for one in SHUFFLED]
    return as_csv(changed).replace("EMPTY", '""').replace("\t{}\t", "\tNULL\t", 2)


SPELLINGS = {
    "dumped.tsv": dumped(),
    "mac.csv": as_csv(SHUFFLED, ",", lineterminator="\r")
    .replace("session_id", "Session ID")
    .replace("user_id", "userId"),
    "lines.jsonl": "".join(json.dumps(one, default=str) + "\n" for one in SHUFFLED),
    "padded.csv": as_csv(SHUFFLED, ";").replace(";", " ; "),
    "quoted.tsv": as_csv(SHUFFLED),
    "all_quoted.csv": as_csv(SHUFFLED, ",", quoting=csv.QUOTE_ALL),
    "json.tsv": spelled(lambda cell: json.dumps(cell, default=str)),
    "python.tsv": spelled(str),
    "packed.zip": zipped,
    "resaved.csv": resaved(),
    "database.sqlite": as_database,
}
WORKER = """
import pandas as pd
import fletching

@fletching.detector(events="move", version=1)
def rising(events: list[fletching.Event], *, by: float):
    for before, event in zip(events, events[1:]):
        if event.event_data["n"] - before.event_data["n"] >= by:
            yield event, {"n": 100, "from": before.index}

@fletching.extractor(version=1, type={"path": str, "Length": int})
def path(events):
    return " ".join(event.event_name for event in events), len(events)

@fletching.extractor(events="move")
def last_index(events: pd.DataFrame) -> int:
    return events["index"].iloc[-1]

@fletching.extractor
def broken(events) -> int:
    return 1 // 0
"""
PER_LEVEL = {"prefix": "lvl", "count": 2}
EDGES = {"start_event": "start", "end_event": "end"}
FEATURES = {
    "Moves": {"type": "CountEvent", "target": "move", "description": "How often a piece moved"},
    "New": {"type": "count_event", "target": "all_events", "min_version": "1.10"},
    "Span": {"type": "timespan", **EDGES},
    "Time": {"type": "stopwatch", **EDGES, **PER_LEVEL},
    "First": {"type": "aggregate", "function": "first", "expr": "event_data.n"},
    "Inner": {"type": "aggregate", "function": "sum", "expr": "event_data.inner.n"},
    "Ends": {"type": "count_event", "target": "end", "enabled": False, **PER_LEVEL},
    "Done": {"type": "derived", "expr": "Ends", "return_type": "bool", **PER_LEVEL},
    "Finishers": {"type": "aggregate", "of": "session", "function": "count", "where": "Done", **PER_LEVEL},
    "Share": {"type": "derived", "expr": "Moves / player.Moves", "levels": "session"},
}
PYTHON = {
    "detectors": {"rose": {"type": "rising", "options": {"by": 1}}, "again": {"type": "condition", "events": "move"}},
    "features": {
        "Path": {"type": "path", **PER_LEVEL},
        "LastMove": {"type": "last_index"},
        "Sum": {"type": "aggregate", "function": "sum", "expr": "event_data.n"},
    },
}
WRONG = {
    "Loop": {"type": "derived", "expr": "population.Loop + 1"},
    "Typo": {"type": "aggregate", "function": "sum", "expr": "event_dta.n"},
    "Below": {"type": "derived", "expr": "session.Typo"},
    "Broken": {"type": "broken"},
}
BAD = {
    "time": (as_csv(EVENTS).replace("2023-02-02 00:00:10", "2/2/2023 0:00"), 3, "2/2/2023"),
    "day": (as_csv(EVENTS).replace("2023-02-03", "2023-02-30"), 10, "2023-02-30"),
    "data": (as_csv(EVENTS).replace('""n"": 2.5}', '""n"": 2.5'), 4, "JSON object"),
    "quote": (as_csv(EVENTS).replace('""n"": 1}"', '""n"": 1}'), 3, "quote"),
    "ragged": (as_csv(EVENTS)[:-25], 10, "fields"),
    "rounded": (as_csv(EVENTS).replace(B, "2.30002E+16", 1), 8, "rounded"),
    "comma": (as_csv(EVENTS).replace(B, "2,30002E+16", 1), 8, "rounded"),
}
FIREBASE = {
    "session_id": [23000213512143301] * 2,
    "timestamp": [1675296001000000, 1675296000000005],
    "event_name": ["b", "a"],
    "fd_user_id": ["ann", "ann"],
    "event_params": [[{"key": "n", "value": {"string_value": None, "int_value": 3}}], []],
}
FIELDDAY = (
    "session_id,client_time,client_time_ms,event,event_custom,event_data_complex,server_time,app_version,player_id,"
    'persistent_session_id,level,session_n\n1,2023-02-01 10:00:00,5,CUSTOM,1,"{""a"": 1}",later,1.10,,' + A + ",3,0\n"
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    files = SPELLINGS | {f"bad_{name}.tsv": text for name, (text, _, _) in BAD.items()}
    files |= {"firebase.parquet": FIREBASE, "fieldday.csv": FIELDDAY}
    logs = {name.partition(".")[0]: {"source": name.partition(".")[0]} for name in files}
    logs["firebase"]["layout"], logs["fieldday"]["layout"] = "firebase", "fieldday_mysql"
    logs |= {"puzzle": {"source": "quoted", "features": FEATURES}, "custom": {"source": "quoted", **PYTHON}}
    logs |= {"wrong": {"source": "quoted", "features": WRONG}}
    config = {
        "sources": {name.partition(".")[0]: {"path": name} for name in files},
        "events": logs,
        "workers": ["worker.py"],
        "views": {"busy": {"features": ["SessionID", "Moves"], "source": "puzzle_session"}},
        "destinations": {"folder": {"path": "served", "format": "tsv"}},
    }
    files |= {"worker.py": WORKER, "fletching.yaml": json.dumps(config)}
    return write_files(tmp_path_factory.mktemp("events"), files)


@pytest.fixture(scope="module")
def fl(folder):
    with fletching.local(config=folder / "fletching.yaml") as client:
        yield client


def parsed(table):
    objects = ("event_data", "user_data", "game_state")
    rows = [row | {name: json.loads(row[name]) for name in objects} for row in table.to_pylist()]
    return [row | {"timestamp": row["timestamp"].replace(tzinfo=None)} for row in rows]


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_events(fl, name):
    table = fl.events(name.partition(".")[0]).raw().table
    assert parsed(table) == EVENTS
    assert table.equals(fl.events("quoted").raw().table)


def test_other_layouts(fl):
    first, second = parsed(fl.events("firebase").raw().table)
    assert (first["session_id"], first["app_id"], first["log_version"]) == (A, "FIREBASE", "0")
    assert (first["index"], first["timestamp"]) == (0, datetime(2023, 2, 2, microsecond=5))
    assert (second["index"], second["event_data"]) == (1, {"n": 3})
    [old] = parsed(fl.events("fieldday").raw().table)
    assert (old["timestamp"], old["event_name"]) == (datetime(2023, 2, 1, 10, microsecond=5000), "CUSTOM.1")
    assert (old["event_data"], old["game_state"]) == ({"a": 1, "server_time": "later"}, {"level": 3})
    assert (old["user_data"], old["log_version"], old["app_version"]) == ({"persistent_session_id": A}, "1.10", None)


@pytest.mark.parametrize("log", ["quoted", "database"])
@pytest.mark.parametrize(
    ("filters", "rows"),
    [
        ({"sessions": [int(B), C]}, [6, 7, 8]),
        ({"players": [None]}, [8]),
        ({"players": {"exclude": "ann"}}, [8]),
        ({"apps": "OTHER"}, []),
        ({"events": {"include": ["move", "end"], "exclude": "end"}}, [1, 2, 7]),
        ({"dates": {"max": "2023-02-01"}}, [6, 7]),
        ({"dates": {"min": "2023-02-02T00:00:21", "max": "2023-02-02T00:00:25"}}, [4, 5]),
        ({"dates": {"exclude": "2023-02-02"}}, [6, 7, 8]),
        ({"log_versions": {"min": "1.10"}}, [6, 7]),
        ({"log_versions": {"max": "1"}}, [8]),
        ({"log_versions": ["1.10.0", "v2"], "app_versions": 2.0, "branches": "main"}, [6, 7, 8]),
        ({"index": {"min": 4}}, [4, 5]),
    ],
)
def test_filters(fl, log, filters, rows):
    assert parsed(fl.events(log).raw(**filters).table) == [EVENTS[row] for row in rows]
    assert fl.events(log, **filters).ids() == sorted({EVENTS[row]["session_id"] for row in rows})


def test_what_is_available(fl):
    log = fl.events("puzzle")
    assert (log.ids("player"), log.versions()) == (["ann"], ["v2", "1.9", "1.10"])
    assert log.dates(players="ann") == (datetime(2023, 2, 1, tzinfo=UTC), datetime(2023, 2, 2, 0, 0, 25, tzinfo=UTC))
    assert log.dates(players="bob") is None
    assert len(log.features("session", players="bob")) == 0


def test_features_at_each_level(fl):
    sessions, players, population = (fl.events("puzzle").features(level).table for level in LEVELS)
    assert sessions.to_pydict() | {"Share": sessions["Share"].to_pylist()[:2]} == {
        "PlayerID": ["ann", "ann", None],
        "SessionID": [A, B, C],
        "lvl0_Done": [True, False, False],
        "lvl1_Done": [True, False, False],
        "First": [1, 4, None],
        "Inner": [7, None, None],
        "Moves": [2, 1, 0],
        "New": [0, 2, 0],
        "Share": [2 / 3, 1 / 3],
        "Span": [25, 0, 0],
        "lvl0_Time": [timedelta(seconds=n) for n in (20, 5, 0)],
        "lvl0_Time-Seconds": [20, 5, 0],
        "lvl1_Time": [timedelta(seconds=n) for n in (4, 0, 0)],
        "lvl1_Time-Seconds": [4, 0, 0],
    }
    names = ["SessionCount", "First", "Span", "lvl0_Time-Seconds", "lvl1_Finishers"]
    assert players.select(["PlayerID", *names]).to_pylist() == [
        dict(zip(["PlayerID", *names], row, strict=True))
        for row in (["ann", 2, 4, 86425, 25, 1], [None, 1, None, 0, 0, 0])
    ]
    assert [population[name][0].as_py() for name in ["PlayerCount", *names]] == [2, 3, 4, 2 * 86400, 25, 1]


@pytest.mark.filterwarnings("ignore:.*always null")
def test_collections_add_and_split(fl):
    log = fl.events("puzzle")
    both = log.features(names="Moves", sessions=A) + log.features(names="Moves", sessions=C)
    assert both.filters == ({"sessions": {"include": [A]}}, {"sessions": {"include": [C]}})
    parts = {level: part.table.select(["user_id", "session_id", "value"]) for level, part in both.split().items()}
    assert {level: [tuple(row.values()) for row in part.to_pylist()] for level, part in parts.items()} == {
        "session": [("ann", A, "2"), (None, C, "0")],
        "player": [("ann", "*", "2"), (None, "*", "0")],
        "population": [("*", "*", "2"), ("*", "*", "0")],
    }
    assert {source: len(part) for source, part in fl.events("custom").processed().split().items()} == {
        "game": 9,
        "generated": 4,
    }


def test_python_detectors_and_extractors(fl):
    log = fl.events("custom")
    assert parsed(log.processed(events="rose").table) == [
        EVENTS[2] | {"event_name": "rose", "event_source": "GENERATED", "event_data": {"n": 100, "from": 1}}
    ]
    players = log.features("player").table.to_pydict()
    assert players["lvl0_Path"] == ["start move again start move again move again rose end", None]
    assert (players["lvl1_Path-Length"], players["LastMove"], players["Sum"]) == ([2, None], [2, None], [107.5, None])
    assert log.features("session", "LastMove").table["LastMove"].to_pylist() == [2, 1, None]


def test_a_level_is_an_ordinary_source(fl):
    assert fl.run("Moves__cumsum", source="puzzle_session", order_by="SessionID").to_pydict() == {
        "Moves__cumsum": [2, 3, 0]
    }
    link = fletching.Link("inner", "puzzle_session", "ages", left_on="PlayerID", right_on="name")
    linked = fl.run(["puzzle_session.Moves", "age"], links=link, data={"ages": {"name": ["ann"], "age": [9]}})
    assert [column.to_pylist() for column in linked.columns] == [[2, 1], [9, 9]]
    assert fl.run("Moves", source="busy", event_filter={"sessions": B}).to_pydict() == {"Moves": [1]}
    assert [group.read_all()["Span"].to_pylist() for group in fl.stream("Span", source="puzzle_session")] == [
        [25, 0, 0]
    ]
    at = fletching.At({"SessionID": [C, A], "t": [datetime(2024, 1, 1)] * 2}, on="SessionID", time_column="t")
    assert fl.run("puzzle_session.Span", at=at).columns[-1].to_pylist() == [0, 25]
    with pytest.raises(fletching.RequestError, match="reads no event log"):
        fl.run("n", data={"t": {"n": [1]}}, event_filter={"sessions": B})


def test_any_source_can_be_a_logs(folder, tmp_path):
    view = {"features": HEADER, "source": "first_raw", "event_filter": {"players": "ann"}}
    views = {"anns": view, "loop": view | {"source": "circle_raw"}}
    sources = {"first": "file", "view": "anns", "label": "kept", "upload": "sent", "log": "first_raw", "circle": "loop"}
    logs = {name: {"source": source, "features": {"Moves": FEATURES["Moves"]}} for name, source in sources.items()}
    settings = {"sources": {"file": folder / "quoted.tsv"}, "views": views, "events": logs}
    with fletching.local(**settings, destinations={"out": {"path": str(tmp_path), "format": "tsv"}}) as fl:
        table = fl.events("first").raw().table
        fl.label("kept", HEADER, source="first_raw")
        assert parsed(fl.events("view").raw().table) == EVENTS[:8]
        assert parsed(fl.events("view").raw(sessions=B).table) == EVENTS[6:8]
        for log in (fl.events("label"), fl.events("log"), fl.events("upload", data={"sent": table})):
            assert (parsed(log.raw().table), log.ids()) == (EVENTS, sorted([A, B, C]))
        # An upload stands in for the source of its name, beneath views and other logs too.
        for name in ("first", "view", "log"):
            moves = [fl.run("Moves", source=f"{name}_population", data=data) for data in ({}, {"file": table[:2]})]
            assert [one.column(0).to_pylist() for one in moves] == [[3], [1]]
        assert fl.events("upload", data={"sent": table}).export("out", "raw")["outputs"][0]["rows"] == 9
        with pytest.raises(fletching.RequestError, match="stands on itself"):
            fl.events("circle").ids()


def test_an_export_spares_what_lies_beneath_a_view(tmp_path):
    config = {"sources": {"old": {"url": "sqlite://games.sqlite", "table": "database"}}}
    config |= {"views": {"all": {"features": HEADER, "source": "old"}}, "events": {"w": {"source": "all"}}}
    write_files(tmp_path, {"games.sqlite": as_database, "fletching.yaml": json.dumps(config)})
    export(tmp_path, "w", "--to", "games.sqlite")
    config["sources"]["old"]["table"] = "w_raw"
    write_files(tmp_path, {"fletching.yaml": json.dumps(config)})
    assert "this run's inputs" in export(tmp_path, "w", "--to", "games.sqlite", "--mode", "replace", status=1)


def small_log(tmp_path, rows, **declaration):
    """One session, from the name and the data of each event."""
    events = [event(A, i, 100 * i, name, data) | {"game_state": {}} for i, (name, data) in enumerate(rows)]
    file = write_files(tmp_path, {"log.tsv": as_csv(events)}) / "log.tsv"
    return fletching.local(sources={"log": file}, events={"p": {"source": "log", **declaration}})


def test_a_value_has_the_type_of_the_events_that_are_seen(tmp_path):
    rows = [("score", {"value": 9}), ("chat", {"value": "hi"}), ("score", {"value": 10}), ("chat", {"value": ""})]
    best = {"type": "aggregate", "function": "max", "expr": "event_data.value"}
    features = {"Best": best | {"events": "score"}, "Word": best | {"events": "chat"}, "Any": best}
    features["High"] = {"type": "count_event", "target": "high"}
    detectors = {"high": {"type": "condition", "events": "score", "where": "event_data.value > 9"}}
    with small_log(tmp_path, rows, features=features, detectors=detectors) as fl:
        assert fl.run(["Best", "Word", "High"], source="p_session").to_pylist() == [
            {"Best": 10, "Word": "hi", "High": 1}
        ]
        with pytest.raises(fletching.DataError, match="is a number in some of its events"):
            fl.run("Any", source="p_session")


def test_other_features_see_a_duration_as_seconds(tmp_path):
    timer = {"type": "stopwatch", **EDGES}
    features = {
        "Time": timer,
        "Float": timer | {"return_type": "float"},
        "Half": {"type": "derived", "expr": "Time / 2"},
    }
    features["Mean"] = {
        "type": "aggregate",
        "of": "session",
        "function": "avg",
        "expr": "Time",
        "return_type": "timedelta",
    }
    with small_log(tmp_path, [("start", {}), ("end", {})], features=features) as fl:
        assert fl.run(["Float", "Half", "Mean"], source="p_player").to_pylist() == [
            {"Float": 100, "Half": 50, "Mean": timedelta(seconds=100)}
        ]


def test_a_generated_event_is_in_its_triggers_level(tmp_path):
    rows = [("move", {"level": level}) for level in (0, 1, 1, 0, 1)]
    features = {"Idles": {"type": "count_event", "target": "idle", **PER_LEVEL}}
    with small_log(tmp_path, rows, features=features, detectors={"idle": {"type": "idle", "gap": "60s"}}) as fl:
        assert fl.run(["lvl0_Idles", "lvl1_Idles"], source="p_session").to_pylist() == [
            {"lvl0_Idles": 1, "lvl1_Idles": 3}
        ]


def test_ids_and_versions_are_never_taken_for_numbers(tmp_path):
    header = "session_id,timestamp,event_name,log_version,user_id\n"
    files = {"dated.csv": header + "7,01/02/2023 10:00,a,1.10,12\n", "floats.csv": header + "7,2023-02-01,a,1.10,12.0"}
    write_files(tmp_path, files | {"parts/app_id=MAZE/one.csv": files["floats.csv"].replace("12.0", "12")})
    sources = {"floats": tmp_path / "floats.csv", "parts": tmp_path / "parts"}
    sources["dated"] = {"path": str(tmp_path / "dated.csv"), "date_format": "%d/%m/%Y %H:%M"}
    with fletching.local(sources=sources, events={name: {"source": name} for name in sources}) as fl:
        for name in sources:
            [row] = fl.events(name, players=12, dates="2023-02-01").raw().table.to_pylist()
            assert (row["log_version"], row["app_id"]) == ("1.10", "MAZE" if name == "parts" else name.upper())


def test_results_are_stored_until_the_log_changes(tmp_path):
    file = write_files(tmp_path, {"log.tsv": as_csv(EVENTS)}) / "log.tsv"
    with fletching.local(sources={"log": file}, events={"p": {"source": "log", "features": FEATURES}}) as fl:
        for run_id in ("first", "second"):
            assert fl.run("Moves", source="p_population", run_id=run_id).column(0).to_pylist() == [3]
        assert ["cached" in fl.runs(run_id)[0]["tree"] for run_id in ("first", "second")] == [False, True]
        file.write_text(as_csv(EVENTS[:2]))
        assert fl.run("Moves", source="p_population").column(0).to_pylist() == [1]


@pytest.mark.parametrize("name", BAD)
def test_a_bad_row_is_named_or_skipped_and_counted(fl, name):
    _, line, cause = BAD[name]
    with pytest.raises(fletching.DataError, match=rf"line {line} of \S*bad_{name}.tsv .*{cause}"):
        fl.events(f"bad_{name}").raw()
    with pytest.warns(fletching.FletchingWarning, match="skipped 1 of its rows"):
        assert parsed(fl.events(f"bad_{name}").raw(skip_bad_rows=True).table) == EVENTS[: line - 2] + EVENTS[line - 1 :]


def test_a_broken_worker_file_gives_no_stored_results(tmp_path):
    code = (
        "import fletching\nfrom fletching import linkage\n"
        "@fletching.extractor(version=1)\ndef size(events) -> int:\n    return len(events)\n"
        "@linkage.transformer(version=1)\ndef same(records):\n    return records\n"
    )
    write_files(tmp_path, {"log.tsv": as_csv(EVENTS), "people.csv": "id,name\n1,Ann\n", "worker.py": code})
    config = {
        "sources": {"log": {"path": "log.tsv"}, "people": {"path": "people.csv"}},
        "events": {"p": {"source": "log", "features": {"Size": {"type": "size"}}}},
        "steps": {"crm": {"type": "source", "from": "people"}, "kept": {"type": "same", "from": "crm"}},
        "workers": ["worker.py"],
    }
    write_files(tmp_path, {"fletching.yaml": json.dumps(config)})
    expected = {("Size", "p_population"): [9], ("crm_name", "kept"): ["Ann"]}
    with fletching.local(config=tmp_path / "fletching.yaml", store=tmp_path / "store") as fl:
        for (name, source), values in expected.items():
            assert fl.run(name, source=source).column(0).to_pylist() == values
        (tmp_path / "worker.py").write_text(code + "1 // 0\n")
        for name, source in expected:
            with pytest.raises(fletching.FletchingError, match="ZeroDivisionError"):
                fl.run(name, source=source)


def test_a_name_that_no_event_has_warns_with_the_nearest(tmp_path):
    def total(expr, **more):
        return {"type": "aggregate", "function": "sum", "expr": expr, **more}

    warned = {
        "Typo": (total("event_data.inner.m"), r'"Typo" sees has event_data.inner.m,.*mean event_data.inner.n\?'),
        "Object": (total("event_data.level"), r"mean game_state.level\?"),
        "Others": (total("event_data.n", events="start"), "other events have it"),
        "Where": ({"type": "count_event", "target": "start", "where": "event_data.Yes"}, r"mean event_data.yes\?"),
        "Made": (total("event_data.cop", events="again"), r"mean event_data.copy\?"),
        "Name": ({"type": "count_event", "target": "Move"}, r'named "Move".*mean "move"\?'),
    }
    quiet = {
        "Rare": {"type": "count_event", "target": "all_events", "where": "event_data.yes"},
        "Null": total("event_data.n", events="end"),
        "Absent": total("event_data.n", events="quit"),
        "Inherited": total("game_state.level + event_data.copy", events="again"),
    }
    again = {"type": "condition", "events": "move", "data": {"copy": "event_data.n"}}
    logs = {
        "p": {"detectors": {"again": again}, "features": quiet | {name: one for name, (one, _) in warned.items()}},
        "detector": {"detectors": {"again": again | {"data": {"copy": "event_data.nn"}}}},
        "mapped": {"column_map": {"user_id": "game_state.levl"}},
        "unit": {"column_map": {"game_state": None}, "features": {"N": total("1", **PER_LEVEL)}},
    }
    messages = {("p", name): message for name, (_, message) in warned.items()} | {
        ("detector", "PlayerCount"): r'"again" sees has event_data.nn,.*mean event_data.n\?',
        ("mapped", "PlayerCount"): r"no row has game_state.levl.*mean game_state.level\?",
        ("unit", "lvl0_N"): "give it a unit",
    }
    write_files(tmp_path, {"log.tsv": as_csv(EVENTS)})
    logs = {name: {"source": "log", **log} for name, log in logs.items()}
    with fletching.local(sources={"log": str(tmp_path / "log.tsv")}, events=logs, store=tmp_path / "store") as fl:
        # The second time round, the store has the results.
        for (log, name), message in [*messages.items()] * 2:
            with pytest.warns(fletching.FletchingWarning, match=message) as caught:
                fl.run(name, source=f"{log}_population")
            assert len(caught) == 1
        with warnings.catch_warnings(action="error"):
            found = fl.run(list(quiet), source="p_population").to_pylist()
        assert found == [{"Rare": 1, "Null": None, "Absent": None, "Inherited": 7.5}]


@pytest.mark.parametrize(
    ("name", "message"),
    [("Loop", "stands on itself"), ("Typo", "event_dta.n"), ("Below", "many values"), ("Broken", "ZeroDivisionError")],
)
def test_a_wrong_feature_fails_with_its_cause(fl, name, message):
    with pytest.raises(fletching.FletchingError, match=message):
        fl.run(name, source="wrong_player")


def export(folder, *arguments, status=0):
    done = command("export", *arguments, "--json", cwd=folder)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) if status == 0 else done.stderr.decode()


def test_an_export_has_opengamedatas_files(folder, tmp_path):
    report = export(folder, "puzzle", "--to", tmp_path, "--modes", "player,raw")
    stem = f"PUZZLE_20230201_to_20230203_{report['revision']}"
    names = [f"{stem}.meta", f"{stem}_game-events.tsv", f"{stem}_player-features.tsv", "file_list.json"]
    assert sorted(path.name for path in tmp_path.iterdir()) == names
    players = pd.read_csv(tmp_path / names[2], sep="\t", dtype=str, keep_default_na=False)
    assert players[["PlayerID", "SessionCount", "lvl0_Done", "lvl0_Time", "First"]].values.tolist() == [
        ["ann", "2", "True", "0:00:25", "4.0"],
        ["null", "1", "False", "0:00:00", ""],
    ]
    assert "exists already" in export(folder, "puzzle", "--to", tmp_path, status=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == names
    export(folder, "puzzle", "--to", tmp_path, "--modes", "session")
    meta = json.loads((tmp_path / names[0]).read_text())
    assert json.loads((tmp_path / names[3]).read_text()) == {"PUZZLE": {meta["dataset_id"]: meta}}
    assert (meta["sessions"], meta["start_date"], meta["population_file"]) == (3, "02/01/2023", None)
    assert (meta["events_file"], meta["sessions_file"]) == (names[1], f"{stem}_session-features.tsv")


def test_exported_files_read_back(fl, folder, tmp_path):
    outputs = {
        one["mode"]: tmp_path / one["name"] for one in export(folder, "custom", "--to", tmp_path, "--zip")["outputs"]
    }
    assert list(outputs) == ["raw", "processed", "session", "player", "population"]
    logs = {"raw": {"source": "raw"}, "all": {"source": "processed"}, "anew": {"source": "processed", **PYTHON}}
    with fletching.local(sources=outputs, events=logs, workers=[folder / "worker.py"]) as again:
        assert parsed(again.events("raw").raw().table) == parsed(again.events("all").raw().table) == EVENTS
        for name in ("all", "anew"):
            assert again.events(name).processed().table.equals(fl.events("custom").processed().table)
        assert again.run("Sum", source="session").column(0).to_pylist() == [103.5, 4, None]


def test_a_failed_export_leaves_nothing(folder, tmp_path):
    config = {"sources": {"log": {"path": str(folder / "quoted.tsv")}}, "workers": [str(folder / "worker.py")]}
    config["events"] = {"late": {"source": "log", "features": {"Broken": {"type": "broken", "levels": "population"}}}}
    write_files(tmp_path, {"fletching.yaml": json.dumps(config)})
    for place in ("new/folder", "new.sqlite"):
        assert "ZeroDivisionError" in export(tmp_path, "late", "--to", place, status=1)
    assert "give a folder" in export(tmp_path, "late", "--to", "all.parquet", status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["fletching.yaml"]


def test_a_database_takes_all_the_modes_or_none(folder, tmp_path):
    with closing(sqlite3.connect(tmp_path / "out.sqlite")) as database:
        database.execute("CREATE TABLE puzzle_player (n)")
        assert "exists already" in export(folder, "puzzle", "--to", tmp_path / "out.sqlite", status=1)
        assert database.execute("SELECT name FROM sqlite_master").fetchall() == [("puzzle_player",)]


def test_exports_to_other_writers(fl, folder, tmp_path):
    export(folder, "puzzle", "--to", tmp_path / "out.sqlite", "--modes", "raw,population")
    export(folder, "puzzle", "--to", tmp_path / "out.sqlite", "--modes", "raw,session", "--mode", "append")
    with closing(sqlite3.connect(tmp_path / "out.sqlite")) as database:
        counts = "(SELECT count(*) FROM puzzle_raw), (SELECT count(*) FROM puzzle_session), Moves"
        assert database.execute(f"SELECT {counts} FROM puzzle_population").fetchall() == [(18, 3, 3)]
    report = export(folder, "bad_time", "--to", tmp_path, "--modes", "raw", "--format", "parquet", "--skip-bad-rows")
    assert (report["skipped"], len(pd.read_parquet(tmp_path / report["outputs"][0]["name"]))) == (1, 8)
    served = fl.events("puzzle", sessions=B).export("folder", "session", features="Moves")
    assert served["dataset"] == f"PUZZLE_from_{B}"
    assert (
        folder / "served" / served["outputs"][0]["name"]
    ).read_text() == f"PlayerID\tSessionID\tMoves\nann\t{B}\t1\n"
    with pytest.raises(fletching.RequestError, match="not a path"):
        fl.events("puzzle").export(str(tmp_path))


def test_the_commands(folder, tmp_path):
    def lines(*arguments):
        done = command("events", *arguments, cwd=folder)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().split()

    ids = write_files(tmp_path, {"ids.csv": f"{A}\r\n{C}\r\n"}) / "ids.csv"
    assert lines("ids", "puzzle", "--exclude-sessions", f"@{ids}") == [B]
    assert lines("dates", "puzzle", "--log-versions", "1.10..") == ["2023-02-01T00:00:00Z", "2023-02-01T00:00:05Z"]
    assert lines("get", "puzzle", "--of", "population", "--features", "Moves") == [
        "PlayerCount,SessionCount,Moves",
        "2,3,3",
    ]
    assert command("events", "ids", "puzzle", "--dates", "1/2/2023", cwd=folder).returncode == 2


def test_a_large_log(tmp_path):
    """Interleaved sessions, over several blocks and chunks, and beyond what stays out of the temporary file."""
    rows, sessions = 60_000, 37
    places = pd.Series(range(rows)).sample(frac=1, random_state=2).to_numpy()
    frame = pd.DataFrame({"session_id": places % sessions, "index": places // sessions, "event_name": "move"})
    frame["timestamp"], frame["event_data"] = (
        "2023-02-01 00:00:00",
        [json.dumps({"n": int(n), "pad": "\n" * 150}) for n in places],
    )
    frame.to_csv(tmp_path / "log.tsv", sep="\t", index=False)
    log = {
        "source": "log",
        "detectors": {"round": {"type": "condition", "where": "event_data.n % 1000 = 0"}},
        "features": {"Sum": PYTHON["features"]["Sum"], "Last": {"type": "last_index"}},
    }
    worker = write_files(tmp_path, {"worker.py": WORKER}) / "worker.py"
    with fletching.local(sources={"log": tmp_path / "log.tsv"}, events={"big": log}, workers=[worker]) as fl:
        order = sorted(range(rows), key=lambda n: (str(n % sessions), n))
        expected = [item for n in order for item in ([n, None] if n % 1000 == 0 else [n])]
        assert (
            fl.run(fletching.Feature("n", expr="(event_data->>'n')::BIGINT"), source="big_processed")
            .column(0)
            .to_pylist()
            == expected
        )
        table = fl.events("big").features("session").table
        own = [range(int(session), rows, sessions) for session in table["SessionID"].to_pylist()]
        assert table.select(["Sum", "Last"]) == pa.table(
            {"Sum": [sum(r) for r in own], "Last": [len(r) - 1 for r in own]}
        )


def test_the_example(tmp_path):
    shutil.copytree(ROOT / "examples" / "events", tmp_path, dirs_exist_ok=True)
    subprocess.run([sys.executable, "play.py"], cwd=tmp_path, check=True)
    outputs = export(tmp_path, "puzzle", "--to", "out/")["outputs"]
    raw, processed, sessions, *_ = (pd.read_csv(tmp_path / "out" / one["name"], sep="\t") for one in outputs)
    assert set(processed["event_name"]) - set(raw["event_name"]) == {"stuck", "idle", "close_call", "personal_best"}
    assert (len(sessions), sessions["Solved"].sum()) == (200, (raw["event_name"] == "solve").sum())
