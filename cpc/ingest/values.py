"""How each kind of value is read.

The sample picks a quick reading for the one pass over the file. What that can't read is kept as text in a column
`<role>_text`, and settled afterwards on those rows alone, by a general reading or an error.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from cpc.engine.base import Engine, literals
from cpc.errors import CpcError
from cpc.ingest import dates, numeric_dates
from cpc.ingest.options import Columns

TRUE = (
    "1",
    "true",
    "True",
    "TRUE",
    "yes",
    "Yes",
    "Y",
    "y",
    "t",
    "1.0",
    "-1",
    "fraud",
    "fraudulent",
    "wahr",
    "vrai",
    "ja",
    "oui",
)
FALSE = (
    "0",
    "false",
    "False",
    "FALSE",
    "no",
    "No",
    "N",
    "n",
    "f",
    "0.0",
    "",
    "not fraud",
    "legitimate",
    "legit",
    "genuine",
    "falsch",
    "faux",
    "nein",
    "non",
)
_UNREAD = "CAST(NULL AS TIMESTAMP)"
_SHAPE = r"regexp_replace(regexp_replace({}, '\d', '9', 'g'), '\pL', 'a', 'g')"


@dataclass
class ValueReader:
    engine: Engine
    table: str
    columns: Columns
    locate: Callable[[str], str]
    date_order: str | None = None  # once one column has settled it, the others follow

    def quick_time(self, role: str, sample: pl.Series) -> str:
        if sample.dtype.is_temporal():
            return f"CAST({role} AS TIMESTAMP)"
        if readings := numeric_dates.readings(role, sample, self.columns.date_format):
            return next(iter(readings.values())) if len(readings) == 1 else _UNREAD
        self.engine.register("time_sample", sample.cast(pl.String).drop_nulls().unique().to_frame("value"))
        for text in ("{}", dates.tidied("{}")):
            fitting = self._fitting_orders("time_sample", text.replace("{}", "value"))
            if len(fitting) == 1:
                order, examples = fitting[0]
                self.date_order = order or self.date_order
                value = text.replace("{}", f"CAST({role} AS VARCHAR)")
                return dates.reading(value, examples, order or dates.DAY_FIRST, self.columns.date_format)
            if fitting:
                break
        return _UNREAD

    def settle_time(self, role: str) -> str:
        text, rows = (
            dates.tidied(f"{role}_text"),
            f"(SELECT DISTINCT {role}_text FROM {self.table} WHERE {role}_text IS NOT NULL)",
        )
        self.engine.define("time_left", f"SELECT {text} AS value, {role}_text AS written FROM {rows}", keep=True)
        if not self.engine.count(self.table, f"{role} IS NOT NULL"):  # the sample was empty, or fitted several ways
            left = self.engine.query("SELECT written FROM time_left ORDER BY hash(written) LIMIT 5000").to_series()
            readings = numeric_dates.readings(f"{role}_text", left, self.columns.date_format)
            if len(readings) > 1:
                raise CpcError(
                    f"{self.locate(left[0])}: the date '{left[0]}' could be {' or '.join(readings)}. "
                    "Pass one with --date-format."
                )
            if readings:
                return next(iter(readings.values()))
        fitting = self._fitting_orders("time_left", "value")
        if len(fitting) > 1:
            value = self.engine.query("SELECT min(written) FROM time_left").item()
            raise CpcError(
                f"{self.locate(value)}: the date '{value}' could be day first or month first, and no other row "
                "settles it. Pass --date-format day-first or --date-format month-first."
            )
        if not fitting:
            unread = [
                self._unread("time_left", "value", order, self._examples("time_left", "value"))
                for order in self._orders()
            ]
            value = self.engine.query(f"SELECT min(written) FROM {min(unread, key=self.engine.count)}").item()
            raise CpcError(
                f"{self.locate(value)}: '{value[:60]}' is not a date like those in the other rows. Mend it, or pass "
                "its format with --date-format (such as %d/%m/%Y)."
            )
        order, examples = fitting[0]
        self.date_order = order or self.date_order
        return dates.reading(text, examples, order or dates.DAY_FIRST, self.columns.date_format)

    def _orders(self) -> list[str]:
        stated = self.columns.date_format and dates.order_of(self.columns.date_format)
        return [order] if (order := stated or self.date_order) else [dates.DAY_FIRST, dates.MONTH_FIRST]

    def _examples(self, rows: str, text: str) -> list[str]:
        shapes = f"SELECT min({text}) FROM {rows} GROUP BY {_SHAPE.format(text)} ORDER BY count(*) DESC, 1 LIMIT 200"
        return self.engine.query(shapes).to_series().to_list()

    def _unread(self, rows: str, text: str, order: str, examples: list[str]) -> str:
        return f"(FROM {rows} WHERE {dates.reading(text, examples, order, self.columns.date_format)} IS NULL)"

    def _fitting_orders(self, rows: str, text: str) -> list[tuple[str | None, list[str]]]:
        """The orders that read every value; a single None if the order makes no difference."""
        examples = self._examples(rows, text)
        readings = {order: dates.reading(text, examples, order, self.columns.date_format) for order in self._orders()}
        fitting = [order for order in readings if not self.engine.count(self._unread(rows, text, order, examples))]
        if len(fitting) == 2 and (
            len(set(readings.values())) == 1
            or (rows == "time_left" and not self.engine.count(rows, " <> ".join(readings.values())))
        ):
            return [(None, examples)]
        return [(order, examples) for order in fitting] if examples else []

    def quick_amount(self, role: str, sample: pl.Series) -> str:
        if sample.dtype.is_numeric():
            return f"CAST({role} AS DOUBLE)"
        values = sample.cast(pl.String).drop_nulls()
        mark = self.columns.decimal_mark or _decimal_mark(values)
        if mark == ".":
            signed = values.str.starts_with("$").all()
            return f"TRY_CAST(ltrim({role}, '$') AS DOUBLE)" if signed else f"TRY_CAST({role} AS DOUBLE)"
        if mark == ",":
            return f"CASE WHEN NOT contains({role}, '.') THEN TRY_CAST(replace({role}, ',', '.') AS DOUBLE) END"
        return f"CASE WHEN NOT contains({role}, '.') THEN TRY_CAST({role} AS DOUBLE) END"

    def settle_amount(self, role: str, sample: pl.Series) -> str:
        text = f"{role}_text"
        digits = (
            rf"regexp_replace(regexp_extract({text}, '[.,]?\d([\d.,''’\s\x{{a0}}\x{{202f}}]*\d)?'), '[^\d.,]', '', 'g')"
        )
        shapes = self.engine.query(
            f"SELECT min({text}) FROM {self.table} WHERE {text} IS NOT NULL GROUP BY {_SHAPE.format(text)}"
        )
        left = shapes.to_series()
        mark = self.columns.decimal_mark or _decimal_mark(pl.concat([left, sample.cast(pl.String).drop_nulls()]))
        if mark is None and len(unclear := left.filter(left.str.contains(r"\d[.,]\d"))):
            raise CpcError(
                f"{self.locate(unclear[0])}: the amount '{unclear[0]}' could have a decimal or a thousands mark. "
                "Pass --decimal-mark . or --decimal-mark ,"
            )
        thousands = "." if mark == "," else ","
        # A mark that isn't followed by three digits is decimal, whatever the rest of the column does.
        plain = rf"replace(regexp_replace({digits}, '[{thousands}](\d\d\d)', '\1', 'g'), ',', '.')"
        sign = rf"CASE WHEN regexp_matches({text}, '[-−(]') THEN -1 ELSE 1 END"
        is_number = rf"regexp_full_match({text}, '\D*[\d.,''’\s\x{{a0}}\x{{202f}}]+\D*')"
        amount = f"CASE WHEN {is_number} THEN {sign} * TRY_CAST({plain} AS DOUBLE) END"
        unread = f"SELECT min({text}) FROM {self.table} WHERE {amount} IS NULL AND regexp_matches({text}, '[\\pL\\d]')"
        if (value := self.engine.query(unread).item()) is not None:
            raise CpcError(f"{self.locate(value)}: '{value[:60]}' is not an amount. Mend it, or pass --amount none.")
        return amount

    def quick_flag(self, role: str, sample: pl.Series) -> str:
        if role == "fraud" and self.columns.fraud_value is not None:
            return f"coalesce(lower(trim(CAST({role} AS VARCHAR))) IN ({literals(self.fraud_values())}), false)"
        if sample.dtype == pl.Boolean:
            return role
        if sample.dtype.is_numeric():
            return f"CASE WHEN {role} = 0 THEN false WHEN {role} = 1 THEN true END"
        seen = set(sample.cast(pl.String).drop_nulls())
        no, yes = ([label for label in labels if label in seen] or labels[:1] for labels in (FALSE, TRUE))
        text = f"CAST({role} AS VARCHAR)"
        return f"CASE WHEN {text} IN ({literals(no)}) THEN false WHEN {text} IN ({literals(yes)}) THEN true END"

    def fraud_values(self) -> list[str]:
        whole = (self.columns.fraud_value or "").lower()
        return [value.strip() for value in (whole, *whole.split(","))]

    def settle_flag(self, role: str) -> str:
        text = f"lower(trim({role}_text))"
        flag = f"CASE WHEN {text} IN ({literals(TRUE)}) THEN true WHEN {text} IN ({literals(FALSE)}) THEN false END"
        unknown = f"SELECT {role}_text FROM {self.table} WHERE {role}_text IS NOT NULL AND {flag} IS NULL"
        if labels := self.engine.query(f"{unknown} GROUP BY 1 ORDER BY count(*), 1 LIMIT 6").to_series().to_list():
            way_out = (
                "Pass --fraud-value with the label that means fraud." if role == "fraud" else "Write true or false."
            )
            listed = ", ".join(f"'{label[:40]}'" for label in labels)
            raise CpcError(f"{self.locate(labels[0])}: unknown {role} label {listed}. {way_out}")
        return flag


def _decimal_mark(amounts: pl.Series) -> str | None:
    """The mark that can't be a thousands mark: it follows the other one, or not exactly three digits follow it."""
    votes = {}
    for mark, other in ((".", ","), (",", ".")):
        this, that = re.escape(mark), re.escape(other)
        pattern = rf"{this}(\d\d?|\d{{4,}})(\D*$)|{this}\d+[eE][+-]?\d|"
        pattern += rf"{that}\d{{3}}{this}\d|(\d{{4}}|^\D*0){this}\d|{that}\d{{3}}{that}"
        votes[mark] = amounts.str.contains(pattern).sum()
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None
