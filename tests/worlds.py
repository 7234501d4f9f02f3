"""Small worlds from a generator that shares nothing with cpc's, and ways to run the command."""

import json
import subprocess
import sys
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
START = datetime(2026, 3, 1)
LEAK = (date(2026, 3, 13), date(2026, 3, 16))


def honest(cards=400, merchants=40, days=50, each=20, seed=0, towns=1):
    rng = np.random.default_rng(seed)
    card = np.repeat(np.arange(cards), rng.poisson(each, cards) + 1)
    weights = 1 / (np.arange(merchants) + 5)
    return pl.DataFrame(
        {
            "card": card,
            "merchant": rng.choice(merchants, len(card), p=weights / weights.sum()) + merchants * (card % towns),
            "timestamp": np.datetime64(START, "us") + rng.integers(0, days * 1440, len(card)) * np.timedelta64(1, "m"),
            "amount": np.round(rng.lognormal(3.3, 0.7, len(card)), 2),
            "fraud": False,
        }
    )


def with_fraud(rows, cards, days, seed=0, merchants=None, fraud=True, amount=120.0):
    """One more purchase on each card, on the given day since the start."""
    rng = np.random.default_rng(seed)
    where = rng.choice(rows["merchant"].to_numpy() if merchants is None else merchants, len(cards))
    when = np.datetime64(START, "us") + (np.asarray(days) * 1440).astype(int) * np.timedelta64(1, "m")
    added = pl.DataFrame(
        {"card": np.asarray(cards), "merchant": where, "timestamp": when, "amount": amount, "fraud": fraud}
    )
    return pl.concat([rows, added.filter(pl.col("timestamp") <= rows["timestamp"].max())], how="diagonal_relaxed")


def visitors(rows, merchant, first=LEAK[0], last=LEAK[1]):
    """Each card's first visit in a window, in days since the start."""
    visits = rows.filter(pl.col("timestamp").dt.date().is_between(first, last), merchant=merchant, fraud=False)
    day = (pl.col("timestamp").min() - START) / timedelta(1)
    return visits.group_by("card").agg(day=day).sort("card")


def with_background(rows, share, seed=0):
    rng = np.random.default_rng(seed + 1)
    cards = rng.choice(rows["card"].max() + 1, round(share * rows["card"].n_unique()), replace=False)
    return with_fraud(rows, cards, rng.uniform(0, (rows["timestamp"].max() - START).days, len(cards)), seed)


def breached(rows, merchant, first=LEAK[0], last=LEAK[1] + timedelta(8), used=0.5, delays=(8, 25), seed=0):
    rng = np.random.default_rng(seed)
    stolen = visitors(rows, merchant, first, last).sample(fraction=used, seed=seed)
    return with_fraud(rows, stolen["card"], stolen["day"] + rng.uniform(*delays, len(stolen)), seed)


def small_world(seed=0):
    """Merchant 3 leaks during LEAK, and nearly every exposed card sees fraud 8 to 28 days later."""
    rows = honest(seed=seed)
    exposed = visitors(rows, 3)["card"][2:]
    rows = with_fraud(rows, exposed, np.random.default_rng(seed).uniform(24, 44, len(exposed)), seed)
    return with_background(rows, 0.03, seed).sort("timestamp", "card")


def card_number(number, start="453201"):
    """Sixteen digits, of which the last is the Luhn check digit."""
    body = f"{start}{(number + 1) * 48_271 % 10**9:09}"
    total = sum(int(digit) if place % 2 else sum(divmod(2 * int(digit), 10)) for place, digit in enumerate(body))
    return f"{body}{-total % 10}"


def run_cpc(*arguments, **options):
    command = [sys.executable, "-m", "cpc", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def cpc_json(*arguments):
    done = run_cpc(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
