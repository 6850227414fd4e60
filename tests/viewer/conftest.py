import pytest

from support.viewing import plant_run


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Shared, so no test may change it."""
    return plant_run(tmp_path_factory.mktemp("viewer") / "planted")
