"""`at`: features as they were known at each label's time, on tables small enough to work out by eye."""

import itertools
import json

import pyarrow as pa
import pytest

from integration.harness import INVALID, NOT_FOUND, assert_same, declared
from integration.samples import hours

MICROSECOND = 1 / 3_600_000_000
SUM, COUNT, MAX = (f"tx.amount__{aggregate}_1_day_window" for aggregate in ("sum", "count", "max"))

# Amounts are powers of two, so a sum tells which rows went into it.
TX = {
    "user": [1, 2, 1, 1, 3, 3, None, 4, 4, 4, 2],
    "ts": hours(10, 10, 30, 20, 10, 20, 10, 10, 10, 10, None),
    "amount": [1.0, 8.0, 4.0, 2.0, 16.0, None, 32.0, 64.0, 256.0, 128.0, 512.0],
    "shop": ["a", "a", "b", "a", "b", "b", "a", "a", "b", "a", "a"],
}
TIMED = {name: pa.array(column)[:-1] for name, column in TX.items()}
# Payment 1 is corrected at 40, payment 2 arrives late, and payment 3 is booked ahead of its time.
PAYMENTS = {
    "user": [1, 1, 1, 1],
    "payment": [1, 2, 1, 3],
    "ts": hours(10, 20, 10, 50),
    "loaded": hours(40, 30, 11, 5),
    "paid": [2.0, 4.0, 1.0, 8.0],
}
ZONES = {
    "berlin_ms": ("ms", "Europe/Berlin"),
    "tokyo_ns": ("ns", "Asia/Tokyo"),
    "fixed_s": ("s", "-03:30"),
    "plain": ("us", None),
}
WIDTHS = ["int8", "uint8", "int32", "uint64"]


def labels(*rows, **time):
    users, times = zip(*rows, strict=True) if rows else ((), ())
    return {"user": pa.array(users, pa.int64()), "t": hours(*times, **time)}


LABELS = {
    "one": labels((1, 25)),
    "repeated": {**labels((2, 15), (1, 25), (2, 15), (1, 25), (1, 15)), "fraud": [True, False, True, True, None]},
    "unmatched": labels((9, 25), (None, 25), (1, None), (1, 5), (1, 500), (1, 25)),
    "hollow": labels((3, 15), (3, 25)),
    "tied": labels((4, 10), (4, 11)),
    "edges": labels(*[(2, hour + step * MICROSECOND) for hour in (10, 34) for step in (-1, 0, 1)]),
    "moments": labels(*[(1, hour) for hour in (10, 11, 25, 30, 39, 40, 50)]),
    "empty": labels(),
    "orders": {**labels((1, 25), (4, 25), (2, 25)), "shop": ["a", "b", "b"], "amount": [6.0, 896.0, 2.0]},
    "named": {"user": ["1"], "t": hours(25)},
    "wide": labels((1, 25), (257, 25), (2**32 + 1, 25), (-255, 25)),
    "fine": {"user": [1, 1, 1], "t": pa.array([hours(20)[0].value * 1000 + n for n in (-1, 0, 1)], "timestamp[ns]")},
    **{f"at_{name}": labels((1, 19), (1, 20), (1, 34), unit=unit, zone=zone) for name, (unit, zone) in ZONES.items()},
    **{f"at_{width}": {"user": pa.array([2, 1], width), "t": hours(25, 25)} for width in WIDTHS},
}
SOURCES = {
    "tx": TIMED,
    "expiring": TIMED,
    "undeclared": TIMED,
    "untimed": TX,
    "payments": PAYMENTS,
    "corrected": PAYMENTS,
    "users": {"user": [2, 1], "tier": ["free", "gold"]},
    "twins": {"user": [1, 1], "twin": ["a", "b"]},
    "shops": {"shop": ["a", "b", "a"], "since": hours(0, 0, 26), "rating": [1, 2, 3]},
    "local": {**TIMED, "ts": TIMED["ts"].cast(pa.timestamp("us"))},
    **{f"in_{name}": {**TIMED, "ts": TIMED["ts"].cast(pa.timestamp(*kind))} for name, kind in ZONES.items()},
    **{f"by_{width}": {**TIMED, "user": TIMED["user"].cast(width)} for width in WIDTHS},
}
KEYED = {"keys": ["user"], "time": "ts"}
FIELDS = {
    **dict.fromkeys(SOURCES, KEYED),
    "expiring": {**KEYED, "ttl": "24h"},
    "undeclared": {},
    "payments": {**KEYED, "created": "loaded"},
    "corrected": {**KEYED, "created": "loaded", "row_id": "payment"},
    "users": {"keys": ["user"]},
    "twins": {"keys": ["user"]},
    "shops": {"keys": ["shop"], "time": "since"},
    "local": {**KEYED, "timezone": "America/New_York"},
}
FILES = {f"{name}.arrow": table for name, table in (LABELS | SOURCES).items()}


@pytest.fixture(scope="module", params=["UTC", "Asia/Tokyo"])
def server(request, start):
    """Every test runs twice, because the server's own time zone must never matter."""
    return start(FILES, config=declared(FILES, **FIELDS), env={"TZ": request.param})


def at(source, **fields):
    return {"source": source, "on": ["user"], "time_column": "t", **fields}


@pytest.fixture
def known(server, engine):
    """Gives each feature's values at a table of labels, having checked that the labels came back untouched."""

    def ask(source, *features, options=None, **fields):
        got = server.get(*features, at=at(source, **fields), options=options or {}, engines=[engine])
        width = len(LABELS[source])
        assert_same(got.select(range(width)), LABELS[source])
        return [column.to_pylist() for column in got.columns[width:]]

    return ask


def test_repeated_labels_are_neither_dropped_nor_multiplied(known):
    assert known("repeated", "tx.amount", SUM, "users.tier") == [
        [8, 2, 8, 2, 1],
        [8, 3, 8, 3, 1],
        ["free", "gold", "free", "gold", "gold"],
    ]


def test_the_order_of_the_features_changes_no_value(known):
    expected = {"tx.amount": [2, 128, 8], COUNT: [2, 3, 1], "users.tier": ["gold", None, "free"]}
    for order in itertools.permutations(expected):
        asked = [{"name": name, "as": f"f{place}"} for place, name in enumerate(order)]
        assert known("orders", *asked) == [expected[name] for name in order]


def test_rows_that_match_nothing_are_kept(known):
    """An unknown key, a null key, a null time, too early, only expired values, and one that matches."""
    assert known("unmatched", "expiring.amount", SUM, COUNT, "tx.amount__cumcount", "users.tier") == [
        [None, None, None, None, None, 2],
        [None, None, None, None, None, 3],
        [0, 0, 0, 0, 0, 2],
        [0, 0, 0, 0, 3, 2],
        [None, None, "gold", "gold", "gold", "gold"],
    ]


def test_no_labels_give_no_rows(known):
    assert known("empty", "tx.amount", SUM, "users.tier") == [[], [], []]


def test_a_row_without_a_time_is_never_the_latest(known):
    assert known("repeated", "untimed.amount") == [[8, 2, 8, 2, 1]]


def test_a_newest_value_that_is_null_stays_null(known):
    assert known("hollow", "tx.amount", "tx.amount__ffill", SUM, COUNT) == [[16, None], [16, 16], [16, 16], [1, 1]]


def test_the_last_of_tied_rows_wins_and_all_of_them_count(known):
    assert known("tied", "tx.amount", SUM, "tx.amount__sum_rolling_2") == [[128, 128], [448, 448], [384, 384]]
    assert known("tied", "tx.amount", SUM, COUNT, allow_exact_matches=False) == [[None, 128], [None, 448], [0, 3]]


def test_the_edges_of_a_window(known):
    """The labels lie a microsecond around the event, and around a day later."""
    assert known("edges", COUNT) == [[0, 1, 1, 1, 0, 0]]
    assert known("edges", COUNT, options={"closed": "both"}) == [[0, 1, 1, 1, 1, 0]]
    assert known("edges", COUNT, allow_exact_matches=False) == [[0, 0, 1, 1, 0, 0]]


def test_the_edges_of_a_ttl_and_a_tolerance(known):
    tolerant = {"name": "tx.amount", "options": {"tolerance": "1d"}}
    assert known("edges", "expiring.amount", tolerant) == [[None, 8, 8, 8, 8, None]] * 2


def test_a_ttl_does_not_shorten_a_window(known):
    assert known("edges", "expiring.amount__sum_7_day_window", "expiring.amount__cumsum") == [[None, *[8] * 5]] * 2


def test_a_row_is_unknown_until_it_was_created(known):
    assert known("moments", "payments.paid", "payments.paid__cumsum", "payments.paid__count_1_day_window") == [
        [None, 1, 1, 4, 4, 4, 8],
        [None, 1, 1, 5, 5, 7, 15],
        [0, 1, 1, 2, 1, 1, 1],
    ]


def test_a_correction_replaces_its_row_once_it_was_created(known):
    assert known("moments", "corrected.paid__cumsum", "corrected.paid__count_7_day_window") == [
        [None, 1, 1, 5, 5, 6, 14],
        [0, 1, 1, 2, 2, 2, 3],
    ]


def test_of_equal_times_the_latest_created_wins(known):
    first = {"name": "payments.paid", "options": {"where": "payment = 1"}}
    assert known("moments", first) == [[None, 1, 1, 1, 1, 2, 2]]


@pytest.mark.parametrize(("label", "source"), [*itertools.permutations(list(ZONES)[:3], 2), ("plain", "plain")])
def test_zones_and_units_may_differ(known, label, source):
    assert known(f"at_{label}", f"in_{source}.amount", f"in_{source}.amount__sum_1_day_window") == [
        [1, 2, 4],
        [1, 3, 6],
    ]


def test_a_label_s_nanoseconds_are_not_rounded_away(known):
    assert known("fine", "in_plain.amount") == [[1, 2, 2]]
    assert known("fine", "in_plain.amount", allow_exact_matches=False) == [[1, 1, 2]]


@pytest.mark.parametrize(("label", "source"), [("one", "in_plain"), ("at_plain", "tx")])
def test_zoned_against_plain_times_says_how_to_declare_a_zone(server, label, source):
    with server.fails(INVALID, "timezone", "plain"):
        server.steps(f"{source}.amount", at=at(label))


def test_a_declared_zone_places_plain_times(known):
    """New York is five hours behind, so user 1's rows lie at 15, 25 and 35."""
    assert known("moments", "local.amount") == [[None, None, 2, 2, 4, 4, 4]]


@pytest.mark.parametrize("width", WIDTHS)
def test_keys_may_have_different_widths(known, width):
    assert known(f"at_{width}", "tx.amount", "by_int32.amount__cumsum", "users.tier") == [
        [8, 2],
        [8, 3],
        ["free", "gold"],
    ]
    assert known("wide", f"by_{width}.amount") == [[2, None, None, None]]


def test_each_feature_is_matched_on_its_own_keys(known):
    both = {"name": SUM, "as": "here", "options": {"partition_by": ["user", "shop"]}}
    large = {"name": COUNT, "as": "large", "options": {"partition_by": ["shop"], "where": "amount > 10"}}
    assert known("orders", both, large, "shops.rating") == [[3, 256, None], [3, 2, 2], [1, 2, 2]]


def test_a_source_that_declares_nothing_uses_on_and_order_by(known):
    assert known("one", "undeclared.amount", "undeclared.amount__cumsum", options={"order_by": "ts"}) == [[2], [3]]


def test_aggregates_and_ordered_operations_see_only_the_past(known):
    expected = {"avg_window": 1.5, "sum_rolling_5": 3, "lag_1_offset": 1, "ema_3": 1.5}
    assert known("one", *(f"tx.amount__{name}" for name in expected)) == [[value] for value in expected.values()]


def test_the_labels_own_columns_are_inputs(known):
    ratio = {"name": "ratio", "expr": f"request.amount / {SUM}"}
    assert known("orders", ratio, "request.t__hour") == [[2, 2, 0.25], [1, 1, 1]]


LEAKS = [
    "tx.amount__lead_1_offset",
    "tx.amount__last_value_offset__sum_1_day_window",
    "tx.amount__rank_ranked",
    "tx.amount__top_1_ranked",
    "tx.amount__lead_1_offset__cumsum",
    "tx.amount__avg_window__sum_1_day_window",
    "tx.amount__max_aggr__lag_1_offset",
    "tx.amount__bin_2__sum_1_day_window",
    {"name": "ahead", "expr": "tx.amount__lead_1_offset - tx.amount"},
    {"name": SUM, "options": {"where": "amount > amount__avg_window"}},
]


@pytest.mark.parametrize("feature", LEAKS, ids=str)
def test_a_feature_that_reads_later_rows_is_refused_at_planning(server, feature):
    with server.fails(INVALID, "amount__"):
        server.steps(feature, at=at("one"))


@pytest.mark.parametrize(
    ("feature", "table", "status", "words"),
    [
        ("shops.rating", at("one"), INVALID, ["shop"]),
        ("tx.amount", at("named"), INVALID, ["user"]),
        ("tx.amount", at("onee"), NOT_FOUND, ["onee"]),
        ("tx.amount", at("one", time_column="user"), INVALID, ["user"]),
        ("tx.amount", at("one", time_colum="t"), INVALID, ["time_colum", "time_column"]),
    ],
)
def test_a_wrong_at_names_the_cause(server, feature, table, status, words):
    with server.fails(status, *words):
        server.steps(feature, at=table)


def test_a_repeated_key_in_a_plain_lookup_is_an_error(server, engine):
    with pytest.raises(pa.ArrowInvalid, match="twins"):
        server.get("twins.twin", at=at("one"), engines=[engine])


def test_endpoints_line_up_with_the_labels(server):
    features = ["tx.amount", SUM, MAX, "users.tier"]
    whole = server.get(*features, at=at("repeated"))
    endpoints = server.info(*features, at=at("repeated")).endpoints
    groups = [json.loads(endpoint.app_metadata) for endpoint in endpoints]
    assert len({group["rows"] for group in groups}) == 1
    assert {name for group in groups for name in group["features"]} >= set(features)
    tables = [server.flight.do_get(endpoint.ticket).read_all() for endpoint in endpoints]
    assert {name for table in tables for name in table.column_names} == set(whole.column_names)
    for table in tables:
        assert_same(table, whole.select(table.column_names))
