"""Columns of yes and no."""

import polars as pl

from cpc.engine.base import literals
from cpc.errors import CpcError
from cpc.ingest.values.base import Values
from cpc.ingest.values.labels import NO, YES, stated_labels

_TRUE = (*YES, "fraud", "fraudulent")
_FALSE = (*NO, "", "nan", "not fraud", "legitimate", "legit", "genuine")


class Flags(Values):
    def needs_parsing(self) -> bool:
        return self.sample.dtype != pl.Boolean

    def quick(self) -> str:
        name, text = self.name, f"CAST({self.name} AS VARCHAR)"
        if name == "fraud" and self.options.fraud_value is not None:
            labels = stated_labels(self.options.fraud_value)
            labels += [f"{label}.0" for label in labels]  # saved from a column of floats
            return f"coalesce(lower(trim({text})) IN ({literals(labels)}), false)"
        if self.sample.dtype == pl.Boolean:
            return name
        if self.sample.dtype.is_numeric():
            return f"CASE WHEN {name} = 0 THEN false WHEN {name} = 1 THEN true END"
        seen = set(self.sample.cast(pl.String).drop_nulls())
        no, yes = ([label for label in seen if label.lower() in known] or known[:1] for known in (self._false, _TRUE))
        return f"CASE WHEN {text} IN ({literals(no)}) THEN false WHEN {text} IN ({literals(yes)}) THEN true END"

    def general(self) -> str:
        text, false = f"lower(trim({self.text}))", self._false
        flag = f"CASE WHEN {text} IN ({literals(_TRUE)}) THEN true WHEN {text} IN ({literals(false)}) THEN false END"
        unknown = self.engine.query(f"""
            SELECT {self.text} AS label FROM {self.table} WHERE {self.text} IS NOT NULL AND {flag} IS NULL
            GROUP BY 1 ORDER BY count(*), 1 LIMIT 6""")["label"]
        if len(unknown):
            way_out = f"Pass {self.option('fraud_value')} with the label that means fraud."
            listed = ", ".join(f"'{label[:40]}'" for label in unknown)
            raise CpcError(
                f"{self.locate(unknown[0])}: unknown {self.name} label {listed}. "
                + (way_out if self.name == "fraud" else "Write true or false.")
            )
        return flag

    @property
    def _false(self) -> tuple[str, ...]:
        """An F is false where it is the usual label, or stands beside a T. Otherwise it may be for fraud."""
        labels = self.sample.cast(pl.String).str.strip_chars().str.to_lowercase()
        if (labels == "f").sum() > len(labels) / 2 or (labels == "t").any():
            return _FALSE
        return tuple(label for label in _FALSE if label != "f")
