"""Columns of yes and no."""

import polars as pl

from cpc.engine.base import literals
from cpc.errors import CpcError
from cpc.ingest.labels import NO, YES, stated_labels
from cpc.ingest.values import Values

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
        no, yes = ([label for label in seen if label.lower() in known] or known[:1] for known in (_FALSE, _TRUE))
        return f"CASE WHEN {text} IN ({literals(no)}) THEN false WHEN {text} IN ({literals(yes)}) THEN true END"

    def general(self) -> str:
        text = f"lower(trim({self.text}))"
        flag = f"CASE WHEN {text} IN ({literals(_TRUE)}) THEN true WHEN {text} IN ({literals(_FALSE)}) THEN false END"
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
