"""A user's method, with the parameters to try and the way that it learns."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cpc.errors import require

MAX_GRID_POINTS = 1_000
Grid = Mapping[str, Iterable[Any]]


@dataclass(frozen=True)
class Candidate:
    """A method for `cpc.screen` to tune or train before it is scored.

    Args:
        score: SQL text, the path of a .sql or .py file, or a function `score(transactions)`. It returns a table of
            `merchant` and `score`.
        grid: the values to try for each parameter, such as `{"days": [7, 14, 28]}`. SQL reads a parameter as
            `$days`. `score` and `fit` each get, by keyword, the parameters that they name.
        fit: for a method that learns, `fit(worlds)`. It is given a list of `cpc.TrainingWorld`, and returns a model
            that can be pickled. The method is then called as `score(transactions, model)`.
        features: `features(transactions)`, which returns a polars DataFrame. It is worked out once for each world,
            however large the grid is, and `score` and `fit` get it in place of the transactions.
    """

    score: str | Path | Callable[..., Any]
    grid: Grid = field(default_factory=dict)
    fit: Callable[..., Any] | None = None
    features: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        require(
            callable(self.score) or isinstance(self.score, str | Path),
            f"A Candidate's score is of type {type(self.score).__name__}. Give a function, SQL text or a file's path.",
        )
        for name, function in (("fit", self.fit), ("features", self.features)):
            require(function is None or callable(function), f"A Candidate's {name} must be a function.")
            require(function is None or callable(self.score), f"A Candidate with {name} needs a function as its score.")
        object.__setattr__(self, "grid", checked_grid(self.grid))


def checked_grid(grid: Grid) -> dict[str, list[Any]]:
    form = "Give a list of values for each parameter, such as grid={'days': [7, 14, 28]}."
    require(isinstance(grid, Mapping), f"grid is {grid!r:.60}. {form}")
    lists = {}
    for name, values in grid.items():
        require(isinstance(name, str) and name.isidentifier(), f"{name!r:.60} can't be a parameter's name. {form}")
        is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        lists[name] = [plain_value(value) for value in values] if is_list else []
        require(lists[name], f"The grid's {name} is {values!r:.60}. {form}")
    count = math.prod(map(len, lists.values()))
    require(count <= MAX_GRID_POINTS, f"The grid has {count:,} combinations; the limit is {MAX_GRID_POINTS:,}.")
    return lists


def grid_points(grid: Grid) -> list[dict[str, Any]]:
    """Every combination. An empty grid has one, with no parameters."""
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]


def plain_value(value: Any) -> Any:
    """numpy's numbers as Python's, which SQL and JSON can hold."""
    return value.item() if type(value).__module__ == "numpy" and not value.shape else value
