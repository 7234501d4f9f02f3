"""How a column of times, amounts or flags is read.

The sample picks a quick reading for the one pass over the file. What that can't read is kept as text, and is settled
afterwards on those rows alone, by a general reading or an error.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from cpc.engine.base import Engine
from cpc.ingest.options import Columns


@dataclass
class Values(ABC):
    engine: Engine
    table: str  # where the quick reading is stored
    name: str
    title: str  # the user's name for the column
    sample: pl.Series
    options: Columns
    option: Callable[..., str]  # how a user sets an option, for messages
    locate: Callable[[str], str]

    @property
    def written(self) -> str:
        """During the pass, the value as it was written."""
        return f"{self.name}_written"

    @property
    def text(self) -> str:
        """In the table, the text that the quick reading left."""
        return f"{self.name}_text"

    @abstractmethod
    def needs_parsing(self) -> bool: ...

    @abstractmethod
    def quick(self) -> str:
        """SQL over the column, which may give NULL for anything unusual."""

    @abstractmethod
    def general(self) -> str:
        """SQL that reads every value in `text`."""

    def beside(self) -> dict[str, str]:
        """SQL for further columns that the written value gives."""
        return {}


def shape_of(text: str) -> str:
    return rf"regexp_replace(regexp_replace({text}, '\d', '9', 'g'), '\pL', 'a', 'g')"
