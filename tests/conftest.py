import gc

import polars as pl
import pytest

import cpc
from cpc.engine.base import Compute
from tests.ingest.exports import loader
from tests.worlds import SHARED, card_number, small_world

gc.set_threshold(200_000)  # as the command line does


@pytest.fixture(scope="session")
def rows():
    return small_world()


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the outside data in ../shared/data is absent")
    return SHARED


@pytest.fixture(scope="session")
def dunning(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dunning") / "world"
    cpc.simulate("dunning", folder, overrides={"consumers.count": 1500})
    return folder


@pytest.fixture
def load():
    return loader(Compute())


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="export.csv", before="", encoding="utf-8", **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(before + frame.write_csv(**options), encoding=encoding, newline="")
        return tmp_path / name

    return save


@pytest.fixture(scope="session")
def export(rows):
    """The small world with an export's ids: card numbers, padded merchant ids and a number for each row."""
    cards = {card: card_number(card) for card in rows["card"].unique()}
    return rows.with_columns(
        pl.col("card").replace_strict(cards), pl.col("merchant").cast(pl.String).str.zfill(4)
    ).with_row_index("transaction_id", 1)
