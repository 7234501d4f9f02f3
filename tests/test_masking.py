import logging
import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cpc
from cpc.ingest.long_numbers import long_numbers
from cpc.masking import knowing, mask_card, masked
from cpc.report.leak_files import LEAK_FILES
from tests.worlds import card_number, run_cpc

OWN = [card_number(number) for number in range(50)] + ["9" * 12, "7123456789012345678"]
MERCHANTS = [f"{number * 7_654_321_987 + 37 * 10**13}" for number in range(60)]
MERCHANTS += [f"M-{number + 4 * 10**15}" for number in range(60)] + ["-7276120921399160021", "4455-6677-8899-001"]
FOREIGN = card_number(1, "540000")
KNOWN = long_numbers(
    {"card": pl.Series(OWN), "merchant": pl.Series([*MERCHANTS, f"PAY {OWN[0]}", f"PAY TO {FOREIGN}"])},
    {"merchant": "mid"},
)
NEIGHBOURS = st.text("0123456789 -a/", max_size=12)


def digits_of(text):
    return re.sub(r"\D", "", text)


@settings(derandomize=True, max_examples=300)
@given(st.sampled_from(OWN), st.lists(st.text(" .-_/,x\u00a0\t", max_size=8), min_size=19), NEIGHBOURS, NEIGHBOURS)
def test_an_own_card_is_masked_whatever_stands_in_or_around_it(card, gaps, before, after):
    text = before + "".join(digit + gap for digit, gap in zip(card, gaps, strict=False)) + after
    with knowing(KNOWN):
        assert card not in digits_of(masked(text).replace("*", "0"))


@settings(derandomize=True, max_examples=300)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["", " ", "-", ".", "/", " - ", "    ", "_", "\u00a0"]),
    NEIGHBOURS,
    NEIGHBOURS,
)
def test_anything_like_a_card_is_masked(number, gap, before, after):
    card = card_number(number, "540000")
    text = before + gap.join(re.findall("....", card)) + after
    with knowing(KNOWN):
        assert card not in digits_of(masked(text))
    assert card not in digits_of(str(cpc.CpcError(text)) + mask_card(card))


@pytest.mark.parametrize("form", [r"\1\2\3\4", r"\1\2 \3\4", r"\1, \2, \3, \4", r"\1x\2x\3x\4"])
def test_a_valid_number_is_masked_in_any_groups_and_among_ids_of_its_length(form):
    with knowing(KNOWN):
        assert masked(f"PAY TO {re.sub('(....)' * 4, form, FOREIGN)}.") == f"PAY TO ********{FOREIGN[-4:]}."


@pytest.mark.parametrize("text", ["2026-03-13 10:25:00.123456", "2026-03-13 - 2026-03-16", "4012, 5123, 4444, 3001"])
def test_honest_ids_and_dates_are_left_alone(text):
    with knowing(KNOWN):
        for merchant in MERCHANTS:
            assert masked(f"merchant {merchant} (7-Eleven), {text}") == f"merchant {merchant} (7-Eleven), {text}"


@pytest.fixture
def leaky(export):
    """Card numbers in the breached merchant's id, and in every name."""
    first, second = export["card"].unique().sort()[:2]
    return export.with_columns(
        merchant=pl.col("merchant").replace("0003", f"PAYMENT 7{first}"), merchant_name=pl.lit(".".join(second))
    )


def test_only_the_evidence_and_the_cards_at_risk_hold_whole_numbers(leaky, tmp_path, caplog):
    known = leaky[:1].select(merchant="card")
    with caplog.at_level(logging.INFO, "cpc"):
        result = cpc.detect(leaky, out=tmp_path, known=known, where=f"card <> '{leaky['card'][0]}'")
    texts = [path.read_text() for path in tmp_path.iterdir() if path.name not in LEAK_FILES]
    texts += [repr(result), result.suspects.write_json(), result.cards_at_risk.drop("card").write_csv(), caplog.text]
    texts.append(result.evidence.drop("card").write_csv())
    texts.append(cpc.queue(leaky).to_json())
    shown = "".join(texts).replace(".", "")
    assert not [card for card in leaky["card"].unique() if card in shown]
    assert set(pl.read_csv(tmp_path / "cards-at-risk.csv", infer_schema=False)["card"]) <= set(leaky["card"])
    assert len(result.cards_at_risk)


def test_a_masked_id_is_recognised_when_it_is_read_back(leaky, tmp_path):
    assert len(cpc.detect(leaky, out=tmp_path).alerts) == 1
    assert "not in this data" not in " ".join(cpc.detect(leaky, known=tmp_path / "suspects.csv").notes)


def test_the_screen_shows_honest_ids_and_no_card(export, saved):
    card = export["card"][0]
    path = saved(export.with_columns(merchant="44556677889" + pl.col("merchant"), merchant_name=pl.lit(card)))
    done = run_cpc("detect", path, "--method", "llr")
    assert ("445566778890003" in done.stdout, card in done.stdout) == (True, False)
    assert card not in run_cpc("detect", path, "--top", f"{card}x").stderr
