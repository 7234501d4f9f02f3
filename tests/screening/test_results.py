"""What a result says, and what a wrong argument is told."""

import polars as pl
import pytest

import cpc
from cpc.scenario.loading import load_scenario
from cpc.screening import trial
from cpc.screening.worlds import WorldSpec
from tests.screening.small import SMALL, screen

NOTHING = "SELECT merchant, 1 AS score FROM transactions WHERE false"
ALERTING = "SELECT DISTINCT merchant, 1 AS score, merchant % 2 = 0 AS alert FROM transactions"


def test_a_crash_is_no_tie_and_no_alerts_are_no_rate():
    result = screen({"<b>typo</b>": "SELECT nope FROM transactions", "empty": NOTHING, "alerting": ALERTING})
    rows = {row["method"]: row for row in result.results.iter_rows(named=True)}
    standing, crash = result.conclusions[0].split(" <b>typo</b> crashed in every world: ")
    assert "typo" not in standing and "nope" in crash
    assert [rows["<b>typo</b>"][name] for name in ("crashed", "top1", "clearly_behind")] == [True, None, None]
    assert [rows["empty"][name] for name in ("alerted", "false_alerts", "innocent_alert")] == [None] * 3
    assert rows["alerting"]["false_alerts"] == 1
    assert not any(kind.is_nested() for kind in result.results.dtypes)
    shown = result._repr_html_()
    assert "<svg" in shown and "<table" in shown and "<b>" not in shown and "<html" not in shown


def test_ids_must_be_the_datas_and_a_method_must_score_some():
    sql = "SELECT {} AS merchant, {} AS score FROM cooccurrence".format
    methods = {"plain": sql("merchant", "victims"), "floats": sql("CAST(merchant AS DOUBLE)", "victims")}
    methods |= {"shifted": sql("merchant + 10000000", "victims"), "nan": sql("merchant", "CAST('nan' AS DOUBLE)")}
    result = screen(methods, worlds=1)
    ranks = dict(result.results.select("method", "reciprocal_rank").rows())
    assert ranks["floats"] == ranks["plain"] > 0.01
    assert "apart from floats (tied). nan scored no merchant" in result.conclusions[0]
    assert "shifted crashed in every world: it returned merchant 100" in result.conclusions[0]


def test_nobody_leads_when_all_miss():
    lowest_first = "SELECT merchant, -victims AS score FROM cooccurrence"
    result = screen({"a": lowest_first, "b": lowest_first}, worlds=1)
    assert result.conclusions == ["dunning: no method ranks a breached merchant first."]


def test_nobody_leads_when_all_crash():
    assert screen(lambda rows: 1 / 0, worlds=1).conclusions[0].startswith("dunning: no method gave a result.")


def test_a_breach_that_cannot_reach_its_victims_says_so():
    within_reach, beyond = screen("count", sweep={"victims": [20, 5000]}).conclusions
    assert "can't reach" not in within_reach and "can't reach the 5000 victims" in beyond


def test_a_sweep_simulates_each_breach_free_world_once(monkeypatch):
    made, load = [], trial.HeldWorld._load
    monkeypatch.setattr(trial.HeldWorld, "_load", lambda held: made.append(held._world.breached) or load(held))
    result = screen(ALERTING, sweep={"victims": [5, 10, 20]}, overrides=SMALL | {"consumers.count": 50})
    assert (made.count(True), made.count(False)) == (6, 2)
    assert result.results.filter(method="sql").select("sweep_victims", "false_alerts").rows() == [
        (victims, 1) for victims in (5, 10, 20)
    ]


@pytest.mark.parametrize("name", ["dunning", "pump-skimmer", "changed-id", "chain-breach"])
def test_worlds_with_one_key_are_the_same(name):
    scenario = load_scenario(name, {"consumers.count": 100})
    specs = [WorldSpec(scenario.with_victims(victims), 1, breached=False) for victims in (2, 30)]
    tables = []
    for spec in specs:
        world = spec.load()
        tables.append(world.engine.query("FROM loaded ORDER BY ALL"))
        world.close()
    assert specs[0].key != specs[1].key or tables[0].equals(tables[1])


@pytest.mark.parametrize(
    ("arguments", "form"),
    [
        ({"sweep": "k=1,10"}, "sweep={'victims': [5, 10, 20]}"),
        ({"sweep": {"victims": 10}}, "a list for each setting"),
        ({"sweep": {"victims": []}}, "a list for each setting"),
        ({"overrides": ["consumers.count=5"]}, "overrides={'consumers.count': 5000}"),
        ({"worlds": "10"}, "worlds=40"),
        ({"worlds": 2.5}, "a whole number"),
        ({"victims": [5, 10]}, "sweep={'victims'"),
        ({"race": "no"}, "True or False"),
        ({"method": "llr"}, "Did you mean 'methods'"),
        ({"threads": "a"}, "threads=4"),
        ({"victims": 5, "sweep": {"victims": [9]}}, "not both"),
        ({"card": "PAN"}, "neither was given"),
        ({"scenarios": "export.csv"}, "--background or --data"),
        ({"methods": "llr,count"}, "give a list"),
        ({"out": 3}, "a folder"),
        ({"methods": [3]}, "a function"),
        ({"methods": {}}, "at least one method"),
        ({"methods": "SELECT $k"}, "-- grid: k = [1, 2]"),
        ({"scenarios": pl.DataFrame({"card": [1]})}, "a built-in name"),
        ({"scenarios": None}, "Name a scenario"),
        ({"confirmed": ["21"]}, "Give both --data"),
    ],
)
def test_a_wrong_argument_is_shown_the_right_form(arguments, form):
    with pytest.raises(cpc.CpcError) as error:
        cpc.screen(**{"scenarios": "dunning"} | arguments)
    assert form in str(error.value)
