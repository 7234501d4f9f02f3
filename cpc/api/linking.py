"""cpc.links"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from cpc.api.inputs import InputOptions, Source, open_input
from cpc.api.results import Result, run_record
from cpc.linking.links import ID_COLUMNS, every_link
from cpc.linking.saved import as_listed, write_links
from cpc.masking import knowing


@dataclass(frozen=True)
class Links(Result):
    """Which merchant ids are one shop, and which shops share a brand or a payment facilitator.

    Attributes:
        table: A row for each merchant id, the busiest first. Its columns:
            `merchant`, the id, its commonest `name`, its `region`, and its numbers of `rows` and `spellings`;
            `same_as`, the id that stands for all that are certainly this merchant;
            `shop`, the id that stands for all that are probably one shop, with the `probability` and the `reason`;
            `brand` and `facilitator`, or null.
    """

    table: pl.DataFrame

    def write(self, out: str | Path) -> None:
        """Write the links file that `--save-links` writes: a workbook if the name ends in .xlsx, and otherwise CSV."""
        with knowing(self.long_numbers):
            write_links(Path(out), as_listed(self.table))

    def _content(self) -> dict[str, Any]:
        return {"links": self.table.with_columns(pl.col(ID_COLUMNS).cast(pl.String)).to_dicts()}


def links(source: Source, **options: Unpack[InputOptions]) -> Links:
    """Find the links that `detect` uses: each merchant id's shop, brand and payment facilitator.

    Args:
        source: The transactions: a file, a glob, a folder or a data frame.
        **options: How to read them, as for `detect`. `links` gives corrections, and `save_links` a file to write.
    """
    with open_input(source, options, needs_fraud=False) as opened:
        run = run_record(opened.engine.compute.engine, opened.settings)
        return Links(run, every_link(opened.engine), long_numbers=opened.long_numbers)
