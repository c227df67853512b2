import pytest

from rig.cellar import Cellar


@pytest.fixture
def cellar(tmp_path, broker, listener):
    with Cellar(tmp_path, broker, listener) as cellar:
        yield cellar
