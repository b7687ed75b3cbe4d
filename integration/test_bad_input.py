"""Bad input gets the right status and a short message, and the server keeps serving."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from integration import samples
from integration.harness import EXHAUSTED, INVALID, NOT_FOUND, OUT_OF_RANGE, PRECONDITION, assert_same, encode
from integration.samples import PER_USER
from integration.test_catalogue import CASES, expected_table

WRONG_REQUESTS = {
    "empty": (b"", ["JSON"]),
    "cut short": (b'{"features": ["amount"', ["JSON"]),
    "trailing text": (b'["amount"] more', ["JSON"]),
    "not UTF-8": (b'["\xff"]', ["UTF-8"]),
    "a number": (b"7", []),
    "repeated field": (b'{"features": ["amount"], "features": ["fee"]}', ["features"]),
    "no features": ({"features": []}, ["features"]),
    "unknown field": ({"feature": ["amount"]}, ["feature", "features"]),
    "unknown feature field": ([{"name": "amount", "alias": "a"}], ["alias"]),
    "nameless": ([{"as": "a"}], ["name"]),
    "feature is a number": ([7], ["feature"]),
    "asked twice": (["amount", "amount"], ["amount"]),
    "one alias for two": ([{"name": "amount", "as": "same"}, {"name": "fee", "as": "same"}], ["same"]),
    "empty input": (["__cumsum"], ["__cumsum"]),
    "misspelt option": ({"features": ["qty__sum_window"], "options": {"partiton_by": ["user_id"]}}, ["partition_by"]),
    "unused option": ({"features": ["amount"], "options": {"constant": 2}}, ["constant"]),
    "missing option": (["amount__cumsum"], ["order_by"]),
    "option of the wrong type": ({"features": ["qty__add_constant"], "options": {"constant": "2"}}, ["constant"]),
    "option value": (
        {"features": ["qty__sum_1_day_window"], "options": {**PER_USER, "closed": "up"}},
        ["closed", "both"],
    ),
    "option against the name": (
        [{"name": "qty__sum_aggr", "options": {"aggregation_type": "max"}}],
        ["aggregation_type"],
    ),
    "zero divisor": ({"features": ["qty__divide_constant"], "options": {"constant": 0}}, ["zero"]),
    "mask operator": ({"features": ["qty__sum_aggr"], "options": {"mask": ["qty", "above", 1]}}, ["above"]),
    "empty is_in": ({"features": ["qty__sum_aggr"], "options": {"mask": ["qty", "is_in", []]}}, ["is_in"]),
    "unknown engine": ({"features": ["amount"], "engines": ["duck"]}, ["duck", "duckdb"]),
    "column ordering": ({"features": ["amount"], "column_ordering": "sorted"}, ["sorted", "alphabetical"]),
    "sum of text": (["status__sum_aggr"], ["status", "text"]),
    "hour of a number": (["amount__hour"], ["amount", "timestamp"]),
    "upper of a number": (["qty__upper"], ["qty", "text"]),
    "time window over numbers": ({"features": ["qty__sum_1_day_window"], "options": {"order_by": "fee"}}, ["fee"]),
    "where is no condition": ({"features": ["qty__sum_aggr"], "options": {"where": "status"}}, ["where"]),
}


@pytest.mark.parametrize("name", WRONG_REQUESTS)
def test_a_wrong_request(shop, name):
    request, words = WRONG_REQUESTS[name]
    with shop.fails(INVALID, *words):
        shop.stream(request).read_all()
    with shop.fails(INVALID, *words):
        shop.flight.get_flight_info(pa.flight.FlightDescriptor.for_command(encode(request)))
    assert shop.action("diagnose", request)["complete"] is False


@pytest.mark.parametrize("suffix", ["sum_rolling_0", "p101_percentile", "bin_0", "floor_2_month", "ntile_0_ranked"])
def test_a_number_out_of_a_name_s_range_is_explained(shop, suffix):
    report = shop.action("diagnose", [{"name": f"ts__{suffix}" if "floor" in suffix else f"qty__{suffix}"}])
    assert report["complete"] is False
    assert suffix in report["feature"] + report["message"]


@pytest.mark.parametrize(
    "ticket",
    [
        b"[" * 5000 + b"]" * 5000,
        json.dumps(["x" * (9 << 20)]).encode(),
        json.dumps(["qty" + "__max_aggr" * 5000]).encode(),
    ],
    ids=["nesting", "size", "chain"],
)
def test_limits(shop, ticket):
    with shop.fails(EXHAUSTED):
        shop.stream(ticket).read_all()


def test_a_long_name_does_not_crowd_out_the_message(shop):
    with shop.fails(NOT_FOUND):
        shop.get("ü" * 900)


def parquet_bytes(columns, **options):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink, **options)
    return sink.getvalue()


def arrow_bytes(new_writer):
    sink, table = io.BytesIO(), pa.table({"x": range(1000)})
    with new_writer(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=100)
    return sink.getvalue()


LONG = 2_000_000
ODD_NAMES = [
    'say "hi"',
    "it's",
    "two words",
    "a.b",
    "odd.x",
    "x",
    "a__b",
    "x__cumsum",
    "größe",
    "金额",
    "X",
    "select",
    "c0",
]


@pytest.fixture(scope="module")
def files(start):
    damaged = bytearray(parquet_bytes({"x": np.arange(LONG)}, row_group_size=100_000, use_dictionary=False))
    last_page = pq.read_metadata(io.BytesIO(damaged)).row_group(19).column(0).data_page_offset
    damaged[last_page : last_page + 64] = b"\xff" * 64
    return start(
        {
            "cut_parquet.parquet": parquet_bytes({"x": range(1000)})[:-100],
            "cut_arrow.arrow": arrow_bytes(pa.ipc.new_file)[:-500],
            "cut_stream.arrows": arrow_bytes(pa.ipc.new_stream)[:-500],
            "cut_json.json": '[{"x": 1}, {"x": 2}, {"x"',
            "cut_lines.jsonl": '{"x": 1}\n{"x": 2}\n{"x"',
            "no_bytes.parquet": b"",
            "mislabelled.parquet": "x\n1\n",
            "damaged.parquet": bytes(damaged),
            "removed.parquet": {"x": [1]},
            "late.parquet": {"x": np.append(np.ones(LONG, "int64"), 2**63 - 1)},
            "events.parquet": samples.events().slice(0, 0),
            **{
                f"odd{stem}": {name: [number, 100] for number, name in enumerate(ODD_NAMES)}
                for stem in (".parquet", "_arrow.arrow")
            },
            "odd_csv.csv": lambda path: pa.csv.write_csv(pq.read_table(path.with_name("odd.parquet")), path),
            "odd_json.json": lambda path: path.write_text(
                json.dumps(pq.read_table(path.with_name("odd.parquet")).to_pylist())
            ),
        }
    )


@pytest.mark.parametrize(
    "source", ["cut_parquet", "cut_arrow", "cut_stream", "cut_json", "cut_lines", "no_bytes", "mislabelled", "damaged"]
)
def test_a_damaged_file_is_named(files, source):
    with files.fails(PRECONDITION, source):
        files.get("x", source=source)


def test_a_file_that_has_gone(files):
    assert files.values("x", source="removed") == [1]
    (files.folder / "removed.parquet").unlink()
    with files.fails(NOT_FOUND, "removed"):
        files.get("x", source="removed")


def test_a_failure_in_mid_stream_is_no_short_result(files, engine):
    reader = files.stream({"features": ["late.x__add_constant"], "options": {"constant": 1}, "engines": [engine]})
    assert reader.read_chunk().data.num_rows > 0
    with files.fails(OUT_OF_RANGE, "overflow", "x__add_constant"):
        reader.read_all()


@pytest.mark.parametrize("source", ["odd", "odd_arrow", "odd_csv", "odd_json"])
def test_odd_column_names(files, source, engine):
    sums = [f"{name}__sum_aggr" for name in ODD_NAMES]
    expected = {name: [number, 100] for number, name in enumerate(ODD_NAMES)}
    expected |= {name: [number + 100] * 2 for number, name in enumerate(sums)}
    assert_same(files.get(*ODD_NAMES, *sums, source=source, engines=[engine]), expected)


def test_odd_names_as_keys_and_in_expressions(files, engine):
    options = {"partition_by": ['say "hi"', "X", "x"]}
    assert files.get("größe__max_agg", source="odd", options=options, engines=[engine]).slice(0, 1).to_pylist() == [
        {'say "hi"': 0, "X": 10, "x": 5, "größe__max_agg": 8}
    ]
    feature = {"name": "result", "expr": '"X" * 100 + x * 10 + "a.b" + "say ""hi"""'}
    assert files.values(feature, source="odd", engines=[engine])[0] == 1053


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(("events/", "integer-key/", "no-key/"))])
def test_empty_input_gives_the_full_schema(files, name, engine):
    got = files.get(*CASES[name].names, source="events", options=CASES[name].options, engines=[engine])
    assert_same(got, expected_table(name).slice(0, 0))
