"""The published scores. Each is a formula on one 2x2 table: cards, victims, all_cards, all_victims."""

from dataclasses import dataclass

_CELLS = (  # observed, row total, column total
    ("victims", "cards", "all_victims"),
    ("cards - victims", "cards", "all_cards - all_victims"),
    ("all_victims - victims", "all_cards - cards", "all_victims"),
    ("all_cards - cards - all_victims + victims", "all_cards - cards", "all_cards - all_victims"),
)
_G_SQUARED = "greatest(0, 2 * ({}))".format(
    " + ".join(
        f"CASE WHEN {seen} > 0 THEN ({seen}) * ln(({seen}) * all_cards / (({row}) * ({column}))) ELSE 0 END"
        for seen, row, column in _CELLS
    )
)
_EXCESS = "(victims * all_cards - cards * all_victims)"
_MARGINS = "cards * (all_cards - cards) * all_victims * (all_cards - all_victims)"
_ROOT_LLR = f"sign({_EXCESS}) * sqrt({_G_SQUARED})"


@dataclass(frozen=True)
class Score:
    formula: str
    weekly: bool = False  # each merchant's worst week, not its whole history

    @property
    def sql(self) -> str:
        scored = f"""
            SELECT merchant, CAST({self.formula} AS DOUBLE) AS score, cards AS exposed_cards, victims AS fraud_cards,
                   cards * all_victims / all_cards AS expected_fraud_cards"""
        if not self.weekly:
            return f"{scored} FROM cooccurrence"
        return f"""
            SELECT * FROM ({scored}, window_start, window_end FROM weekly_cooccurrence) s
            QUALIFY row_number() OVER (PARTITION BY merchant ORDER BY score DESC, window_start) = 1"""


SCORES = {
    "llr": Score(_ROOT_LLR),
    "llr-weekly": Score(_ROOT_LLR, weekly=True),
    "count": Score("victims"),
    "smoothed-ratio": Score("CASE WHEN victims >= 5 THEN (victims + 0.2) / (cards + 15.2) ELSE 0 END", weekly=True),
    "chi-square": Score(
        f"CASE WHEN {_MARGINS} > 0 THEN all_cards * {_EXCESS} * abs({_EXCESS}) / ({_MARGINS}) ELSE 0 END"
    ),
    "mutual-information": Score(f"sign({_EXCESS}) * {_G_SQUARED} / (2 * all_cards * ln(2))"),
    "jlh": Score(
        f"""CASE WHEN {_EXCESS} > 0
            THEN (victims / all_victims - cards / all_cards) * (victims / all_victims) / (cards / all_cards)
            ELSE 0 END"""
    ),
}
