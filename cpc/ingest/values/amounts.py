"""Amounts, with whatever currency signs, thousands marks and decimal mark."""

import re

import polars as pl

from cpc.engine.base import literals
from cpc.errors import CpcError
from cpc.ingest.sources.delimited import MISSING
from cpc.ingest.values.base import Values, shape_of

_DIGITS = r"[\d.,''’\s\x{a0}\x{202f}]"
_AFFIX = r"[\pL\p{Sc}\s\x{a0}+\-−().,'']"
_CREDIT_OR_DEBIT = r"(?i)(^|[^\pL])(cr|dr|db)\b"


class Amounts(Values):
    def needs_parsing(self) -> bool:
        return not self.sample.dtype.is_numeric()

    def quick(self) -> str:
        name = self.name
        if self.sample.dtype.is_numeric():
            return f"CAST({name} AS DOUBLE)"
        text, mark = f"CAST({name} AS VARCHAR)", self.options.decimal_mark or _decimal_mark(self._sampled)
        if mark == ".":
            return f"TRY_CAST(ltrim({text}, '$') AS DOUBLE)" if self._in_dollars else f"TRY_CAST({text} AS DOUBLE)"
        if mark == ",":
            return f"CASE WHEN NOT contains({text}, '.') THEN TRY_CAST(replace({text}, ',', '.') AS DOUBLE) END"
        return f"CASE WHEN NOT contains({text}, '.') THEN TRY_CAST({text} AS DOUBLE) END"

    def beside(self) -> dict[str, str]:
        """The currency sign that was written with each amount. The quick reading accepts only none, or a dollar's."""
        if not self.needs_parsing():
            return {}
        text = rf"regexp_replace(CAST({self.written} AS VARCHAR), '{_CREDIT_OR_DEBIT}', '\1')"
        written = rf"nullif(regexp_extract({text}, '[A-Z]{{3}}|[A-Z]{{0,2}}\p{{Sc}}|\pL+'), '')"
        usual = "'$'" if self._in_dollars else "CAST(NULL AS VARCHAR)"
        return {"amount_sign": f"CASE WHEN {self.name} IS NULL THEN {written} ELSE {usual} END"}

    def general(self) -> str:
        text = rf"regexp_replace({self.text}, '(\pL)\.', '\1', 'g')"  # the point of Rs.120 is no decimal mark
        left = self.engine.query(
            f"SELECT min({text}) FROM {self.table} WHERE {self.text} IS NOT NULL GROUP BY {shape_of(self.text)}"
        ).to_series()
        mark = self.options.decimal_mark or _decimal_mark(pl.concat([left, self._sampled]))
        if mark is None and len(unclear := left.filter(left.str.contains(r"\d[.,]\d"))):
            raise CpcError(
                f"{self.locate(unclear[0])}: the amount '{unclear[0]}' could have a decimal or a thousands mark. "
                f"Pass {self.option('decimal_mark')} with . or ,"
            )
        digits = rf"regexp_replace(regexp_extract({text}, '[.,]?\d({_DIGITS}*\d)?'), '[^\d.,]', '', 'g')"
        thousands = "." if mark == "," else ","
        # A mark that isn't followed by three digits is decimal, whatever the rest of the column does.
        plain = rf"replace(regexp_replace({digits}, '[{thousands}](\d\d\d)', '\1', 'g'), ',', '.')"
        is_negative = rf"regexp_matches({text}, '(?i)(^|[^.,])[-−(]|(^|[^\pL])cr\b')"  # 12,- is a round sum
        is_number = rf"regexp_full_match({text}, '{_AFFIX}*{_DIGITS}+{_AFFIX}*')"
        amount = f"CASE WHEN {is_number} THEN if({is_negative}, -1, 1) * TRY_CAST({plain} AS DOUBLE) END"
        is_missing = rf"{self.text} IN ({literals(MISSING)}) OR NOT regexp_matches({self.text}, '[\pL\pN]')"
        unread = self.engine.query(f"""
            SELECT min({self.text}) FROM {self.table} WHERE {amount} IS NULL AND NOT ({is_missing})""").item()
        if unread is not None:
            raise CpcError(
                f"{self.locate(unread)}: '{unread[:60]}' is not an amount. "
                f"Mend it, or pass {self.option('amount', 'none')}."
            )
        return amount

    @property
    def _sampled(self) -> pl.Series:
        return self.sample.cast(pl.String).drop_nulls().str.replace_all(r"(\pL)\.", "$1")

    @property
    def _in_dollars(self) -> bool:
        return len(self._sampled) > 0 and bool(self._sampled.str.contains(r"^[-(]?\$").all())


def _decimal_mark(amounts: pl.Series) -> str | None:
    """The mark that can't be a thousands mark: it follows the other one, or not exactly three digits follow it."""
    votes = {}
    for mark, other in ((".", ","), (",", ".")):
        this, that = re.escape(mark), re.escape(other)
        signs = (
            rf"{this}(\d\d?|\d{{4,}})(\D*$)",  # 1.5 or 1.5000
            rf"{this}\d+[eE][+-]?\d",  # 1.500e3
            rf"{that}\d{{3}}{this}\d",  # 1,000.500
            rf"(\d{{4}}|^\D*0){this}\d",  # 1000.500 or 0.500
            rf"{that}\d{{3}}{that}",  # 1,000,000
        )
        votes[mark] = amounts.str.contains("|".join(signs)).sum()
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None
