"""Columns of dates and times. The whole column settles whether the day or the month comes first."""

from dataclasses import dataclass

import polars as pl

from cpc.errors import CpcError
from cpc.ingest.values import dates, numeric_dates, zones
from cpc.ingest.values.base import Values, shape_of

_UNREAD = "CAST(NULL AS TIMESTAMP)"


@dataclass
class Times(Values):
    usual_order: str | None = None  # that of the input's other dates, which decides where both orders fit
    order: str | None = None  # this column's, once its values have settled it

    def needs_parsing(self) -> bool:
        return not self.sample.dtype.is_temporal()

    def quick(self) -> str:
        if self.sample.dtype.is_temporal():
            return f"CAST({self.name} AS TIMESTAMP)"
        readings = numeric_dates.readings(self.name, self.sample, self.options.date_format, self.title)
        if readings is not None:
            return next(iter(readings.values())) if len(readings) == 1 else _UNREAD
        self.engine.register("time_sample", self.sample.cast(pl.String).drop_nulls().unique().to_frame("value"))
        for prepared in (str, dates.tidied):
            examples = self._examples("time_sample", prepared("value"))
            fitting = self._fitting_orders("time_sample", prepared("value"), examples)
            if len(fitting) == 1:
                self.order = fitting[0]
                return self._reading(prepared(f"CAST({self.name} AS VARCHAR)"), examples, self.order)
            if fitting:
                break
        return _UNREAD

    def beside(self) -> dict[str, str]:
        if self.name == "happened" and self.needs_parsing() and zones.has_zones(self.sample):
            return {"zone": zones.zone_of(f"CAST({self.written} AS VARCHAR)")}
        return {}

    def general(self) -> str:
        text = dates.tidied(self.text)
        left = f"SELECT DISTINCT {self.text} FROM {self.table} WHERE {self.text} IS NOT NULL"
        self.engine.define("time_left", f"SELECT {text} AS value, {self.text} AS written FROM ({left})", keep=True)
        if not self.engine.count(self.table, f"{self.name} IS NOT NULL") and (numeric := self._numeric_reading()):
            return numeric
        examples = self._examples("time_left", "value")
        fitting = self._fitting_orders("time_left", "value", examples)
        if not fitting:
            unread = [self._unread("time_left", self._reading("value", examples, order)) for order in self._orders()]
            raise self._not_a_date(min(unread, key=self.engine.count))
        if len(fitting) > 1 and self.usual_order not in fitting:
            value = self.engine.query("SELECT min(written) FROM time_left").item()
            raise CpcError(
                f"{self.locate(value)}: the date '{value}' could be day first or month first, and no other row "
                f"settles it. Pass {self.option('date_format', 'day-first')} or "
                f"{self.option('date_format', 'month-first')}."
            )
        self.order = (self.usual_order if len(fitting) > 1 else fitting[0]) or self.order
        return self._reading(text, examples, self.order)

    def _numeric_reading(self) -> str | None:
        left = self.engine.query("SELECT written FROM time_left ORDER BY hash(written) LIMIT 5000").to_series()
        readings = numeric_dates.readings(self.text, left, self.options.date_format, self.title)
        if readings is None:
            return None
        if len(readings) != 1:
            doubt = f"could be {' or '.join(readings)}" if readings else "is a number that reads as no likely date"
            raise CpcError(
                f"{self.locate(left[0])}: the date '{left[0]}' {doubt}. Say what it is with "
                f"{self.option('date_format')}: a format such as %Y%m%d, or a count such as 'hours since 2026-03-01'."
            )
        (reading,) = readings.values()
        unread = self._unread(f"(SELECT written, written AS {self.text} FROM time_left)", reading)
        if self.engine.count(unread):
            raise self._not_a_date(unread)
        return reading

    def _not_a_date(self, rows: str) -> CpcError:
        value = self.engine.query(f"SELECT min(written) FROM {rows}").item()
        like = (
            f"in the format {self.options.date_format}" if self.options.date_format else "like those in the other rows"
        )
        return CpcError(
            f"{self.locate(value)}: '{value[:60]}' is not a date {like}. Mend it, or pass its format with "
            f"{self.option('date_format')} (such as %d/%m/%Y)."
        )

    def _orders(self) -> list[str]:
        order = dates.order_of(self.options.date_format) or self.order
        return [order] if order else [dates.DAY_FIRST, dates.MONTH_FIRST]

    def _reading(self, text: str, examples: list[str], order: str | None) -> str:
        return dates.reading(text, examples, order or dates.DAY_FIRST, self.options.date_format)

    def _examples(self, rows: str, text: str) -> list[str]:
        shapes = f"SELECT min({text}) FROM {rows} GROUP BY {shape_of(text)} ORDER BY count(*) DESC, 1 LIMIT 200"
        return self.engine.query(shapes).to_series().to_list()

    def _unread(self, rows: str, reading: str) -> str:
        return f"(FROM {rows} WHERE {reading} IS NULL)"

    def _fitting_orders(self, rows: str, text: str, examples: list[str]) -> list[str | None]:
        """The orders that read every value; a single None if the order makes no difference."""
        readings = {order: self._reading(text, examples, order) for order in self._orders()}
        fitting = [
            order for order in readings if examples and not self.engine.count(self._unread(rows, readings[order]))
        ]
        if len(fitting) == 2:
            first, second = readings.values()
            if first == second or (rows == "time_left" and not self.engine.count(rows, f"{first} <> {second}")):
                return [None]
        return list(fitting)
