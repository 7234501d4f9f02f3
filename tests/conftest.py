import pytest

import cpc
from tests.worlds import SHARED, small_world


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
