"""Each Flight call and action."""

import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.flight as flight
import pytest

from integration import samples
from integration.harness import INVALID, NOT_FOUND, PRECONDITION, assert_same, descriptor, write_files
from integration.samples import PER_USER

ACTIONS = {"explain", "diagnose", "resolve", "groups", "engines", "extenders", "sources"}
FEATURES = ["qty", "qty__cumsum", "qty__avg_rolling_2", "qty__lag_1_offset", "ts__day", "net"]


def described(endpoint):
    return json.loads(endpoint.app_metadata)


def names(listing):
    return [entry["name"] for entry in listing]


def test_a_result_carries_the_plan_that_ran(shop):
    plan = json.loads(shop.get(*FEATURES, options=PER_USER).schema.metadata[b"fletching.plan"])
    assert plan["steps"] == shop.steps(*FEATURES, options=PER_USER)


def test_the_schema_is_known_without_running(shop):
    schema = shop.get(*FEATURES, options=PER_USER).schema
    assert shop.flight.get_schema(descriptor(*FEATURES, options=PER_USER)).schema == schema
    assert shop.info(*FEATURES, options=PER_USER).schema == schema


def test_one_endpoint_for_each_group(shop):
    groups = [described(endpoint) for endpoint in shop.info(*FEATURES, options=PER_USER).endpoints]
    assert len({group["group"] for group in groups}) == len(groups) > 3
    assert sorted(name for group in groups for name in group["features"]) == sorted(FEATURES)
    assert {"qty__cumsum", "qty__avg_rolling_2"} in [set(group["features"]) for group in groups]


@pytest.mark.parametrize("at_once", [1, 8])
def test_endpoints_line_up_however_they_are_read(shop, at_once):
    whole = shop.get(*FEATURES, options=PER_USER)
    endpoints = shop.info(*FEATURES, options=PER_USER).endpoints[::-1] * 2
    assert len({described(endpoint)["rows"] for endpoint in endpoints}) == 1
    with ThreadPoolExecutor(at_once) as pool:
        tables = pool.map(lambda endpoint: shop.flight.do_get(endpoint.ticket).read_all(), endpoints)
        for endpoint, table in zip(endpoints, tables, strict=True):
            assert_same(table, whole.select(described(endpoint)["features"]))


def test_endpoints_on_other_rows_say_so(shop):
    endpoints = shop.info("qty__max_aggr", "qty__sum_agg", "age__bin_2").endpoints
    assert len({described(endpoint)["rows"] for endpoint in endpoints}) == 3
    assert sorted(shop.flight.do_get(endpoint.ticket).read_all().num_rows for endpoint in endpoints) == [1, 3, 6]


def test_a_group_is_led_by_its_source_s_keys_and_time(shop):
    [endpoint] = shop.info("pages__cumsum").endpoints
    assert_same(shop.flight.do_get(endpoint.ticket).read_all(), shop.get("visitor", "seen", "pages__cumsum"))


def test_another_server_can_serve_a_ticket(shop, start):
    [endpoint] = shop.info("qty__cumsum", options=PER_USER).endpoints
    replica = start({}, config={"sources": {"tx": {"path": str(shop.folder / "tx.parquet")}}})
    assert replica.flight.do_get(endpoint.ticket).read_all()["qty__cumsum"].to_pylist() == [1, 2, 4, 6, 9, 6]


@pytest.mark.parametrize(
    ("file", "before", "after"), [("t.parquet", {"x": [1, 2]}, {"x": [3, 4]}), ("t.csv", "x\n1\n2\n", "x\n3\n4\n")]
)
def test_a_ticket_fails_once_its_source_has_changed(start, file, before, after):
    server = start({file: before})
    [endpoint] = server.info("x__sum_aggr").endpoints
    assert server.flight.do_get(endpoint.ticket).read_all().to_pydict() == {"x__sum_aggr": [3, 3]}
    write_files(server.folder, {file: after})
    with server.fails(PRECONDITION, "changed"):
        server.flight.do_get(endpoint.ticket).read_all()
    assert server.values("x__sum_aggr") == [7, 7]


def test_listed_flights_are_the_sources_and_views(shop):
    listed = {info.descriptor.path[-1].decode(): info for info in shop.flight.list_flights()}
    assert set(listed) == {"tx", "users", "visits", "spend"}
    info = shop.flight.get_flight_info(listed["users"].descriptor)
    assert_same(shop.flight.do_get(info.endpoints[0].ticket).read_all(), samples.SHOP["users.parquet"])
    assert shop.flight.get_schema(listed["spend"].descriptor).schema.names == ["user_id", "ts", "week"]


def test_an_unknown_path(shop):
    with shop.fails(NOT_FOUND, "userz", "users"):
        shop.flight.get_schema(flight.FlightDescriptor.for_path("userz"))


def test_every_action_is_described(shop):
    assert {action.type for action in shop.flight.list_actions() if action.description} >= ACTIONS


def test_an_unknown_action_suggests_the_nearest(shop):
    with pytest.raises(pa.ArrowException, match="explain"):
        shop.action("explian")


def test_explain_separates_requested_from_injected_features(shop):
    steps = shop.steps("amount", "qty__cumsum", options=PER_USER)
    assert all(step.keys() >= {"kind", "group", "engine", "features", "requested", "injected"} for step in steps)
    assert {name for step in steps for name in step["requested"]} == {"amount", "qty__cumsum"}
    assert {name for step in steps for name in step["injected"]} == {"qty", "user_id", "ts"}


def test_crossing_engines_is_a_transform(shop):
    pinned = [{"name": "qty__cumsum", "engine": "arrow"}, {"name": "qty__cummax", "engine": "duckdb"}]
    steps = shop.steps(*pinned, options=PER_USER)
    engines = {name: step["engine"] for step in steps if step["kind"] == "compute" for name in step["requested"]}
    assert engines == {"qty__cumsum": "arrow", "qty__cummax": "duckdb"}
    assert "transform" in {step["kind"] for step in steps}


def test_explain_fails_on_a_bad_request_and_diagnose_does_not(shop):
    with shop.fails(NOT_FOUND, "amont"):
        shop.action("explain", ["amont"])
    report = shop.action("diagnose", ["qty", "amont"])
    assert (report["complete"], report["feature"]) == (False, "amont")


def test_diagnose_has_a_record_for_each_feature(shop):
    report = shop.action("diagnose", ["qty__max_aggr"])
    assert report["complete"] is True
    assert sorted(record["feature"] for record in report["records"]) == ["qty", "qty__max_aggr"]


def test_resolve_names_the_group_or_the_error(shop):
    [endpoint] = shop.info("qty__max_aggr").endpoints
    assert shop.action("resolve", {"name": "qty__max_aggr"})["group"] == described(endpoint)["group"]
    assert "amount" in shop.action("resolve", {"name": "amont"})["error"]


def test_groups_and_their_filters(shop):
    groups = shop.action("groups")
    assert len(groups) > 15
    assert all(group["name"] and group["description"] and group["version"] for group in groups)
    rank = next(group for group in groups if "rank" in group["name"].lower())
    for narrow in [{"name": "RANK"}, {"search": rank["description"][:25].upper()}]:
        assert rank["name"] in names(shop.action("groups", narrow))
        assert len(shop.action("groups", narrow)) < 4
    for wide in [{"engine": "arrow"}, {"version_contains": rank["version"]}]:
        assert rank["name"] in names(shop.action("groups", wide))
    for nothing in [{"name": "zzz"}, {"search": "zzz"}, {"version_contains": "zzz"}, {"engine": "spark"}]:
        assert shop.action("groups", nothing) == []


def test_engines_and_their_filters(shop):
    assert sorted(names(shop.action("engines", {"available_only": True}))) == ["arrow", "duckdb"]
    assert names(shop.action("engines", {"name": "DUCK"})) == ["duckdb"]
    assert shop.action("engines", {"search": "zzz"}) == []


def test_extenders_take_their_filters(shop):
    for narrow in [{}, {"name": "TIMING"}, {"search": "logs the time"}, {"wraps": "calculate"}]:
        assert names(shop.action("extenders", narrow)) == ["timing"]
    for nothing in [{"name": "zzz"}, {"search": "zzz"}, {"wraps": "validate_input"}]:
        assert shop.action("extenders", nothing) == []


def test_sources(shop):
    assert set(names(shop.action("sources"))) == {"tx", "users", "visits", "spend"}


def test_an_unknown_filter_is_an_error(shop):
    with shop.fails(INVALID, "serach", "search"):
        shop.action("groups", {"serach": "rank"})


CALLS = {
    "DoGet": lambda client, options: client.do_get(flight.Ticket('["x"]'), options).read_all(),
    "GetFlightInfo": lambda client, options: client.get_flight_info(descriptor("x"), options),
    "GetSchema": lambda client, options: client.get_schema(descriptor("x"), options),
    "ListFlights": lambda client, options: list(client.list_flights(options=options)),
    "ListActions": lambda client, options: client.list_actions(options),
    "DoAction": lambda client, options: list(client.do_action("sources", options)),
}


@pytest.fixture(scope="module")
def guarded(start):
    return start({"t.csv": "x\n1\n"}, env={"FLETCHING_TOKEN": "open-sesame"}).flight


@pytest.mark.parametrize("call", CALLS)
def test_every_call_needs_the_token(guarded, call):
    for header in [None, b"Bearer ", b"Bearer open-sesam", b"Bearer open-sesame2", b"open-sesame"]:
        # pyarrow's get_schema raises OSError for what its other calls raise FlightError.
        with pytest.raises((flight.FlightUnauthenticatedError, OSError), match="unauthenticated"):
            CALLS[call](guarded, flight.FlightCallOptions(headers=[(b"authorization", header)] if header else []))
    assert CALLS[call](guarded, flight.FlightCallOptions(headers=[(b"authorization", b"Bearer open-sesame")]))


@pytest.mark.parametrize("headers", [[], [(b"authorization", b"Bearer open-sesam")]])
def test_uploads_and_live_calls_need_the_token(guarded, headers):
    options = flight.FlightCallOptions(headers=headers)
    with pytest.raises(flight.FlightUnauthenticatedError):
        guarded.do_put(descriptor(), pa.schema({"x": pa.int64()}), options)[0].close()
    with pytest.raises(flight.FlightUnauthenticatedError):
        guarded.do_exchange(descriptor("x"), options)[0].close()
