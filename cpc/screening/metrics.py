"""One ranking against the truth. Ties count at their expectation, so a constant score earns chance."""

import numpy as np
import polars as pl

from cpc.tables import Array


def judge(suspects: pl.DataFrame, breaches: pl.DataFrame, merchants: int, top_k: int) -> dict[str, float | None]:
    """`merchants` counts all in the world: those that a method leaves out tie for last place."""
    guilty = breaches.explode("merchants").select(
        "breach", "leak_start", "leak_end", merchant=pl.col("merchants").cast(pl.String)
    )
    listed = credited(suspects, guilty["merchant"]).join(guilty, on="merchant", how="left", maintain_order="left")
    alerts, has_alerts = listed.filter("alert"), suspects["alert"].count() > 0 or suspects.is_empty()
    measures: dict[str, float | None] = {"innocent_alert": float(alerts["breach"].has_nulls()) if has_alerts else None}
    if breaches.is_empty():
        return measures
    # A merchant stands where its best row does, and a breach where its best merchant does.
    best = listed.unique("merchant", keep="first", maintain_order=True)
    best = best.filter(pl.col("breach").is_null() | pl.col("breach").is_first_distinct())
    ties = best.group_by("score", maintain_order=True).agg(size=pl.len(), hits=pl.col("breach").count())
    missed = len(breaches) - best["breach"].count()
    sizes = np.append(ties["size"].to_numpy(), max(merchants - len(best), missed)).astype(int)
    hits = np.append(ties["hits"].to_numpy(), missed).astype(int)
    positions, chances = _first_hit(sizes, hits)
    return measures | {
        "top1": float(chances[positions == 1].sum()),
        "topk": min(float(chances[positions <= top_k].sum()), 1),
        "reciprocal_rank": float(chances @ (1 / positions)),
        "average_precision": _average_precision(sizes, hits),
        "alerted": alerts["breach"].drop_nulls().n_unique() / len(breaches) if has_alerts else None,
        "window_overlap": _overlap(best.drop_nulls("breach")) / len(breaches)
        if suspects["window_start"].count()
        else None,
    }


def credited(suspects: pl.DataFrame, guilty: pl.Series) -> pl.DataFrame:
    """A suspect that covers several ids, at least half of which leaked, goes by the first of those that did."""
    leaked = pl.col("merchants").list.filter(pl.element().is_in(guilty.implode()))
    is_mostly_guilty = (leaked.list.len() > 0) & (2 * leaked.list.len() >= pl.col("merchants").list.len())
    is_renamed = is_mostly_guilty & ~pl.col("merchant").is_in(guilty.implode())
    return suspects.with_columns(merchant=pl.when(is_renamed).then(leaked.list.first()).otherwise("merchant"))


def _first_hit(sizes: Array, hits: Array) -> tuple[Array, Array]:
    """The positions that the first guilty merchant may take, and the chance of each."""
    group = int(np.argmax(hits > 0))
    size, guilty = sizes[group], hits[group]
    before = np.arange(size - guilty + 1)
    here = guilty / (size - before)
    return sizes[:group].sum() + before + 1, here * np.concatenate([[1], np.cumprod(1 - here[:-1])])


def _average_precision(sizes: Array, hits: Array) -> float:
    above, hits_above, total = np.cumsum(sizes) - sizes, np.cumsum(hits) - hits, 0.0
    for group in np.flatnonzero(hits):
        size, guilty, before = sizes[group], hits[group], np.arange(sizes[group])
        found = hits_above[group] + 1 + before * (guilty - 1) / max(size - 1, 1)
        total += guilty / size * (found / (above[group] + before + 1)).sum()
    return min(float(total / hits.sum()), 1)


def _overlap(found: pl.DataFrame) -> float:
    """Shared days over all days of the true and the reported window, summed over breaches."""
    starts, ends = ("window_start", "leak_start"), ("window_end", "leak_end")
    shared = (pl.min_horizontal(ends) - pl.max_horizontal(starts)).dt.total_days() + 1
    either = (pl.max_horizontal(ends) - pl.min_horizontal(starts)).dt.total_days() + 1
    return float(found.drop_nulls(["window_start", "window_end"]).select((shared.clip(0) / either).sum()).item())
