"""Files from other writers, every format, and sources made of many files."""

import csv
import json
import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from integration.harness import NOT_FOUND, PRECONDITION, assert_same, public_data

SPECTRUM = [
    "comma_in_quotes",
    "empty",
    "empty_crlf",
    "escaped_quotes",
    "json",
    "newlines",
    "newlines_crlf",
    "quotes_and_newlines",
    "simple",
    "simple_crlf",
    "utf8",
]
PARQUET = [
    "alltypes_plain",
    "alltypes_plain.snappy",
    "alltypes_dictionary",
    "int32_decimal",
    "fixed_length_decimal",
    "list_columns",
    "nested_maps.snappy",
    "nulls.snappy",
    "delta_encoding_optional_column",
]


@pytest.fixture(scope="module")
def public(start):
    spectrum = {f"{name}.csv": public_data(f"csv-spectrum/{name}.csv").read_bytes() for name in SPECTRUM}
    # A checkout can lose the carriage returns that these cases are about.
    spectrum |= {name: re.sub(rb"\r?\n", b"\r\n", text) for name, text in spectrum.items() if "crlf" in name}
    paths = [public_data("nycflights13"), *(public_data(f"parquet/{name}.parquet") for name in PARQUET)]
    return start(spectrum, *(flag for path in paths for flag in ("--data", path)))


@pytest.mark.parametrize("name", SPECTRUM)
def test_csv_spectrum(public, name):
    """Its expected values are all text, so a null is an empty cell."""
    expected = json.loads(public_data(f"csv-spectrum/{name}.json").read_bytes())
    got = public.get(*expected[0], source=name).to_pylist()
    assert [{key: "" if value is None else str(value) for key, value in row.items()} for row in got] == expected


@pytest.mark.parametrize("name", PARQUET)
def test_parquet_reads_as_in_pyarrow(public, name):
    expected = pq.read_table(public_data(f"parquet/{name}.parquet"))
    if name == "nested_maps.snappy":  # The file marks the inner values "not null", which results do not promise.
        expected = expected.set_column(
            0, "a", expected["a"].cast(pa.map_(pa.string(), pa.map_(pa.int32(), pa.bool_())))
        )
    assert_same(public.get(*expected.column_names, source=name), expected)


def test_delta_encoded_parquet_holds_its_published_values(public):
    name = "delta_encoding_optional_column"
    with public_data(f"parquet/{name}_expect.csv").open() as file:
        _, *expected = csv.reader(file)
    got = public.get(*pq.read_schema(public_data(f"parquet/{name}.parquet")).names, source=name).to_pylist()
    assert [["" if value is None else str(value) for value in row.values()] for row in got] == expected


@pytest.mark.parametrize("name", ["airlines", "airports", "planes", "weather"])
def test_real_csv_reads_as_in_pyarrow(public, name):
    expected = pyarrow.csv.read_csv(public_data(f"nycflights13/{name}.csv"))
    assert_same(public.get(*expected.column_names, source=name), expected)


PLAIN = pa.table(
    {"id": [1, 2, None], "price": [1.5, None, -2.0], "label": ["a", 'ü, "b"', "c"], "ok": [True, False, None]}
)
LINES = "".join(json.dumps(row) + "\n" for row in PLAIN.to_pylist())


def write_stream(path):
    with pa.ipc.new_stream(path, PLAIN.schema) as writer:
        writer.write_table(PLAIN, max_chunksize=1)


FORMATS = {
    "as_parquet.parquet": PLAIN,
    "as_pqt.pqt": lambda path: pq.write_table(PLAIN, path, compression="zstd", row_group_size=1),
    "as_csv.csv": lambda path: pyarrow.csv.write_csv(PLAIN, path),
    "as_upper_case.CSV": lambda path: pyarrow.csv.write_csv(PLAIN, path),
    "as_tsv.tsv": lambda path: pyarrow.csv.write_csv(PLAIN, path, pyarrow.csv.WriteOptions(delimiter="\t")),
    "as_json.json": json.dumps(PLAIN.to_pylist(), indent=2),
    "as_json_by_line.json": LINES,
    "as_jsonl.jsonl": LINES,
    "as_ndjson.ndjson": LINES,
    "as_arrow.arrow": PLAIN,
    "as_arrow_stream.arrows": write_stream,
    "as_feather.feather": lambda path: pyarrow.feather.write_feather(PLAIN, path, compression="lz4"),
}

MOMENT = datetime(2024, 3, 31, 1, 2, 3, tzinfo=UTC)
TYPED = pa.table(
    {
        "int8": pa.array([-128, None], pa.int8()),
        "uint64": pa.array([2**64 - 1, None], pa.uint64()),
        "float": pa.array([0.1, None], pa.float32()),
        "decimal": pa.array([Decimal("1234567890123456789.01"), None], pa.decimal128(21, 2)),
        "binary": [b"\x00\xff", None],
        "date": [date(1969, 12, 31), None],
        "millis": pa.array([MOMENT, None], pa.timestamp("ms", "America/New_York")),
        "nanos": pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns")),
        "zoned_nanos": pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns", "+05:30")),
        "time": pa.array([1000, None], pa.time32("ms")),
        "duration": pa.array([90, None], pa.duration("s")),
        "list": [[1, None], None],
        "struct": [{"a": 1, "b": "x"}, None],
        "nothing": pa.nulls(2),
    }
)
TEXT = pa.array(["a", None, "longer than twelve bytes", "a"])
TEXTS = {
    "dictionary": TEXT.dictionary_encode(),
    "large": TEXT.cast(pa.large_string()),
    "view": TEXT.cast(pa.string_view()),
}


@pytest.fixture(scope="module")
def files(start):
    tables = {"typed": TYPED, "texts": TEXTS, "empty": PLAIN.slice(0, 0)}
    typed = {f"{name}_{suffix}.{suffix}": table for name, table in tables.items() for suffix in ("parquet", "arrow")}
    late = "".join(json.dumps({"n": 1}) + "\n" for _ in range(30_000)) + '{"n": 1.5, "extra": "x"}\n'
    return start({**FORMATS, **typed, "late.jsonl": late, "nested.jsonl": '{"tags": ["a"], "at": {"x": 1}}\n{}\n'})


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_table(files, name):
    assert_same(files.get(*PLAIN.column_names, source=name.split(".")[0]), PLAIN)


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_types_come_from_the_file(files, suffix, engine):
    assert_same(files.get(*TYPED.column_names, source=f"typed_{suffix}", engines=[engine]), TYPED)


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_types_survive_an_engine(files, suffix, engine):
    names = [name for name in TYPED.column_names if name != "nothing"]
    got = files.get(
        *({"name": f"{name}__lag_1_offset", "as": name} for name in names),
        source=f"typed_{suffix}",
        options={"order_by": "int8"},
        engines=[engine],
    )
    assert_same(got, TYPED.select(names).take([1, 0]))


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_all_kinds_of_text_come_back_plain(files, suffix):
    assert_same(files.get(*TEXTS, source=f"texts_{suffix}"), dict.fromkeys(TEXTS, TEXT))


def test_json_types_come_from_the_whole_file(files):
    assert files.get("n", "extra", source="late").slice(29_999).to_pydict() == {"n": [1, 1.5], "extra": [None, "x"]}


def test_nested_json(files):
    assert files.get("tags", "at", source="nested").to_pydict() == {"tags": [["a"], None], "at": [{"x": 1}, None]}


@pytest.fixture(scope="module")
def parts(start):
    contents = {
        "glob/a.parquet": {"id": [1, 2], "x": [1.0, 2.0]},
        "glob/b.parquet": {"x": [3.0], "id": [3], "late": ["new"]},
        "glob/notes.txt": "not a part",
        "text/1.csv": "id,x\n1,1\n",
        "text/2.csv": "x,id\n2.5,2\n",
        "hive/year=2023/city=New%20York/part-0.parquet": {"x": [1, 2]},
        "hive/year=2024/city=Oslo/part-0.parquet": {"x": [4]},
        "hive/year=2024/city=__HIVE_DEFAULT_PARTITION__/part-0.parquet": {"x": [8]},
        "hive/_SUCCESS": "",
        "clash/a.parquet": {"x": [1]},
        "clash/b.parquet": {"x": ["one"]},
    }
    paths = {"glob": "glob/*.parquet", "text": "text", "hive": "hive", "clash": "clash", "none": "glob/*.csv"}
    return start(contents, config={"sources": {name: {"path": path} for name, path in paths.items()}})


def test_a_glob_is_one_source_with_columns_aligned_by_name(parts):
    assert_same(
        parts.get("id", "x__cumsum", "late", source="glob", options={"order_by": "id"}),
        {"id": [1, 2, 3], "x__cumsum": [1.0, 3.0, 6.0], "late": [None, None, "new"]},
    )


def test_csv_parts_share_their_types(parts):
    assert_same(parts.get("id", "x", source="text"), {"id": [1, 2], "x": [1.0, 2.5]})


def test_hive_folders_give_columns(parts):
    assert parts.get("x", "year", "city", source="hive").to_pydict() == {
        "x": [1, 2, 4, 8],
        "year": [2023, 2023, 2024, 2024],
        "city": ["New York", "New York", "Oslo", None],
    }
    assert parts.values("x__sum_agg", source="hive", options={"partition_by": ["year"]}) == [3, 12]


def test_parts_that_disagree_on_a_type_are_named(parts):
    with parts.fails(PRECONDITION, "b.parquet"):
        parts.get("x", source="clash")


def test_a_glob_that_matches_nothing(parts):
    with parts.fails(NOT_FOUND, "*.csv"):
        parts.get("x", source="none")
