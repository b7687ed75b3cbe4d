"""Uploads with DoPut, and live calls on DoExchange."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from integration import samples
from integration.harness import EXHAUSTED, INVALID, NOT_FOUND, assert_same, database, declared, write_files
from integration.samples import history, hours

KEYED = {"keys": ["user"], "time": "ts"}
AT = {"on": ["user"], "time_column": "t"}
TX = history(400, seed=3)
LATE = TX.append_column("loaded", history(400, seed=4)["ts"]).append_column("id", [[n // 2 for n in range(400)]])
LABELS = pa.concat_tables(
    [
        history(60, seed=5, time="t", value="offer"),
        pa.table({"user": [99, None, 1], "shop": ["north"] * 3, "t": hours(50, 50, None), "offer": [1.0] * 3}),
    ]
)
NOW = datetime.now(UTC)
FILES = {
    "tx.parquet": TX,
    "late.parquet": LATE,
    "labels.parquet": LABELS,
    "users.parquet": {"user": [1, 2], "tier": ["gold", "free"]},
    "recent.parquet": {"user": [1] * 3, "ts": [NOW + timedelta(hours=n) for n in (-30, -2, 2)], "v": [1, 2, 4]},
}
FIELDS = {
    "tx": {**KEYED, "ttl": "6h"},
    "late": {**KEYED, "created": "loaded", "row_id": "id"},
    "users": {"keys": ["user"]},
    "recent": KEYED,
}
TRAINING = [
    "tx.x",
    "users.tier",
    *(f"tx.x__{aggregate}_1_day_window" for aggregate in ("sum", "count", "max", "median", "std", "nunique")),
    *(f"tx.x__{operation}" for operation in ("avg_rolling_3", "cumsum", "avg_window", "lag_1_offset", "ema_3")),
    "late.x",
    "late.x__sum_1_day_window",
    {"name": "tx.x__count_12_hour_window", "options": {"partition_by": ["shop"], "where": "x > 0"}},
    {"name": "margin", "expr": "request.offer - coalesce(tx.x__avg_1_day_window, 0)"},
]


@pytest.fixture(scope="module")
def server(start):
    return start(FILES, config=declared(FILES, **FIELDS), env={"TZ": "Asia/Tokyo"})


def batch(table):
    return {name: table[name].combine_chunks() for name in table.column_names}


def test_an_upload_is_a_source_for_any_number_of_requests(server, engine):
    data = {"mine": server.put({"k": [1, 2, 1], "n": [1, 2, 4]})}
    assert server.values("n__sum_window", options={"partition_by": ["k"]}, data=data, engines=[engine]) == [5, 2, 5]
    assert server.values("mine.n", data=data, engines=[engine]) == [1, 2, 4]
    with server.fails(NOT_FOUND, "mine"):
        server.get("mine.n")


def test_an_upload_comes_back_as_it_was_sent(server):
    events = samples.events()
    handle = server.put(pa.Table.from_batches(events.to_batches(max_chunksize=70)))
    assert_same(server.get(*events.column_names, source="mine", data={"mine": handle}), events)


def test_an_upload_may_have_no_rows_or_one_large_batch(server):
    for rows in (0, 1_000_000):
        data = {"mine": server.put({"n": pa.repeat(1, rows)})}
        assert server.get("n", data=data).num_rows == rows


def test_uploaded_labels_give_the_same_training_set(server, engine):
    uploaded = server.get(*TRAINING, at={"source": "mine", **AT}, data={"mine": server.put(LABELS)}, engines=[engine])
    assert_same(uploaded, server.get(*TRAINING, at={"source": "labels", **AT}))


def test_an_upload_can_be_linked_and_read_by_endpoints(server):
    request = {
        "data": {"mine": server.put({"user": [2, 7, 1], "n": [1, 2, 3]})},
        "links": [{"type": "inner", "left": "mine", "right": "users", "on": ["user"]}],
    }
    got = {}
    for endpoint in server.info("n__max_aggr", "tier", **request).endpoints:
        table = server.flight.do_get(endpoint.ticket).read_all()
        got |= table.select(json.loads(endpoint.app_metadata)["features"]).to_pydict()
    assert got == {"n__max_aggr": [3, 3], "tier": ["free", "gold"]}


def test_an_upload_beyond_the_limit_is_refused_and_leaves_room_for_others(start):
    server = start({"t.csv": "x\n1\n"}, "--memory", "256MiB")
    part = pa.record_batch({"n": pa.repeat(1, 500_000)})
    for _ in range(3):
        with server.fails(EXHAUSTED, "limit", "32 MiB"):
            server.put(pa.Table.from_batches([part] * 10))
    assert server.values("n__sum_agg", data={"mine": server.put(pa.Table.from_batches([part] * 7))}) == [3_500_000]


def test_an_unknown_handle(server):
    with server.fails(NOT_FOUND, "mine"):
        server.get("mine.n", data={"mine": "no-such-handle"})


def test_each_batch_gets_one_answer(server, engine):
    features = ["a&b__add_point", {"name": "net", "expr": "CASE WHEN request.a > 1 THEN a - coalesce(b, 0) END"}]
    with server.exchange(*features, engines=[engine]) as call:
        assert call({"a": [9.5], "b": [0.5]}).to_pydict() == {"a&b__add_point": [10], "net": [9]}
        assert call({"a": [1.0, 2.0], "b": [3.0, None]}).to_pydict() == {"a&b__add_point": [4, None], "net": [None, 2]}
        for rows in (0, 400_000):
            assert call({"a": pa.repeat(2.0, rows), "b": pa.repeat(1.0, rows)})["net"].to_pylist() == [1] * rows


def test_live_row_wise_features_equal_those_of_a_file(start):
    features = ["x&y__divide_point", "ts__hour", "ts__floor_1_day", "word__upper", {"name": "e", "expr": "md5(word)"}]
    events = samples.events()
    server = start({"events.parquet": events})
    with server.exchange(*features) as call:
        assert_same(call(batch(events)), server.get(*features))


@pytest.mark.parametrize("exact", [True, False])
def test_live_answers_equal_the_training_set(server, exact):
    at = {**AT, "allow_exact_matches": exact}
    training = server.get(*TRAINING, at={"source": "labels", **at})
    with server.exchange(*TRAINING, at=at) as call:
        assert_same(call(batch(LABELS)), training)
        assert_same(pa.concat_tables(call(batch(LABELS.slice(row, 1))) for row in range(len(LABELS))), training)


def test_without_a_time_column_the_time_is_now(server):
    with server.exchange("recent.v", "recent.v__sum_1_day_window", "recent.v__cumcount", at={"on": ["user"]}) as call:
        assert call({"user": [1, 2]}).to_pydict() == {
            "user": [1, 2],
            "recent.v": [2, None],
            "recent.v__sum_1_day_window": [2, None],
            "recent.v__cumcount": [2, 0],
        }


def test_now_is_the_time_of_each_call(start):
    server = start({"soon.parquet": {"user": [1]}}, config=declared(["soon.parquet"], soon=KEYED))
    soon = datetime.now(UTC) + timedelta(seconds=2)
    write_files(server.folder, {"soon.parquet": {"user": [1, 1], "ts": [NOW, soon], "v": [1, 2]}})
    with server.exchange("v", at={"on": ["user"]}) as call:
        assert call({"user": [1]})["v"].to_pylist() == [1] or datetime.now(UTC) >= soon
        time.sleep(max(0, (soon - datetime.now(UTC)).total_seconds()))
        assert call({"user": [1]})["v"].to_pylist() == [2]


@pytest.mark.parametrize(
    ("features", "fields", "columns", "words"),
    [
        (["a&b__add_point"], {}, {"a": [1.0], "bee": [2.0]}, ['"b"', "bee"]),
        (["tx.x"], {"at": AT}, {"usr": [1], "t": hours(1)}, ["user", "usr"]),
        (["tx.x"], {"at": AT}, {"user": [1], "when": hours(1)}, ["when"]),
        (["tx.x"], {"at": AT}, {"user": ["1"], "t": hours(1)}, ["user"]),
        (["tx.x"], {"at": AT}, {"user": [1], "t": hours(1, zone=None)}, ["zone"]),
    ],
)
def test_a_batch_with_the_wrong_columns_is_told_so(server, features, fields, columns, words):
    with pytest.raises((pa.ArrowInvalid, pa.ArrowKeyError)) as caught, server.exchange(*features, **fields) as call:
        call(columns)
    message = str(caught.value).partition("with message: ")[2]
    assert [word for word in words if word not in message] == [], message


@pytest.mark.parametrize(("feature", "fields"), [("offer__bin_3", {}), ("tx.x__qbin_2", {"at": AT})])
def test_a_fitted_feature_is_refused(server, feature, fields):
    with server.fails(INVALID, feature, "fit"), server.exchange(feature, **fields) as call:
        call(batch(LABELS))


def test_a_call_may_switch_its_data(server):
    first, second = (server.put({"user": [1], "rate": [rate]}) for rate in (1.5, 2.5))
    with server.exchange("rates.rate", at={"on": ["user"]}, data={"rates": first}) as call:
        switches = [{}, {"data": {"rates": second}}, {}]
        assert [call({"user": [1]}, **switch)["rates.rate"][0].as_py() for switch in switches] == [1.5, 2.5, 1.5]


def version(number, users=(1, 2)):
    return {"user": users, "ts": hours(*[number] * len(users)), "v": [number] * len(users)}


def select(number):
    return f"SELECT unnest([1, 2]) AS user, TIMESTAMPTZ '2024-01-01 0{number}:00:00+00' AS ts, {number} AS v"


def replacing(name, content):
    def change(folder):
        (write_files(folder, {f"next/{name}": content}) / "next" / name).replace(folder / name)

    return change


# Each is the files, the source, and a change after which both users' latest value is 2.
CHANGES = {
    "replaced file": ({"t.parquet": version(1)}, {"path": "t.parquet"}, replacing("t.parquet", version(2))),
    "rewritten file": (
        {"t.parquet": version(1)},
        {"path": "t.parquet"},
        lambda folder: write_files(folder, {"t.parquet": version(2)}),
    ),
    "new part": ({"1.parquet": version(1)}, {"path": "*.parquet"}, replacing("2.parquet", version(2))),
    "database": (
        {"db.duckdb": database(f"CREATE TABLE t AS {select(1)}")},
        {"path": "db.duckdb", "table": "t", "refresh": "1s"},
        replacing("db.duckdb", database(f"CREATE TABLE t AS {select(2)}")),
    ),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_open_calls_follow_their_source_and_see_it_whole(start, kind):
    files, source, change = CHANGES[kind]
    server = start(files, config={"sources": {"t": {**source, **KEYED}}})
    all_calling = threading.Barrier(3, action=lambda: change(server.folder), timeout=60)

    def keep_calling(_):
        with server.exchange("v", at={"on": ["user"]}) as call:
            seen = [call({"user": [1, 2]})["v"].to_pylist()]
            all_calling.wait()
            deadline = time.monotonic() + 30
            while seen.count([2, 2]) < 5 and time.monotonic() < deadline:
                seen.append(call({"user": [1, 2]})["v"].to_pylist())
                time.sleep(0.005)
        return seen

    with ThreadPoolExecutor(3) as pool:
        for seen in pool.map(keep_calling, range(3)):
            assert seen == [[1, 1]] * max(1, len(seen) - 5) + [[2, 2]] * 5
