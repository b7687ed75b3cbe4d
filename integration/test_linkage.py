"""The declared steps of entity resolution."""

import json
import subprocess
from collections import defaultdict

import pyarrow as pa
import pyarrow.flight
import pytest

import fletching
from bench import records
from bench.apart import process_for
from bench.records import pairwise
from bench.server import BINARY
from fletching import Feature, FletchingError, Link, linkage
from integration.harness import serving, write_files

CRN = pa.table(
    {
        "pk": [1, 2, 3, 4, 5, 6],
        "company": ["Acme Ltd", "ACME LTD", "Acme Ltd", "Beta", None, None],
        "town": ["Leeds", "York", "Leeds", "Hull", "Bath", "Ely"],
    }
)
DH = pa.table({"id": ["a", "b", "c"], "company": ["acme ltd", "Gamma", "Betta"], "town": ["York", "Ely", "Hull"]})
WORKER = """
from pathlib import Path
import pandas as pd
import pyarrow as pa
import fletching
from fletching import linkage

def note(name):
    with open(Path(__file__).with_name("calls"), "a") as file:
        file.write(name + "\\n")

@linkage.location
def shelf(*, secret: fletching.Resource, rows: int = 3):
    return {"id": list(range(rows)), "word": [secret + str(n // 2) for n in range(rows)], "n": list(range(rows))}

@linkage.transformer(version=1)
def initials(records: pd.DataFrame, *, column: str, length: int = 1) -> pd.DataFrame:
    note("initials")
    return records.assign(initial=records[column].str[:length].str.lower())

@linkage.transformer(version=1)
def enriched(records: pd.DataFrame, *, secret: fletching.Resource):
    return records.assign(word=secret)

@linkage.transformer
def unversioned(records: pa.Table):
    note("unversioned")
    return records

@linkage.transformer(version=1)
def renumber(records: pd.DataFrame):
    return records.assign(id=range(len(records)))

@linkage.deduper(version=1)
def same_initial(records: pd.DataFrame, *, score: float = 0.5):
    pairs = records.dropna().merge(records, on="initial")
    return {"left_id": pairs.id_x, "right_id": pairs.id_y, "score": [score] * len(pairs)}

@linkage.deduper(version=1)
def nothing_alike(records: pd.DataFrame, *, framed: bool):
    return pd.DataFrame([]) if framed else []

@linkage.linker(version=1)
def same_town(left: pd.DataFrame, right: pd.DataFrame):
    pairs = left.merge(right, left_on="crn_town", right_on="dh_town")
    return {"left_id": pairs.id_x, "right_id": pairs.id_y, "score": [1.0] * len(pairs)}

@linkage.resolver(version=1)
def all_in_one(edges: pd.DataFrame):
    ids = sorted({*edges.left_id, *edges.right_id})
    return {"id": ids, "cluster": [0] * len(ids)}
"""

crn, dh = linkage.source("crn", CRN, key="pk"), linkage.source("dh", DH)
firms = crn.clean(name="lower(crn_company)").dedupe("name").resolve()
linked = firms.link(dh, "lower(l.crn_company) = lower(r.dh_company)").resolve()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    config = {"workers": ["steps.py"], "resources": {"secret": "open", "other": "shut"}}
    return write_files(tmp_path_factory.mktemp("linkage"), {"steps.py": WORKER, "fletching.yaml": json.dumps(config)})


@pytest.fixture(scope="module")
def fl(folder):
    with fletching.local(config=folder / "fletching.yaml", store=folder / "store") as client:
        yield client


def grouped(table):
    members = defaultdict(set)
    for row in table.to_pylist():
        members[row["root"]].add((row["source"], row["key"]))
    return {frozenset(it) for it in members.values()}


def clusters(fl, step):
    """Such as "123a 4", for keys of one character."""
    return " ".join(sorted("".join(sorted(key for _, key in it)) for it in grouped(fl.run(step))))


def statuses(fl, step):
    fl.run(step)
    return {it.title.split()[0]: it.status for it in fl.runs()[0].steps}


def test_source_ids_come_from_content(fl):
    table = fl.run(crn)
    assert table.column_names == ["id", "crn_company", "crn_town"]
    assert (len(table), len(table["id"].unique())) == (6, 5)
    assert fl.run(linkage.source("crn", CRN.take([5, 3, 1, 0, 2, 4]).select([2, 0, 1]), key="pk"))["id"] == table["id"]
    # Judgements name leaves, so this value must never change.
    assert fl.run(linkage.source("one", {"id": [1], "a": ["x"], "b": [2]}))["id"].to_pylist() == [863135002253164570]


def test_layers_and_their_reports(fl):
    assert clusters(fl, firms) == "123 4 5 6"
    assert clusters(fl, linked) == "123a 4 5 6 b c"
    assert clusters(fl, linked.entities("dh")) == "a b c"
    lookup = fl.run(linked.lookup())
    assert {(it["crn_pk"], it["dh_id"]) for it in lookup.to_pylist()} == {
        *[(key, "a") for key in "123"],
        *[(key, None) for key in "456"],
        *[(None, key) for key in "bc"],
    }
    entities = fl.entities(linked)
    assert entities.lookup_key("dh", "a") == {"crn": ["1", "2", "3"], "dh": ["a"]}
    assert entities.lookup_key("crn", 4, to="dh") == {"crn": ["4"], "dh": []}
    view = entities.view(key="a", merge=True)
    assert view.column_names == ["root", "leaf", "key", "source", "company", "town"]
    assert sorted(view["town"].to_pylist()) == ["Leeds", "Leeds", "York", "York"]
    assert entities.view(view["root"][0].as_py())["dh_town"].drop_null().to_pylist() == ["York"]
    with pytest.raises(FletchingError, match='no row of dh has the key "z"'):
        entities.lookup_key("dh", "z")


def test_roots_are_link_keys_and_partitions(fl):
    ids = linked.entity_ids("crn", name="ids")
    spend = {"pk": [2, 4, 1], "amount": [1, 10, 100]}
    total = Feature("amount__sum_window", partition_by="ids.root")
    request = ids.request([total], links=Link("left", "spend", "ids", on="pk"), data={"spend": spend})
    assert fl.run(request).column(0).to_pylist() == [101, 10, 101]


def test_a_key_on_several_records_counts_once(fl):
    sales = {"who": [1, 1, 2, 3], "name": ["Acme", "ACME", "acme", "Beta"]}
    names = linkage.source("sales", sales, key="who")
    merged = names.clean(low="lower(sales_name)").dedupe("low").resolve()
    total = Feature("amount__sum_window", partition_by="ids.root")
    spend, link = {"who": [1, 2, 3], "amount": [1, 10, 100]}, Link("left", "spend", "ids", on="who")
    request = merged.entity_ids(name="ids").request([total], links=link, data={"spend": spend})
    assert fl.run(request).column(0).to_pylist() == [11, 11, 100]
    assert sorted(fl.run(merged.lookup())["sales_who"].to_pylist()) == ["1", "2", "3"]
    (score,) = fl.entities(merged).evaluate("firm", table={"who": [1, 2, 3], "firm": list("aab")}, key="who")
    assert (score.found_pairs, score.true_pairs) == (1, 1)
    with pytest.raises(FletchingError, match='the key "1" is on different rows that are not one entity'):
        fl.run(names.dedupe("sales_name").resolve().entity_ids())


def test_rows_without_a_value_stay_apart(fl):
    left = linkage.source("left", {"id": [1, 2, 3, 4], "email": [None, None, "x", "x"]})
    right = linkage.source("right", {"id": [1, 5], "email": [None, "x"]})
    assert clusters(fl, left.link(right, "l.left_email = r.right_email").resolve()) == "1 1 2 345"


def test_an_expression_of_clean_may_read_another(fl):
    step = dh.clean(word="lower(dh_company)", first="word[1]", dh_town="'-'", both="first || dh_town")
    assert sorted(fl.run(step)["both"].to_pylist()) == ["aYork", "bHull", "gEly"]


def test_group_and_explode(fl):
    rows = fl.run(
        firms.group(
            n="count(*)", towns="string_agg(DISTINCT crn_town, '+' ORDER BY crn_town)", top="upper(max(crn_town))"
        )
    ).drop_columns("id")
    assert {"n": 3, "top": "YORK", "towns": "Leeds+York"} in rows.to_pylist()
    assert len(rows) == 4
    exploded = fl.run(firms.explode()).drop_columns("id").to_pylist()
    assert sorted((it["crn_company"] or "", it["crn_town"]) for it in exploded) == [
        ("", "Bath"),
        ("", "Ely"),
        *[(name, town) for name in ("ACME LTD", "Acme Ltd") for town in ("Leeds", "York")],
        ("Beta", "Hull"),
    ]


def test_rounds_weights_and_thresholds(fl):
    name, town = "levenshtein(lower(l.crn_company), lower(r.dh_company)) <= 1", "l.crn_town = r.dh_town"
    assert clusters(fl, crn.link(dh, [name, town]).resolve()) == "123a 4c 5 6b"
    assert clusters(fl, crn.link(dh, f"{name} OR {town}").resolve()) == "123a 4c 5 6b"
    assert clusters(fl, crn.link(dh, [[town], [name]]).resolve()) == "13 2a 4c 5 6b"
    scored = crn.link_weighted(dh, {name: 7, town: 3}, threshold=0.3)
    assert sorted(fl.run(scored)["score"].to_pylist()) == pytest.approx([0.3, 0.7, 1, 1])
    assert clusters(fl, scored.resolve(0.7)) == "123a 4c 5 6 b"
    assert clusters(fl, linkage.resolve(scored, crn.dedupe("crn_company"), thresholds=[0.71, 0])) == "13 2a 4c 5 6 b"
    why = fl.entities(scored).why(1, ("dh", "a")).to_pylist()
    assert [(it["left"], it["right"], it["outcome"]) for it in why] == [
        ("Acme Ltd", "acme ltd", "true"),
        ("Leeds", "York", "false"),
        (None, None, "match"),
    ]
    assert why[-1]["score"] == pytest.approx(0.7)


def test_probabilistic_linking_and_its_artifact(fl):
    people = records.people(1200, seed=5)
    a, b = (
        linkage.source(name, part.drop_columns("truth"), key="pk", prefix="")
        for name, part in (("a", people.slice(0, 600)), ("b", people.slice(600)))
    )
    across = a.match(b, name="across")
    everyone = linkage.resolve(across, a.match(), b.match())
    table = fl.run(everyone, artifacts={"save": "three"})
    expected = pairwise(table["root"], people["truth"].take(table["key"].cast(pa.int64())))
    assert expected[2] > 0.98
    assert fl.run(everyone, artifacts={"load": "three"}).equals(table)
    assert fl.run(everyone).equals(table)
    (score,) = fl.entities(everyone).evaluate("truth", table=people, key="pk")
    assert (score.precision, score.recall, score.f1) == pytest.approx(expected)
    edges, model = fl.run(across), fl.entities(across).models()["across"]
    assert set(edges["left_id"].to_pylist()) <= set(fl.run(a)["id"].to_pylist())
    assert fl.run(a.match(b, **model)).equals(edges)


def test_saved_plan_has_the_same_fingerprints_and_reuses_results(fl):
    saved = linked.to_json()
    assert "Leeds" not in saved
    loaded = linkage.load(saved, crn=CRN, dh=DH)
    assert [it.fingerprint for it in fl.explain(loaded).steps] == [it.fingerprint for it in fl.explain(linked).steps]
    fl.run(linked)
    assert set(statuses(fl, loaded).values()) == {"cached"}
    model = firms.link(dh, "l.crn_town = r.dh_town")
    assert statuses(fl, model.resolve()).items() >= {"naive_deduper": "cached", "deterministic": "ran"}.items()
    assert statuses(fl, model.resolve(0.5))["deterministic"] == "cached"


def test_label_is_readable_and_a_layer_without_its_plan(fl):
    fl.label("firms", firms.records())
    assert sorted(fl.entities("firms").view(key=2)["crn_town"].to_pylist()) == ["Leeds", "Leeds", "York"]
    above = linkage.step(
        "deterministic", "firms", dh, comparisons="lower(l.crn_company) = lower(r.dh_company)"
    ).resolve()
    assert fl.run(above).equals(fl.run(linked))
    for report in ("entities", "lookup"):
        assert len(fl.run(linkage.step(report, "firms", sources="crn"))) == 6
        with pytest.raises(FletchingError, match=r'unknown source "crm".*"crn"'):
            fl.run(linkage.step(report, "firms", sources="crm"))


def test_judgements_score_resolvers_and_survive_pruning(fl):
    by_town = crn.dedupe("crn_town").resolve()
    both = fl.entities(firms, by_town)
    (sample,) = both.sample()
    leaf = dict(zip(sample["crn_town"].to_pylist(), sample["leaf"].to_pylist(), strict=True))
    with pytest.raises(FletchingError, match="no such judgements"):
        both.evaluate(tag="review")
    both.judge([[leaf["Leeds"], leaf["York"]]], tag="review")
    fl.prune(all=True)
    assert [(it.recall, it.found_pairs) for it in both.evaluate(tag="review")] == [(1, 1), (0, 0)]
    against = both.judge([[leaf["Leeds"]], [leaf["York"]]], tag="review")
    with pytest.raises(FletchingError, match="no pair of these records is known to match"):
        both.evaluate(tag="review")
    assert len(both.judgements("review", remove=against.id)) == 1
    with pytest.raises(FletchingError, match="stand on different records"):
        fl.entities(firms, linked).sample()


def test_custom_steps(fl, folder):
    def calls(step):
        (folder / "calls").write_text("")
        fl.run(step)
        return (folder / "calls").read_text().split()

    alike = crn.then("initials", column="crn_company").then("same_initial")
    assert clusters(fl, alike.resolve()) == "123 4 5 6"
    assert clusters(fl, alike.resolve(0.6)) == "13 2 4 5 6"
    for framed in (False, True):
        assert clusters(fl, crn.then("nothing_alike", framed=framed).resolve()) == "13 2 4 5 6"
    assert calls(crn.then("initials", column="crn_company", length=1).dedupe("initial")) == []
    assert "initials" in calls(crn.then("initials", column="crn_company", length=2))
    fresh = crn.then("unversioned").dedupe("crn_town")
    assert calls(fresh) == calls(fresh) != []
    assert statuses(fl, fresh)["naive_deduper"] == "refreshed"
    assert clusters(fl, crn.then("same_town", dh).resolve()) == "13 2a 4c 5 6b"
    assert clusters(fl, crn.then("same_town", dh).then("all_in_one")) == "13 246abc 5"
    words = linkage.source("s", linkage.step("shelf", rows=4, secret="other"))
    assert set(fl.run(words)["s_word"].to_pylist()) == {"shut0", "shut1"}
    assert clusters(fl, words.dedupe("s_word").resolve()) == "01 23"
    assert [fl.run(dh.then("enriched", secret=it))["word"][0].as_py() for it in ("secret", "other")] == ["open", "shut"]


def test_models_keep_to_the_memory_budget(tmp_path):
    def alike(rows):
        return {"id": pa.array(range(rows)), "name": pa.repeat("x", rows), "n": pa.array(range(rows))}

    with fletching.local(store=tmp_path, memory="128MiB") as fl:
        with pytest.raises(FletchingError, match="more rows or pairs than fit in 96 MiB"):
            fl.run(linkage.source("s", alike(2000)).dedupe("s_name"))
        with pytest.raises(FletchingError, match="a step may hold 96 MiB"):
            fl.run("name&n__entity_id", data={"s": alike(300_000)})
        with pytest.raises(FletchingError, match="a step may hold 96 MiB"):
            fl.run(linkage.source("s", alike(300_000)).match())
        assert len(fl.run(linkage.source("s", alike(100)).dedupe("s_name"))) == 4950


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (linkage.source("s", CRN), 'no key column "id"'),
        (linkage.source("s", CRN, key="company"), "is null in row 5"),
        (linkage.source("s", CRN.select(["pk"]), key="pk"), "nothing but its key"),
        (linkage.source("s", CRN.slice(0, 0), key="pk"), "has no rows"),
        (crn.clean(ID="1"), "id cannot be written"),
        (crn.group(id="max(id)"), "id cannot be written"),
        (crn.then("renumber"), "id cannot be written"),
        (crn.clean(x="y", y="x"), 'unknown column "x"'),
        (crn.clean(x="crn_twon"), 'unknown column "crn_twon"'),
        (crn.clean(x="(SELECT 1 FROM read_csv('data.csv'))"), "cannot hold a subquery"),
        (crn.group(x="max(getenv('HOME'))"), "getenv"),
        (crn.group(x="max(crn_town) FILTER (WHERE EXISTS (FROM 'data.csv'))"), "cannot hold a subquery"),
        (crn.group(x="first(crn_town ORDER BY current_setting('threads'))"), "is not allowed"),
        (crn.group(x="crn_town"), "how the rows of one id combine"),
        (firms.explode(3), r"id \d+ would give 4 combinations"),
        (crn.link(dh, "crn_town = r.dh_town"), "must say which side"),
        (crn.link(dh, "l.crn_town COLLATE NOCASE = r.dh_town"), "cannot use COLLATE"),
        (crn.link(dh, "l.crn_town = 'x'"), "must read both sides"),
        (crn.link(dh, "l.crn_town < r.dh_town", max_pairs=17), 'the rule "l.crn_town < r.dh_town" would make 18 pairs'),
        (crn.match(dh), "no column of the same name"),
        (crn.resolve(), "needs a model's edges"),
        (linked.entities("dhh"), 'unknown source "dhh"'),
        (crn.then("explode", version=2), "version is no setting"),
        (crn.then("initials", column={"resource": "secret"}), "column is a setting"),
        (linkage.step("shelf", secret={"password": "x"}), "secret is a resource"),
        (crn.then("initials", column="crn_town").then("same_initial", score=1.5), "from 0 to 1"),
        (linkage.step("select", "again", name="again", columns=["x"]), "it would read itself"),
    ],
)
def test_mistakes_name_their_step_and_cause(fl, step, message):
    with pytest.raises(FletchingError, match=f'^step "\\w+": .*({message})'):
        fl.run(step)


def test_steps_in_the_configuration_and_their_commands(tmp_path):
    config = """
        data: [crn.parquet]
        steps:
          crn:   {type: source, key: pk}
          tidy:  {type: clean, from: crn, columns: {name: lower(crn_company)}}
          same:  {type: naive_deduper, from: tidy, columns: name}
          firms: {type: components, from: same}
    """
    write_files(tmp_path, {"crn.parquet": CRN.to_pydict(), "fletching.yaml": config})

    def command(*args):
        return subprocess.run(
            [BINARY, *args, "--store", "store"], cwd=tmp_path, capture_output=True, text=True, check=True
        )

    ran = command("run", "--view", "firms")
    assert len(ran.stdout.split()) == 7
    assert "naive_deduper same: ran" in ran.stderr
    assert command("entities", "lookup", "firms", "2").stdout.splitlines()[1] == "crn   1, 2, 3"
    assert "ACME LTD" in command("entities", "view", "firms", "1").stdout
    assert command("entities", "why", "same", "1", "2").stdout.split()[-3:] == ["total", "match", "1.000"]
    (sample,) = json.loads(command("entities", "sample", "firms", "--format", "json").stdout)
    command("entities", "judge", ",".join(map(str, sample["leaves"])), "--tag", "mine")
    assert "mine" in command("entities", "judgements").stdout
    assert command("entities", "evaluate", "firms").stdout.splitlines()[1].startswith("1.0000")
    assert "max_combinations" in command("entities", "methods").stdout


def test_questions_keep_the_event_filter_and_hide_their_own_steps(tmp_path):
    rows = [f"{session}\t2024-03-0{session} 10:00:00\tmove" for session in (1, 2, 3)]
    (tmp_path / "log.tsv").write_text("\n".join(["session_id\ttimestamp\tevent_name", *rows]))
    maze = {"source": "log", "features": {"Moves": {"type": "count_event", "target": "move"}}}
    alike = linkage.source("s", "maze_session", key="SessionID", columns=["Moves"]).dedupe("s_Moves").resolve()
    with fletching.local(sources={"log": tmp_path / "log.tsv"}, events={"maze": maze}, store=tmp_path / "store") as fl:
        assert fl.entities(alike, event_filter={"sessions": [1, 3]}).lookup_key("s", 1) == {"s": ["1", "3"]}
        with pytest.raises(FletchingError, match=r'^unknown source "firms"[^(]*$'):
            fl.entities("firms").lookup_key("s", 1)


def test_a_configured_step_is_a_flight(tmp_path):
    config = {"data": ["crn.parquet"], "steps": {"firm": {"type": "source", "from": "crn", "key": "pk"}}}
    with serving(tmp_path, {"crn.parquet": CRN.to_pydict()}, config=config) as client:
        assert [b"firm"] in [it.descriptor.path for it in client.flight.list_flights()]
        info = client.flight.get_flight_info(pa.flight.FlightDescriptor.for_path("firm"))
        assert client.flight.do_get(info.endpoints[0].ticket).read_all().column_names[1] == "firm_company"


def test_deterministic_steps_give_matchlab_s_clusters(fl):
    people = records.people(900, seed=3, duplicates=0.5, household=2).drop_columns("truth")
    tables = {"a": people.slice(0, 500), "b": people.slice(500)}
    settings = {
        "clean": {"name": "lower(a_given_name || ' ' || a_surname)"},
        "unique": ["name", "a_date_of_birth"],
        "group": {"surname": "max(a_surname)", "born": "min(a_date_of_birth)", "street": "max(a_street)"},
        "rounds": [
            ["l.surname = r.b_surname AND l.born = r.b_date_of_birth"],
            [
                "l.street = r.b_street",
                "l.born = r.b_date_of_birth AND jaro_winkler_similarity(l.surname, r.b_surname) > 0.9",
            ],
        ],
        "weights": {"l.a_surname = r.b_surname": 2, "l.a_given_name = r.b_given_name": 1, "l.a_street = r.b_street": 1},
        "exploded": ["a_given_name", "a_surname", "a_street"],
    }
    a, b = (linkage.source(name, table, key="pk") for name, table in tables.items())
    deduped = a.clean(settings["clean"]).dedupe(*settings["unique"]).resolve()
    rounds = deduped.group(settings["group"]).link(b, settings["rounds"])
    weighted = deduped.select(*settings["exploded"]).explode().link_weighted(b, settings["weights"], threshold=0.5)
    ours = [
        deduped,
        rounds.resolve(),
        weighted.resolve(),
        weighted.resolve(0.75),
        linkage.resolve(rounds, weighted, thresholds=[0, 1]),
    ]
    with process_for("matchlab") as call:
        theirs = call("bench.peers.matchlab:resolve", tables, settings)
    assert [grouped(fl.run(step)) for step in ours] == [grouped(table) for table in theirs]
    assert len({len(grouped(table)) for table in theirs}) == len(theirs)
