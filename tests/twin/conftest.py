import polars as pl
import pytest

import cpc
from tests.worlds import honest, with_background


@pytest.fixture(scope="package")
def source():
    rows = with_background(honest(3000, 50, 60, 40, towns=6), 0.06)
    return rows.with_columns(
        card=pl.format("4111{}", pl.col("card") + 10**11), merchant=pl.format("Shop {}", "merchant")
    )


@pytest.fixture(scope="package")
def profile(source):
    return cpc.profile(source)
