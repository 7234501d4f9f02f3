"""Every review policy against taking the top of the list."""

import cpc
from benchmarks.writing import SEED, table, write_report
from cpc.report.tables import replay_table

WORLDS, BUDGET = 4, 2


def main() -> None:
    parts = []
    for name in ("many-breaches", "false-leads"):
        result = cpc.replay(name, "all", worlds=WORLDS, budget=BUDGET, seed=SEED)
        parts += [f"## {name}", result.conclusion, table(*replay_table(result.rows))]
    usual = cpc.replay("many-breaches", ["thompson", "random"], worlds=WORLDS, seed=SEED)
    write_report(
        "policies",
        "What each review policy saves",
        f"{WORLDS} worlds per scenario, {BUDGET} checks a day at 50 each, 9 a reissued card, scored weekly. "
        "Amounts are per world.",
        *parts,
        "## many-breaches at the default of 5 checks a day",
        table(*replay_table(usual.rows)),
    )


if __name__ == "__main__":
    main()
