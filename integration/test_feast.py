"""`at` gives the values of Feast's get_historical_features."""

from datetime import timedelta

import pyarrow as pa
import pytest

from bench.apart import FEAST_BIN, process_for
from integration.harness import ENGINES, assert_same
from integration.samples import history


@pytest.fixture(scope="module")
def feast():
    if not FEAST_BIN.exists():
        pytest.fail("Feast is missing; run `make test`")
    with process_for("feast") as call:
        yield call


@pytest.fixture(scope="module")
def server(start):
    """Feast picks any one of tied rows, so each user has one row at a time."""
    tx = history(500, seed=8).to_pandas().drop_duplicates(["user", "ts"]).reset_index(names="row")
    labels = history(200, seed=9, time="event_timestamp").select(["user", "shop", "event_timestamp"])
    labels = pa.concat_tables([labels, labels[:20]]).append_column("label", [range(220)])
    return start({"tx.parquet": pa.Table.from_pandas(tx), "labels.parquet": labels})


@pytest.mark.parametrize("keys", [["user"], ["user", "shop"]], ids=len)
@pytest.mark.parametrize("ttl_hours", [0, 3])
def test_the_same_training_set(server, feast, keys, ttl_hours):
    files, features = (server.folder / "tx.parquet", server.folder / "labels.parquet"), ["x", "row"]
    theirs = feast("bench.peers.feast:training_set_of", *files, keys, features, timedelta(hours=ttl_hours))
    assert 0 < theirs["row"].null_count < len(theirs)
    at = {"source": "labels", "on": keys, "time_column": "event_timestamp"}
    options = {"order_by": "ts", **({"tolerance": f"{ttl_hours}h"} if ttl_hours else {})}
    for engine in ENGINES:
        got = server.get(*features, at=at, options=options, engines=[engine])
        assert_same(got, theirs.sort_by("label").cast(got.schema))
