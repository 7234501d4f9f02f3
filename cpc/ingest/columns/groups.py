"""The columns that put merchants into groups, such as a chain, a processor and an acquirer."""

from collections.abc import Sequence

from cpc.engine.base import Engine
from cpc.errors import require
from cpc.ingest.columns.vocabulary import GROUPS, plain, sql_name


def group_columns(engine: Engine) -> dict[str, str]:
    """The group columns of `transactions` (chain, chain_2, ...), each with its title in the input."""
    present = engine.columns("transactions")
    return {name: engine.titles.get(name, name) for name in map(sql_name, GROUPS) if name in present}


def named_groups(names: str, header: Sequence[str]) -> dict[str, str]:
    """The column of every group role, from the user's comma-separated list. The roles left over are switched off."""
    titles, pieces = {plain(title) for title in header}, names.split(",")
    columns: list[str] = []
    while pieces:  # a title may itself hold commas, so the longest run of pieces that is a title is taken
        count = max((n for n in range(1, len(pieces) + 1) if plain("".join(pieces[:n])) in titles), default=1)
        columns.append(",".join(pieces[:count]))
        pieces = pieces[count:]
    columns = list(dict.fromkeys(columns))
    require(len(columns) <= len(GROUPS), f"--group names {len(columns)} columns; give at most {len(GROUPS)}.")
    return dict.fromkeys(GROUPS, "none") | dict(zip(GROUPS, columns, strict=False))


def numbered_in_order(choices: list[dict[str, list[str]]]) -> list[dict[str, list[str]]]:
    """The parts' choices with no gap among their group roles, so that the first group column is always `chain`."""
    filled = [role for role in GROUPS if any(role in choice for choice in choices)]
    renamed = dict(zip(filled, GROUPS, strict=False))
    return [{renamed.get(role, role): names for role, names in choice.items()} for choice in choices]
