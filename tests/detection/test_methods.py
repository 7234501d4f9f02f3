import json
import math
from datetime import date

import polars as pl
import pytest
from scipy.stats import chi2_contingency

import cpc
from tests.worlds import ROOT


def scores(rows, method, **options):
    return dict(cpc.detect(rows, method=method, top=10**6, **options).suspects.select("merchant", "score").rows())


def by_hand(shoppers, victims, cards):
    both = len(shoppers & victims)
    table = [[both, len(shoppers) - both], [len(victims) - both, len(cards - shoppers - victims)]]
    inside, overall = both / len(victims), len(shoppers) / len(cards)
    sign = math.copysign(1, inside - overall)
    g_squared = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    return {
        "count": both,
        "llr": sign * math.sqrt(g_squared),
        "chi-square": sign * chi2_contingency(table, correction=False).statistic,
        "mutual-information": sign * g_squared / (2 * len(cards) * math.log(2)),
        "jlh": max(inside - overall, 0) * inside / overall,
        "smoothed-ratio": (both + 0.2) / (len(shoppers) + 15.2) * (both >= 5),
    }


def history(rows):
    first = pl.col("timestamp").filter("fraud").min().over("card")
    return rows.filter((pl.col("timestamp") < first).fill_null(True))


@pytest.mark.parametrize("method", ["count", "llr", "chi-square", "mutual-information", "jlh"])
@pytest.mark.parametrize("told", [False, True])
def test_scores_match_a_table_made_by_hand(rows, method, told):
    day, start, end = pl.col("timestamp").dt.date(), date(2026, 3, 25), date(2026, 4, 10)
    before = rows.filter(day < start) if told else history(rows)
    victims = set(rows.filter("fraud", day.is_between(start, end) if told else True)["card"])
    expected = {
        str(m): by_hand(set(part["card"]), victims, set(rows["card"]))[method]
        for (m,), part in before.group_by("merchant")
    }
    window = {"exploit_start": start, "exploit_end": end} if told else {}
    assert scores(rows, method, **window) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("method", "formula"), [("llr-weekly", "llr"), ("smoothed-ratio", "smoothed-ratio")])
def test_weekly_scores_take_the_worst_week(rows, method, formula):
    victims, worst = set(rows.filter("fraud")["card"]), {}
    for _, week in history(rows).group_by(pl.col("timestamp").dt.truncate("1w")):
        cards = set(week["card"])
        for (merchant,), part in week.group_by("merchant"):
            score = by_hand(set(part["card"]), victims & cards, cards)[formula] if victims & cards else 0
            worst[str(merchant)] = max(worst.get(str(merchant), -math.inf), score)
    assert scores(rows, method) == pytest.approx(worst, abs=1e-6)


def test_llr_matches_log_synth(shared):
    theirs = pl.read_csv(shared / "log-synth/scores.tsv", separator="\t", schema_overrides={"merchant": pl.String})
    ours = scores(
        shared / "log-synth/history-5000.json.gz", "llr", exploit_start="2014-01-20", exploit_end="2014-02-19"
    )
    assert len(ours) == 2887
    assert ours == pytest.approx(dict(theirs.select("merchant", "score").rows()), abs=0.05001)


@pytest.mark.parametrize(
    "path", ["examples/recent_visitors.sql", "examples/worst_fortnight.py", "benchmarks/breachradar.py"]
)
def test_plug_ins_find_the_source(rows, path):
    assert cpc.detect(rows, method=ROOT / path).suspects["merchant"][0] == "3"


def test_an_installed_entry_point_is_a_method(rows, tmp_path, monkeypatch):
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info/entry_points.txt").write_text("[cpc.methods]\nsize = mine_size:score\n")
    (tmp_path / "mine_size.py").write_text("def score(rows):\n    return rows.group_by('merchant').len('score')\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert scores(rows, "size")["0"] == len(rows.filter(merchant=0))


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT 1 AS merchant, count(*) AS score FROM read_text('{secret}')", "disabled"),
        ("DROP TABLE transactions; SELECT 1 AS merchant, 1 AS score", "one SELECT"),
        ("SELECT merchant FROM transactions", "no 'score'"),
        ("SELECT merchant, 1 AS score FROM transactions", "twice"),
        ("SELECT merchant, 1 AS score FROM loaded", "loaded"),
    ],
)
def test_sql_is_confined_and_checked(rows, tmp_path, sql, message):
    (tmp_path / "mine.sql").write_text(sql.format(secret=tmp_path / "mine.sql"))
    with pytest.raises(cpc.CpcError, match=message):
        cpc.detect(rows, method=tmp_path / "mine.sql")


@pytest.mark.parametrize("method", ["scan", "llr"])
@pytest.mark.parametrize("kept", [0, 100])
def test_no_fraud_is_a_sentence(rows, method, kept):
    result = json.loads(cpc.detect(rows.filter(~pl.col("fraud"))[:kept], method=method).to_json())
    assert (result["suspects"], "no fraud" in result["conclusion"]) == ([], True)
