import pytest

from mgmi import etl


@pytest.fixture(scope="session")
def sample_log(tmp_path_factory):
    return etl.sample(tmp_path_factory.mktemp("raw"))


@pytest.fixture(scope="session")
def sample_store(sample_log, tmp_path_factory):
    """The default `mgmi sample`, built. Shared: copy its folder before changing it."""
    return etl.build("cosmetics", sample_log, tmp_path_factory.mktemp("store") / "out")
