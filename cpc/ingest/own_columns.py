"""The input's columns under their own names, for a user's method to read.

Loading carries those that have no standard column as `other_0`, `other_1` and so on, so that none can be taken for a
standard one. The engine's `titles` say what the input calls each.
"""

from cpc.engine.base import Engine
from cpc.ingest.columns.table import Table
from cpc.ingest.columns.vocabulary import GROUPS, sql_name

PASSED_ON = ("name", "reported_at", "terminal", *GROUPS, "entry_mode", "category", "region", "online")
CARRIED = "other_"
_STANDARD_ROLES = ("card", "merchant", "time", "fraud", "amount", *PASSED_ON)
_NEVER_CARRIED = ("fraud", "reported_at", "reason")  # as written, they would tell what was not yet known


def columns_to_carry(table: Table) -> list[str]:
    """The columns that every part of the table has, and that no standard column stands for."""
    left_out = set()
    for choice in table.choices:
        for role, names in choice.items():
            if role in _NEVER_CARRIED or (role in _STANDARD_ROLES and len(names) == 1):
                left_out.update(names)
    first, *others = (raw.sample.columns for raw in table.raws)
    return [name for name in first if name not in left_out and all(name in columns for columns in others)]


def readable_columns(engine: Engine) -> dict[str, str]:
    """Each name that a user's method can read, with the column of `transactions` that it stands for.

    A standard column goes by its standard name and by the input's. Any other whose name is taken gets `_input` added.
    """
    present = engine.columns("transactions")
    readable = {name: name for name in present if not (name.startswith(CARRIED) and name in engine.titles)}
    for name in present:
        if name not in readable:
            title = engine.titles[name]
            while title.lower() in map(str.lower, readable):
                title += "_input"
            readable[title] = name
    for role in _STANDARD_ROLES:
        name, title = "timestamp" if role == "time" else sql_name(role), engine.titles.get(sql_name(role), "")
        if name in present and title and "," not in title:  # with a comma, it is made of several columns
            readable.setdefault(title, name)
    return readable
