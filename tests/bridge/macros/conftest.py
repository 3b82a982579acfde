import pytest

from pyfijimorph.bridge.macros.runner import MacroRunner


@pytest.fixture(scope="session")
def runner():
    with MacroRunner() as runner:
        yield runner
