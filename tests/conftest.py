"""Fixtures and hooks for the whole test suite."""

import os
import re
import shutil
from importlib.util import find_spec

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.embedded.engine import EMBEDDED
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import FIJI_HOME, save_image

# PyTorch reads this on import, and some tests import it before the package sets it.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

# The skip reasons that --no-other-skips accepts: what CI can't install.
ALLOWED_SKIP_REASON = re.compile(r"FIJI_HOME|this Fiji|public data|Java of its own")


def pytest_addoption(parser):
    parser.addoption(
        "--no-other-skips",
        action="store_true",
        help="Fail a test that skips for any reason but missing Fiji or public data.",
    )


@pytest.hookimpl(tryfirst=True)  # before -m selects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in item.fixturenames:
            item.add_marker("browser")
        if item.get_closest_marker("pytorch") and not find_spec("torch"):
            item.add_marker(pytest.mark.skip(reason="the cnn extra is absent"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    is_unexpected_skip = report.skipped and not ALLOWED_SKIP_REASON.search(str(report.longrepr))
    if is_unexpected_skip and item.config.getoption("--no-other-skips"):
        report.outcome = "failed"
        report.longrepr = str(report.longrepr)
    return report


@pytest.fixture(scope="session", autouse=True)
def default_environment():
    """Unset the variables that select Fiji or print tracebacks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("FIJI_HOME", raising=False)
        patch.delenv("PYFIJIMORPH_DEBUG", raising=False)
        yield


@pytest.fixture(scope="session")
def fiji():
    if not FIJI_HOME:
        pytest.skip("FIJI_HOME is not set")
    with pfm.Fiji(FIJI_HOME) as engine:
        yield engine


@pytest.fixture(params=["embedded", "fiji"])
def engine(request):
    return EMBEDDED if request.param == "embedded" else request.getfixturevalue("fiji")


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A read-only directory with twelve small fields in images/CLASS/, masks/ and labels.csv."""
    directory = tmp_path_factory.mktemp("study")
    rows = ["image,class,group"]
    for seed in range(12):
        class_name = ("benign", "malignant")[seed % 2]
        file_name = f"{seed:02}.png"
        rgb, labels = generate_tissue_field(seed, atypia=2 * (seed % 2), shape=(160, 192))
        save_image(directory / "images" / class_name / file_name, rgb)
        save_image(
            directory / "masks" / class_name / file_name, (labels > 0).astype(np.uint8) * 255
        )
        rows.append(f"{file_name},{class_name},patient{seed % 6}")
    (directory / "labels.csv").write_text("\n".join(rows))
    return directory


@pytest.fixture
def images(study, tmp_path):
    """A writable copy of the study's images."""
    return shutil.copytree(study / "images", tmp_path / "images")
