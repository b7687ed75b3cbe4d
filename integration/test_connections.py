"""DuckDB databases as sources, matched for each request."""

from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from integration.harness import INVALID, NOT_FOUND, assert_same, database


def orders(*totals):
    return f"CREATE TABLE orders AS SELECT unnest({list(totals)})::BIGINT AS total;"


@pytest.fixture(scope="module")
def server(start):
    stock = """
        CREATE TABLE stock (item VARCHAR, price DECIMAL(9, 2), seen TIMESTAMPTZ, held INTEGER);
        INSERT INTO stock VALUES ('b', 1.25, '2024-01-02 03:04:05+00', 2), ('a', NULL, NULL, 5);
        CREATE VIEW plenty AS SELECT item AS plentiful FROM stock WHERE held > 2;
    """
    files = {
        "east.duckdb": database(orders(1, 2) + stock),
        "west.duckdb": database(orders(10, 20, 30)),
        "daily.duckdb": database("CREATE TABLE readings AS SELECT 1 AS level"),
    }
    return start(files, config={"connections": {name.split(".")[0]: {"path": name} for name in files}})


def test_the_only_connection_with_the_table_is_used(server, engine):
    assert_same(
        server.get("item", "price", "seen", "held__cumsum", options={"order_by": "item"}, engines=[engine]),
        {
            "item": ["b", "a"],
            "price": pa.array([Decimal("1.25"), None], pa.decimal128(9, 2)),
            "seen": [datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC), None],
            "held__cumsum": [7, 5],
        },
    )


def test_a_database_view_is_a_source(server):
    assert server.values("plenty.plentiful") == ["a"]


@pytest.mark.parametrize("fields", [{}, {"source": "orders"}])
def test_two_fitting_connections_are_listed(server, fields):
    with server.fails(INVALID, "east", "west", "data_access_handle"):
        server.get("total", **fields)


def test_a_handle_lasts_for_one_request(server):
    assert server.values("total", data_access_handle="west") == [10, 20, 30]
    assert server.values("total", data_access_handle="east") == [1, 2]
    with server.fails(INVALID, "data_access_handle"):
        server.get("total")


def test_a_feature_s_own_handle_wins(server):
    assert server.values({"name": "total__sum_agg", "data_access_handle": "east"}, data_access_handle="west") == [3]


def test_an_unknown_handle_lists_the_valid_ones(server):
    with server.fails(NOT_FOUND, "north", "east", "west"):
        server.get("total", data_access_handle="north")


def test_no_database_stays_open_between_requests(server):
    assert server.values("level") == [1]
    database("INSERT INTO readings VALUES (2)")(server.folder / "daily.duckdb")
    assert server.values("level") == [1, 2]
    database("CREATE TABLE readings AS SELECT 3 AS level")(server.folder / "next.duckdb")
    (server.folder / "next.duckdb").replace(server.folder / "daily.duckdb")
    assert server.values("level") == [3]


def test_a_database_view_cannot_read_other_files(start, tmp_path):
    outside = tmp_path / "outside.csv"
    outside.write_text("secret\nhidden\n")
    files = {"main.duckdb": database(f"CREATE VIEW leak AS FROM read_csv('{outside}', header = true)")}
    server = start(files, config={"connections": {"main": {"path": "main.duckdb"}}})
    with pytest.raises((pa.ArrowException, pa.flight.FlightError), match="leak") as caught:
        server.get("leak.secret")
    assert "hidden" not in str(caught.value)
