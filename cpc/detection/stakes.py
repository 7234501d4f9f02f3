"""What leaks have cost so far, what they may still cost, and the price of reissuing."""

from dataclasses import dataclass

import polars as pl

from cpc.text import counted

Money = dict[str, float]  # by currency; the key is empty where the data names none
_MOST_CURRENCIES = 8


@dataclass(frozen=True)
class Stakes:
    victims: int
    lost: Money  # empty where the data has no amounts
    at_risk: Money  # the loss that is expected if no card is reissued
    reissue: int  # cards
    watch: int
    reissue_cost: float  # of all the cards to reissue
    prevented: Money  # the part of `at_risk` that is on those cards

    @classmethod
    def of(cls, evidence: pl.DataFrame, cards_at_risk: pl.DataFrame, cost_per_card: float) -> Stakes:
        """A fraud that is in the evidence of two leaks counts once."""
        frauds = evidence.unique(["card", "first_fraud_at"], keep="first", maintain_order=True)
        reissued = cards_at_risk.filter(action="reissue")
        return cls(
            victims=frauds["card"].n_unique(),
            lost=_total(pl.concat([frauds.select("currency", amount="loss"), _other_losses(frauds)])),
            at_risk=_total(cards_at_risk.select("currency", amount="expected_loss")),
            reissue=len(reissued),
            watch=len(cards_at_risk) - len(reissued),
            reissue_cost=round(len(reissued) * cost_per_card, 2),
            prevented=_total(reissued.select("currency", amount="expected_loss")),
        )

    @property
    def figures(self) -> list[tuple[str, str]]:
        """Each figure's title and its value as text."""
        at_risk = "Still at risk" if self.lost or not self.at_risk else "Still at risk, at a typical loss"
        return [
            ("Victims", f"{self.victims:,}"),
            ("Lost so far", money(self.lost) if self.lost or not self.victims else "no amounts"),
            (at_risk, money(self.at_risk)),
            ("Cards to reissue", f"{self.reissue:,}"),
            ("Cost of reissuing", f"{self.reissue_cost:,.0f}"),
        ]

    @property
    def advice(self) -> str:
        if self.reissue:
            watch = f", and watch {self.watch:,} more" if self.watch else ""
            return (
                f"Reissue {counted(self.reissue, 'card')}{watch}. Reissuing costs {self.reissue_cost:,.0f} and should "
                f"prevent about {money(self.prevented)} of fraud."
            )
        if self.watch:
            return f"Watch {counted(self.watch, 'card')}. None is likely to lose more than a new card would cost."
        return "No card needs reissuing."


def money(amounts: Money) -> str:
    """Amounts in different currencies are never added."""
    largest = sorted(amounts.items(), key=lambda item: -item[1])[:_MOST_CURRENCIES]
    return " and ".join(f"{amount:,.0f} {currency}".strip() for currency, amount in largest) or "0"


def _total(amounts: pl.DataFrame) -> Money:
    totals = amounts.drop_nulls("amount").group_by(pl.col("currency").fill_null("")).agg(pl.sum("amount").round(2))
    return dict(totals.sort("currency").rows())


def _other_losses(evidence: pl.DataFrame) -> pl.DataFrame:
    """From text such as '12.5 EUR; 3.0 GBP'."""
    losses = evidence["other_losses"].drop_nulls().str.split("; ").explode().drop_nulls()
    parts = losses.str.splitn(" ", 2).struct.rename_fields(["amount", "currency"]).struct.unnest()
    return parts.select("currency", pl.col("amount").cast(pl.Float64, strict=False))
