"""What leaks have cost so far, what they may still cost, and the price of reissuing."""

from dataclasses import dataclass

import polars as pl

from cpc.text import counted

Money = dict[str, float]  # by currency; the key is empty where the data names none
_MOST_CURRENCIES = 8


@dataclass(frozen=True)
class Stakes:
    """Money is a dict by currency.

    Attributes:
        victims: The cards that have seen fraud.
        lost: Their loss so far. Empty where the data has no amounts.
        at_risk: The further loss that is expected if no card is reissued.
        reissue: The number of cards that are worth reissuing.
        watch: The number of other cards at risk.
        reissue_cost: The cost of reissuing all that are worth it.
        prevented: The part of `at_risk` that is on those cards.
        shared_victims: The victims that are listed under more than one leak. They count once here.
    """

    victims: int
    lost: Money
    at_risk: Money
    reissue: int
    watch: int
    reissue_cost: float
    prevented: Money
    shared_victims: int = 0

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
            shared_victims=evidence.filter(pl.col("card").is_duplicated())["card"].n_unique(),
        )

    @property
    def overlap(self) -> str:
        """Why the leaks' own figures add up to more than these."""
        if not self.shared_victims:
            return ""
        return f"The leaks share {counted(self.shared_victims, 'victim')}, counted once in the totals."

    @property
    def _cost(self) -> str:
        """The cost of a card is taken to be in the losses' currency."""
        currencies = list(self.at_risk)
        return money({currencies[0] if len(currencies) == 1 else "": self.reissue_cost})

    @property
    def figures(self) -> list[tuple[str, str]]:
        """Each figure's title and its value as text."""
        at_risk = "Still at risk" if self.lost or not self.at_risk else "Still at risk, at a typical loss"
        return [
            ("Victims", f"{self.victims:,}"),
            ("Lost so far", money(self.lost) if self.lost or not self.victims else "no amounts"),
            (at_risk, money(self.at_risk)),
            ("Cards to reissue", f"{self.reissue:,}"),
            ("Cost of reissuing", self._cost),
        ]

    @property
    def advice(self) -> str:
        if self.reissue:
            watch = f", and watch {self.watch:,} more" if self.watch else ""
            return (
                f"Reissue {counted(self.reissue, 'card')}{watch}. Reissuing costs {self._cost} and should "
                f"prevent about {money(self.prevented)} of fraud."
            )
        if self.watch:
            return f"Watch {counted(self.watch, 'card')}. None is likely to lose more than a new card would cost."
        return "No card needs reissuing."


def money(amounts: Money) -> str:
    """Amounts in different currencies are never added."""
    largest = sorted(amounts.items(), key=lambda item: -item[1])[:_MOST_CURRENCIES]
    return " and ".join(_in_currency(amount, currency) for currency, amount in largest) or "0"


def _in_currency(amount: float, currency: str) -> str:
    """A sign comes before the amount, and a code after it."""
    is_sign = not currency[-1:].isalnum()
    return f"{currency}{amount:,.0f}" if is_sign else f"{amount:,.0f} {currency}"


def _total(amounts: pl.DataFrame) -> Money:
    totals = amounts.drop_nulls("amount").group_by(pl.col("currency").fill_null("")).agg(pl.sum("amount").round(2))
    return dict(totals.sort("currency").rows())


def _other_losses(evidence: pl.DataFrame) -> pl.DataFrame:
    """From text such as '12.5 EUR; 3.0 GBP'."""
    losses = evidence["other_losses"].drop_nulls().str.split("; ").explode().drop_nulls()
    parts = losses.str.splitn(" ", 2).struct.rename_fields(["amount", "currency"]).struct.unnest()
    return parts.select("currency", pl.col("amount").cast(pl.Float64, strict=False))
