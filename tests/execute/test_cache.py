"""The cache's entry formats."""

from dataclasses import asdict

import numpy as np
import pytest

from pyfijimorph.execute.cache import Cache, JsonFormat, ResultFormat
from pyfijimorph.execute.results import TileResult

TILE_FORMAT = ResultFormat(TileResult)
TILE_RESULT = TileResult(
    features={"Count": 2.0, "Mean": np.nan},
    object_values=np.array([[1.5, 1], [2.5, -1]]),
    object_columns=["X", "kind"],
    object_categories={"kind": ["negative", "positive"]},
    attachments={"index.json": b"\x00\xff", "geojson": b"attached"},
    tissue_fraction=0.25,
    overview=b"jpeg",
    geojson=b"{}",
)


def test_result_round_trips_through_cache(tmp_path):
    Cache(tmp_path).save("key", TILE_FORMAT, TILE_RESULT)
    loaded = Cache(tmp_path).load("key", TILE_FORMAT)
    np.testing.assert_equal(asdict(loaded), asdict(TILE_RESULT))
    assert loaded.build_object_table()["kind"].fillna("").to_dict() == {1: "positive", 2: ""}


@pytest.mark.parametrize(
    ("entry_format", "value"), [(TILE_FORMAT, TILE_RESULT), (JsonFormat(), {"size": [3, 4]})]
)
def test_load_returns_none_for_missing_or_truncated_entry(tmp_path, entry_format, value):
    cache = Cache(tmp_path)
    assert cache.load("key", entry_format) is None
    cache.save("key", entry_format, value)
    assert cache.load("key", entry_format) is not None
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-5])
    assert cache.load("key", entry_format) is None


def test_cache_without_directory_stores_nothing():
    cache = Cache(None)
    cache.save("key", TILE_FORMAT, TILE_RESULT)
    assert cache.load("key", TILE_FORMAT) is None
