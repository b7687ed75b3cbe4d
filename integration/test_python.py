"""The Python package's calls, against a local server and one over the network."""

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fletching
from bench.server import serve
from fletching import At, Feature, Filter, Link, Request, TimeRange
from integration.harness import write_files

MARKUP = "<img src=x onerror=1>\x1b[2J"
MANY = 200_000
FILES = {
    "tx.parquet": {
        "user_id": [1, 2, 1, 1],
        "ts": [datetime(2024, 1, day, day) for day in (1, 2, 3, 20)],
        "amount": [10.0, 5.0, 20.0, 40.0],
        "fee": [1.0, None, 2.0, 3.0],
    },
    "users.parquet": {"user_id": [1, 2], "tier": ["gold", "basic"], "account": [2**60 + 1, None], "vip": [True, None]},
    "many.parquet": {"n": np.arange(MANY), "word": [f"w{n}" if n % 7 else None for n in range(MANY)]},
    "odd.parquet": {MARKUP: [1]},
    "broken.parquet": b"PAR1 and nothing more",
}
LABELS = {"user_id": [1, 1, 2], "t": [datetime(2024, 1, 4), datetime(2024, 1, 2), datetime(2024, 1, 1)]}
SUM = "tx.amount__sum_7_day_window"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = write_files(tmp_path_factory.mktemp("python"), FILES)
    sources = {name.partition(".")[0]: {"path": name} for name in FILES if name != "broken.parquet"}
    sources["tx"] |= {"keys": ["user_id"], "time": "ts"}
    settings = {"sources": sources, "destinations": {"out": {"path": "out.parquet", "mode": ["replace"]}}}
    return write_files(folder, {"fletching.yaml": json.dumps(settings)}) / "fletching.yaml"


@pytest.fixture(scope="module")
def local(config, tmp_path_factory):
    with fletching.local(config=config, store=tmp_path_factory.mktemp("store")) as client:
        yield client


@pytest.fixture(scope="module")
def url(config, tmp_path_factory):
    with serve("--config", config, "--store", tmp_path_factory.mktemp("store"), env={"FLETCHING_TOKEN": "t"}) as server:
        yield server.url


@pytest.fixture(scope="module")
def remote(url):
    with fletching.connect(url, token="t") as client:
        yield client


@pytest.fixture(params=["local", "remote"])
def fl(request):
    return request.getfixturevalue(request.param)


def last(table):
    return table.columns[-1].to_pylist()


def test_keywords_are_fields_or_options(fl):
    table = fl.run(["amount__cumsum", Feature("amount__cumsum", alias="mine", partition_by="user_id")], partition_by=[])
    assert table.to_pydict() == {"amount__cumsum": [10, 15, 35, 75], "mine": [10, 5, 30, 70]}
    assert fl.run(["fee", "amount"], column_ordering="alphabetical").column_names == ["amount", "fee"]
    assert "amount__cumsum" in [name for step in fletching.plan_of(table).steps for name in step.requested]


@pytest.mark.parametrize("whole", [Request, lambda name, **options: {"features": [name], "options": options}])
def test_keywords_add_to_a_whole_request(local, whole):
    request = whole("amount__multiply_constant__cumsum", constant=2)
    assert last(local.run(request, partition_by=[], filters=Filter.below("amount", 40))) == [20, 30, 70]
    assert last(local.run(request)) == [20, 10, 60, 140]


def test_a_large_result_and_an_empty_one(fl):
    table = fl.run(["n", "word"])
    table.validate(full=True)
    assert table.equals(pa.table(FILES["many.parquet"]))
    assert fl.run(["n", "word"], filters=Filter.below("n", 0)).equals(table.slice(0, 0))
    # Large batches and small ones take different ways, and must stay in order.
    sparse = Feature("keep", expr="n % 1000 = 0 or n between 70000 and 140000")
    kept = fl.run(["n", sparse], filters=Filter.equal("keep", True))["n"].to_pylist()
    assert kept == [n for n in range(MANY) if n % 1000 == 0 or 70000 <= n <= 140000]


def test_totals_are_handed_over_once(local):
    totals = {"n__max_scalar": MANY - 1, "word__min_scalar": "w1", "n__count_scalar": MANY}
    table = local.run([*totals, "n"], cache=False)
    assert table.equals(pa.table({name: [value] * MANY for name, value in totals.items()} | {"n": range(MANY)}))
    assert len({chunk.buffers()[1].address for chunk in table["n__max_scalar"].chunks}) == 1
    assert local.run(totals.keys(), cache=False).equals(table.drop_columns("n"))


@pytest.mark.parametrize(
    ("keywords", "amounts"),
    [
        ({"filters": [Filter.at_least("amount", np.float32(20))]}, [20, 40]),
        ({"filters": Filter.above("amount", 20)}, [40]),
        ({"filters": Filter("amount", "range", min=5, max=20, min_exclusive=True)}, [10, 20]),
        ({"filters": Filter.at_most("amount", Decimal("10.5"))}, [10, 5]),
        ({"filters": Filter.between("amount", 10, Decimal(40), max_exclusive=True)}, [10, 20]),
        ({"filters": Filter.one_of("user_id", np.array([2, 3]))}, [5]),
        ({"filters": Filter.one_of("fee", {None, 3})}, [5, 40]),
        ({"filters": Filter.equal("user_id", pa.scalar(2))}, [5]),
        ({"filters": Filter.at_least("ts", pd.Timestamp("2024-01-03"))}, [20, 40]),
        ({"filters": Filter.below("ts", np.datetime64("2024-01-03", "ns"))}, [10, 5]),
        ({"event_time": TimeRange(date(2024, 1, 2), datetime(2024, 1, 20))}, [5, 20]),
        ({"filters": {"column": "amount", "type": "min", "value": 40}}, [40]),
    ],
)
def test_filters_take_python_values(local, keywords, amounts):
    assert last(local.run("amount", **keywords)) == amounts


def test_links_and_inline_requests(local):
    golden = Request(["user_id", "tier"], source="users", filters=Filter.matches("tier", "^g"))
    table = local.run(
        ["amount", "golden.tier"], with_={"golden": golden}, links=Link("left", "tx", "golden", "user_id")
    )
    assert last(table) == ["gold", None, "gold", "gold"]


FORMS = {
    "dict": lambda columns: columns,
    "rows": lambda columns: pa.table(columns).to_pylist(),
    "series": lambda columns: {name: pl.Series(values) for name, values in columns.items()},
    "table": pa.table,
    "batch": pa.record_batch,
    "reader": lambda columns: pa.table(columns).to_reader(1),
    "pandas": lambda columns: pd.DataFrame(columns, index=[7, 5, 5]),
    "indexed": lambda columns: pd.DataFrame(columns).set_index("user_id"),
    "polars": pl.DataFrame,
    "lazy": pl.LazyFrame,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_table_is_an_input(fl, form):
    expected = LABELS | {SUM: [30, 10, None]}
    assert fl.run(SUM, at=At(FORMS[form](LABELS), on="user_id", time_column="t")).to_pydict() == expected
    with fl.prepare(SUM, at=At(on="user_id", time_column="t")) as live:
        assert live.run(FORMS[form](LABELS)).to_pydict() == expected


def test_a_large_input(fl):
    half = pa.table({"k": pa.array(["a", "b"] * 50_000).dictionary_encode(), "x": np.arange(100_000)})
    other = half.set_column(0, "k", pa.array(["c", "a"] * 50_000).dictionary_encode())
    table = fl.run(["k", "x__sum_agg"], data={"big": pa.concat_tables([half, other])}, partition_by="k")
    even, odd = sum(range(0, 100_000, 2)), sum(range(1, 100_000, 2))
    assert table.to_pydict() == {"k": ["a", "b", "c"], "x__sum_agg": [even + odd, odd, even]}


def test_rows_may_differ_in_their_fields(local):
    assert local.run(["a", "b"], data={"t": [{"a": 1}, {"b": "x"}]}).to_pydict() == {"a": [1, None], "b": [None, "x"]}


def test_rows_from_pandas_keep_their_nulls(local):
    rows = [{"word": "a", "n": 1, "t": datetime(2024, 1, 1)}, {"word": np.nan, "n": pd.NA, "t": pd.NaT}]
    assert local.run(["word", "n", "t"], source="t", data={"t": rows}).to_pylist() == [rows[0], dict.fromkeys(rows[0])]


@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: dict(frame.items())], ids=["frame", "columns"])
def test_periods_and_intervals_become_their_labels(local, form):
    frame = pd.DataFrame({"month": pd.PeriodIndex(["2024-01", None], freq="M"), "band": pd.cut([1, 7], [0, 5, 9])})
    result = local.run(["month", "band"], data={"t": form(frame)})
    assert result.to_pydict() == {"month": ["2024-01", None], "band": ["(0, 5]", "(5, 9]"]}
    assert frame["month"].dtype == "period[M]"


def test_a_table_is_not_a_list_of_its_column_names(local):
    with pytest.raises(TypeError, match="give it a name"):
        local.run(pd.DataFrame({"amount": [1.0]}))


def test_an_order_may_be_a_list_of_one(local):
    rows = {"t": {"when": [date(2024, 1, day) for day in (3, 1, 2)], "x": [4, 1, 2]}}
    assert last(local.run("x__cumsum", data=rows, order_by=["when"], event_time=TimeRange("2024-01-02"))) == [7, 3]


def test_a_feature_takes_checks(local):
    with pytest.raises(fletching.ValidationError, match="not_null"):
        local.run(Feature("fee", checks="not_null"))


def test_a_duration_is_a_timedelta(local):
    latest = Feature("tx.amount", tolerance=timedelta(hours=22))
    assert last(local.run(latest, at=At(LABELS, on="user_id", time_column="t"))) == [20, None, None]


def test_an_upload_lasts_as_long_as_its_object(fl):
    upload = fl.upload({"x": [1, 2]})
    handle = upload.handle
    assert [last(fl.run("x", data={"t": it})) for it in (upload, upload, handle)] == [[1, 2]] * 3
    del upload
    fl.run("amount")
    with pytest.raises(fletching.NotFoundError, match="unknown or has expired"):
        fl.run("x", data={"t": handle})


def test_output_to_pandas_keeps_large_integers_and_can_be_changed(local):
    frame = local.run(["user_id", "account", "vip"], output="pandas")
    assert list(map(str, frame.dtypes)) == ["int64", "Int64", "boolean"]
    assert frame["account"].tolist() == [2**60 + 1, pd.NA]
    frame.loc[0, "account"] = 3
    large = local.run("n", output="pandas")
    large.loc[0, "n"] = 5
    assert (frame["account"][0], large["n"][0]) == (3, 5)


def test_output_to_polars(fl):
    assert fl.run(["n", "word"], output="polars").equals(pl.DataFrame(FILES["many.parquet"]))


def test_groups_stream_though_their_rows_differ(fl):
    stream = fl.stream(["amount__cumsum", "tx.ts__hour", "word__upper"])
    groups = {group.features[0]: group for group in stream}
    assert sorted(stream.groups) == sorted(group.name for group in groups.values())
    totals, hours, words = groups["amount__cumsum"], groups["tx.ts__hour"], groups["word__upper"]
    assert totals.rows == hours.rows != words.rows
    assert totals.schema.names == ["user_id", "ts", "amount__cumsum"]
    assert totals.read_all(output="pandas")["amount__cumsum"].tolist() == [10, 5, 30, 70]
    assert last(pa.table(hours)) == [1, 2, 3, 20]
    first = next(iter(words))
    assert 0 < len(first) < words.count == MANY
    assert last(first) + last(words.read_all()) == [word and word.upper() for word in FILES["many.parquet"]["word"]]


def test_a_stream_is_planned_at_once_and_can_keep_plan_order(fl):
    with pytest.raises(fletching.FeatureResolutionError):
        fl.stream("amont")
    stream = fl.stream(["amount__cumsum", "tx.ts__hour", "amount&fee__add_point"], parallelism=1)
    assert [group.name for group in stream] == stream.groups


def test_live_calls_take_any_types_and_outlast_errors(fl):
    live = fl.prepare("amount&fee__add_point")
    for _ in range(2):
        assert last(live.run({"amount": [9.5], "fee": [0.5]})) == [10]
        assert last(live.run({"amount": 9, "fee": 2})) == [11]
        assert last(live.run({"amount": np.array([1.0, 2.0]), "fee": 0.5})) == [1.5, 2.5]
        with pytest.raises(fletching.FeatureResolutionError, match="fee"):
            live.run({"amount": [1.0]})
    assert live.run({"amount": 1.0, "fee": 1.0}, output="polars").item() == 2
    assert "amount&fee__add_point" in repr(live.explain({"amount": 1.0, "fee": 1.0}))


def test_threads_share_a_prepared_request(fl):
    live = fl.prepare("x__multiply_constant", constant=2)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda x: last(live.run({"x": x})), range(200))) == [[2 * x] for x in range(200)]


def test_a_schema_plans_at_once_and_converts_rows(local):
    with pytest.raises(fletching.FeatureResolutionError):
        local.prepare("amount&fee__add_point", schema={"amount": pa.float64()})
    live = local.prepare("amount&fee__add_point", schema={"amount": pa.float64(), "fee": pa.float64()})
    for rows in ({"fee": [1, None], "amount": [2, 2]}, pd.DataFrame({"fee": [1, None], "other": 0, "amount": 2})):
        assert live.run(rows).columns[0].equals(pa.chunked_array([[3.0, None]]))
    with pytest.raises(fletching.RequestError, match="fee"):
        live.run({"amount": 1})


def test_a_schema_rounds_no_number_and_needs_no_rows(fl):
    live = fl.prepare("x", schema={"x": pa.int64()})
    assert last(live.run({"x": [2.0, float("nan"), None]})) == [2, None, None]
    for rows in ({"x": 1.5}, {"x": [1, 1.5]}, [{"x": Decimal("1.5")}]):
        with pytest.raises(fletching.RequestError, match="do not make a table"):
            live.run(rows)
    assert last(live.run([])) == []
    assert live.explain().steps


def test_lists_of_times_lose_nothing(fl):
    noon = datetime(2024, 1, 1, 12)
    assert last(fl.run("x", data={"t": {"x": [pd.NaT, noon]}})) == [None, noon]
    assert last(fl.prepare("x").run({"x": pd.NaT})) == [None]
    for other in (noon.date(), noon.astimezone()):
        with pytest.raises(fletching.RequestError, match=r"x mixes .* and times without a zone"):
            fl.run("x", data={"t": {"x": [other, noon]}})


@pytest.mark.parametrize("bound", [float("nan"), Decimal("inf")])
def test_a_request_holds_finite_numbers(fl, bound):
    with pytest.raises(fletching.RequestError, match="NaN or infinity"):
        fl.run("x", data={"t": {"x": [1]}}, filters=Filter.below("x", bound))


def test_a_prepared_request_takes_named_tables(fl):
    prepared = fl.prepare("price&count__multiply_point", links=Link("left", "orders", "prices", "item"))
    orders = {"item": ["a", "b"], "count": [2, 3]}
    for price in (10, 20):
        data = {"orders": orders, "prices": pl.DataFrame({"item": ["b", "a"], "price": [price, 1]})}
        assert last(prepared.run(data=data)) == [2, 3 * price]
        assert [last(group.read_all()) for group in prepared.stream(data=data)] == [[2, 3 * price]]


def test_a_live_call_switches_its_history(fl):
    live = fl.prepare(SUM, at=At(on="user_id", time_column="t"))
    other = {"user_id": [2], "ts": [datetime(2023, 12, 31)], "amount": [7.0]}
    for history in (other, fl.upload(other)):
        assert last(live.run(LABELS, data={"tx": history})) == [None, None, 7]
        assert last(live.run(LABELS)) == [30, 10, None]
    assert [30, 10, None] in [last(group.read_all()) for group in live.stream(LABELS)]


def test_prepared_rows_stream(local):
    groups = local.prepare(["amount&fee__add_point", "amount__cumsum"], order_by="fee")
    groups = groups.stream({"amount": [1, 2], "fee": [4, 3]})
    assert sorted(last(group.read_all()) for group in groups) == [[3, 2], [5, 5]]


def test_the_store(fl):
    request = {"features": ["user_id", "ts", "amount__cumsum"], "source": "tx"}
    fl.run(request, run_id="mine")
    [run] = fl.runs("mine", why=True)
    assert (run.status, run.rows) == ("done", 4)
    fl.label("totals", request, keys="user_id", time="ts")
    assert fl.stored().labels.names == ["totals"]
    assert last(fl.run("totals.amount__cumsum__lag_1_offset")) == [None, None, 10, 30]
    with pytest.raises(fletching.RequestError, match="totals"):
        fl.label("totals", "amount")
    fl.remove(label="totals")
    fl.prune([request, Request("x__cumsum", data={"t": {"x": [1]}}, order_by="x")])
    assert fl.stored().results["count"] > 0
    fl.prune(all=True)
    assert (fl.stored().results["count"], fl.stored().labels) == (0, [])


def test_artifacts_switch_from_call_to_call(fl):
    for name, values in {"narrow": [0, 10], "wide": [0, 100]}.items():
        fl.run("x__bin_10", data={"t": {"x": values}}, artifacts={"save": name})
    bins = fl.prepare("x__bin_10")
    for name, expected in [("narrow", [7]), ("wide", [0])] * 2:
        assert last(bins.run({"x": 7}, artifacts={"load": name})) == expected
        assert last(bins.run(data={"t": {"x": [7]}}, artifacts={"load": name})) == expected
        assert [last(group.read_all()) for group in bins.stream({"x": 7}, artifacts={"load": name})] == [expected]
    with pytest.raises(fletching.RequestError, match="artifact"):
        bins.run({"x": 7})
    with pytest.raises(fletching.NotFoundError, match="absent"):
        bins.run({"x": 7}, artifacts={"load": "absent"})


def test_write(local, config):
    assert local.destinations().names == ["out"]
    assert local.write("x", data={"t": {"x": [1, 2]}}, to="out").rows == 2
    assert pl.read_parquet(config.parent / "out.parquet")["x"].to_list() == [1, 2]
    with pytest.raises(fletching.AccessDeniedError):
        local.write("amount", to="out", mode="append")


def test_reports(fl):
    [window] = [step for step in fl.explain("amount__cumsum").steps if step.requested]
    assert (window.kind, window["engine"], window.features) == ("compute", "arrow", ["amount__cumsum"])
    assert fl.resolve("amount__cumsum").group == window.group
    assert fl.resolve(Feature("amount__cumsum", order_by="fee"), partition_by=[]).record.options["order_by"] == "fee"
    assert window.group in fl.groups(search="rolling").names
    assert "tier" in fl.sources(search="TIER")[0].columns
    assert "arrow" in fl.engines(available_only=True).names
    assert fl.extenders(name="no such") == []
    good, bad = fl.diagnose("amount__cumsum"), fl.diagnose("amont")
    assert (good.complete, good.error, good.records[-1].feature) == (True, None, "amount__cumsum")
    assert (bad.complete, bad.feature, bad.error.suggestions[0]) == (False, "amont", "amount")
    assert json.loads(json.dumps(bad))["message"] in repr(bad)
    assert (fl.resolve("amont").group, fl.resolve("amont").error) == (None, bad.message)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_reports_draw_themselves_and_users_text_stays_text(local):
    asked = [MARKUP, f"{MARKUP}__sum_scalar"]
    for report in local.explain(asked), local.diagnose(asked), local.sources(), local.resolve(MARKUP):
        page = Page(report._repr_html_())
        assert MARKUP in page.text
        assert "img" not in page.tags
        assert "<img" in repr(report)
        assert "\x1b" not in repr(report)
    assert "img" not in Page(local.diagnose(MARKUP + "x")._repr_html_()).tags
    drawn = repr(local.explain("amount__cumsum")).splitlines()
    assert drawn[0] == "window on arrow [by user_id in order of ts]"
    assert "└─ scan tx, 4 rows" in [line.strip() for line in drawn]


def test_errors_carry_their_facts(fl):
    with pytest.raises(fletching.FeatureResolutionError) as caught:
        fl.run(Feature("amount__cumsum", domain="far"))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.feature, error.near_misses[0].gate) == ("amount__cumsum", "domain")
    assert str(error) == fl.diagnose(Feature("amount__cumsum", domain="far")).message
    with pytest.raises(fletching.FeatureResolutionError) as caught:
        fl.run("user_id")
    assert sorted(caught.value.candidates) == ["tx", "users"]
    with pytest.raises(fletching.DataTypeMismatchError) as caught:
        fl.run(Feature("tier", type="int64"))
    assert (caught.value.feature, caught.value.declared, caught.value.actual) == ("tier", "int64", "string")


def test_an_error_is_whole_however_long(fl):
    name = "é" * 2000
    with pytest.raises(fletching.FeatureResolutionError) as caught:
        fl.run(name)
    assert caught.value.feature == name
    assert name in str(caught.value)


def test_a_failure_in_mid_stream_is_never_a_short_table(fl):
    late = Feature("late", expr="n * 50000000000000")
    for read in (lambda: fl.run(late), lambda: [group.read_all() for group in fl.stream(late)]):
        with pytest.raises(fletching.DataError) as caught:
            read()
        assert caught.value.code == "overflow"
    [failed], [closed] = fl.stream(late), fl.stream("word__upper")
    closed.close()
    for group in (failed, closed):
        with pytest.raises(fletching.FletchingError):
            group.read_all()
        with pytest.raises(fletching.RequestError, match="ask for it again"):
            group.read_all()


@pytest.mark.parametrize(
    ("keywords", "kind", "words"),
    [
        ({"partiton_by": "user_id"}, fletching.RequestError, "partiton_by"),
        ({"view": "nothing"}, fletching.NotFoundError, "nothing"),
        ({"output": "excel"}, fletching.RequestError, "'pandas'"),
        ({"data": {"t": {"a": [1], "b": [1, 2]}}}, fletching.RequestError, "length"),
        ({"data": {"t": {"a": [1, "x"]}}}, fletching.RequestError, "'x'"),
        ({"data": {"t": {}}}, fletching.RequestError, "at least one column"),
        ({"data": {"amount": [1, 2]}}, TypeError, "not a table"),
        ({"data": pd.DataFrame({"a": [1]})}, TypeError, "source name"),
        ({"at": pd.DataFrame({"a": [1]})}, TypeError, "fletching.At"),
        ({"source": pd.DataFrame({"a": [1]})}, TypeError, "give it a name"),
        ({"data": {"t": "data/tx.csv"}}, TypeError, "fletching.local"),
        ({"filters": "amount > 1"}, fletching.RequestError, 'fields are "column", "type"'),
        ({"filter": Filter.above("amount", 1)}, fletching.RequestError, 'did you mean "filters"'),
        ({"filters": Filter("amount", "max", 1, min_exclusive=True)}, fletching.RequestError, "only min and range"),
        ({"constant": object()}, TypeError, "cannot hold"),
        ({"constant": last}, TypeError, "last must be in a worker file"),
        ({"data": {"t": pd.Series({"a": 1})}}, TypeError, "to_dict"),
        ({"data": {"t": {"a": pd.Series([1, 2]), "b": pd.Series([2, 1], [1, 0])}}}, fletching.RequestError, "indexes"),
    ],
)
def test_bad_arguments_name_the_cause(local, keywords, kind, words):
    with pytest.raises(kind, match=words):
        local.run("amount", **keywords)


def test_sources_need_names():
    with pytest.raises(TypeError, match="goes in data"):
        fletching.local(sources=["tx.csv"])


def test_a_damaged_source(config, tmp_path):
    broken = config.parent / "broken.parquet"
    with fletching.local(broken, store=tmp_path) as fl, pytest.raises(fletching.DataError, match="broken"):
        fl.run("broken.x")


def test_connecting_checks_the_token_and_the_address(url, tmp_path, monkeypatch):
    for token in ("", "wrong"):
        with pytest.raises(fletching.AccessDeniedError, match="token"):
            fletching.connect(url, token)
    monkeypatch.setenv("FLETCHING_TOKEN", "t")
    with fletching.connect(url.removeprefix("grpc://")) as fl:
        assert len(fl.run("amount")) == 4
    with pytest.raises(fletching.ServerUnavailableError, match="closed"):
        fl.run("amount")
    with pytest.raises(fletching.ServerUnavailableError, match="cannot reach"):
        fletching.connect("grpc+unix:///tmp/" + tmp_path.name + "/absent")
    with pytest.raises(fletching.RequestError, match="grpc://"):
        fletching.connect("nonsense://")


def test_only_a_private_server_opens_a_client_s_files(remote, config):
    with pytest.raises(fletching.RequestError, match="no call"):
        remote._connection.ask("put-file", bytes(config))
