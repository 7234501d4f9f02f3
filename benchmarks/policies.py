"""Every review policy against taking the top of the list."""

import cpc
from benchmarks.writing import SEED, table, write_report
from cpc.report.tables import ranged, replay_table

WORLDS, EVERY = 6, 10
BUDGETS = {"many-breaches": 5, "false-leads": 2}  # false leads do harm only where checks are scarce


def main() -> None:
    parts = []
    for name, budget in BUDGETS.items():
        result = cpc.replay(name, "all", worlds=WORLDS, budget=budget, every=EVERY, seed=SEED)
        gain = next(row["over_random"] for row in result.rows if row["policy"] == "thompson")
        conclusion = f"{result.conclusion} Paired by world, thompson saves {ranged(gain, ',.0f')} more than random."
        parts += [f"## `{name}`, {budget} checks a day", conclusion, table(*replay_table(result.rows))]
    method = (
        f"{WORLDS} worlds per scenario, scored every {EVERY} days. A check costs 50 and a new card 9. "
        "Amounts are per world."
    )
    write_report("policies", "What each review policy saves", method, *parts)


if __name__ == "__main__":
    main()
