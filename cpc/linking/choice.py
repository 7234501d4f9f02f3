"""What the user asked for with --links, --no-links and --save-links."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from cpc.engine.base import Engine
from cpc.errors import require
from cpc.linking.corrections import corrected, rows_in_file
from cpc.linking.links import links_of_all, no_links
from cpc.linking.saved import as_listed, read_links, write_links
from cpc.text import counted


@dataclass(frozen=True)
class LinkChoice:
    source: Any  # a links file or frame, or None
    given: pl.DataFrame | None  # its rows
    is_off: bool
    save_to: Path | None

    @classmethod
    def of(cls, links: Any, is_off: bool, save_to: str | Path | None) -> LinkChoice:
        """The file is read now, so that a mistake in it is reported before the transactions are loaded."""
        require(
            not is_off or (links is None and save_to is None),
            "--no-links switches linking off, so it can't go with --links or --save-links. Leave one out.",
        )
        given = None if links is None else read_links(links)
        return cls(links, given, is_off, None if save_to is None else Path(save_to))

    def apply(self, engine: Engine, notes: list[str]) -> None:
        """Make `find_links` follow the choice, and save the links if that was asked."""
        if self.is_off:
            engine.links = no_links(engine)
        if self.given is None and self.save_to is None:
            return
        links, absent = links_of_all(engine), pl.DataFrame()
        if self.given is not None:
            rows = rows_in_file(links, self.given)
            absent = self.given.filter(~pl.int_range(pl.len()).is_in(rows.drop_nulls().implode()))
            self._report_absent(absent, links, notes)
            engine.links = links = corrected(links, self.given, rows)
        if self.save_to is not None:
            is_update = isinstance(self.source, str | Path) and Path(self.source).resolve() == self.save_to.resolve()
            write_links(self.save_to, pl.concat([as_listed(links), absent], how="diagonal"), may_replace=is_update)

    def _report_absent(self, absent: pl.DataFrame, links: pl.DataFrame, notes: list[str]) -> None:
        if self.given is None or absent.is_empty() or links.is_empty():
            return
        label = self.source if isinstance(self.source, str | Path) else "The links frame"
        example = absent["merchant"][0]
        require(
            len(absent) < len(self.given),
            f"{label}: none of its merchants is in the transactions. It has ids like '{example}', and they have "
            f"'{links['merchant'][0]}'. Check that --merchant names the same column as when the links were saved.",
        )
        notes.append(f"{label} lists {counted(len(absent), 'merchant')} with no transactions, such as '{example}'.")
