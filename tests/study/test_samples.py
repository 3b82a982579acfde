"""Tests of files with several samples, and of samples with several files."""

import json

import numpy as np
import pandas as pd
import pytest
import tifffile

import pyfijimorph as pfm
from pyfijimorph.bridge.formats.shapes import read_shapes
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.notices import collect_notices, get_notices
from pyfijimorph.execute.tasks import ImageSource
from pyfijimorph.io.images.planes import Plane
from pyfijimorph.options.jobs import RunOptions
from pyfijimorph.study.labelling import attach_labels
from pyfijimorph.study.overrides import resolve_recipe
from pyfijimorph.study.study import Study
from tests.helpers import generate_discs, save_image
from tests.io.images import writers

STACKS = np.random.default_rng(0).integers(0, 4096, (2, 2, 3, 2, 8, 10), np.uint16)  # PTZCYX
STACK_NAMES = [f"a.lif#{series}#t{t}" for series in writers.SERIES_NAMES for t in (1, 2)]
RECIPE = pfm.Recipe(name="otsu", steps=[{"step": "otsu"}, {"step": "analyze_particles"}])


def create_study(images, **arguments):
    options = RunOptions(images, "unused", fiji=False, **arguments)
    study = Study.from_inputs(images, resolve_recipe(options, RECIPE), options)
    return attach_labels(study, options)


def read_samples(study):
    """Return the pixels of all samples, with axes (sample, C, Y, X)."""
    files = [ImageSource.from_study(study, name).file for name in study.images]
    return np.array([np.moveaxis(file.read(Plane.read_image).pixels, 2, 0) for file in files])


@pytest.fixture
def lif_path(tmp_path):
    (tmp_path / "images").mkdir()
    writers.write_lif(path := tmp_path / "images" / "a.lif", STACKS)
    return path


@pytest.mark.parametrize(
    ("options", "names", "expected"),
    [
        ({"z_project": "max"}, STACK_NAMES, STACKS.max(axis=2)),
        ({"z_slice": 2}, STACK_NAMES, STACKS[:, :, 1]),
        ({"plane": "all"}, [f"{name}#z{z}" for name in STACK_NAMES for z in (1, 2, 3)], STACKS),
        ({"z_slice": 1, "series": "r*"}, STACK_NAMES[2:], STACKS[1, :, 0]),
        ({"z_slice": 1, "series": [1]}, STACK_NAMES[:2], STACKS[0, :, 0]),
        ({"plane": 5}, ["a.lif"], STACKS[0, 1, 1]),
    ],
)
def test_study_has_sample_for_each_series_and_time_point(lif_path, options, names, expected):
    study = create_study(lif_path, **options)
    assert list(study.images) == names
    np.testing.assert_array_equal(read_samples(study), expected.reshape(-1, *STACKS.shape[3:]))
    assert len(names) == 1 or set(study.sample_labels["group"]) == {"a.lif"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--z-project.*--z-slice 1 to 3.*--plane all"),
        ({"z_slice": 4}, "from 1 to 3 for a.lif#Left#t1; received 4"),
        ({"z_slice": 1, "series": "x"}, "matches no series; they are Left, Right"),
        ({"z_slice": 1, "plane": 1}, "can't be combined"),
    ],
)
def test_study_rejects_missing_or_invalid_selection(lif_path, options, message):
    with pytest.raises(InputError, match=message):
        read_samples(create_study(lif_path, **options))


def test_projection_of_time_series_needs_explicit_setting(tmp_path):
    writers.write_lif(path := tmp_path / "a.lif", STACKS[:1, :, :1])
    with pytest.raises(InputError, match="time series with no z axis"):
        read_samples(create_study(path, z_project="max"))
    study = create_study(path, z_project="max", settings={"input.project_time": True})
    np.testing.assert_array_equal(read_samples(study), STACKS[:1, :, 0].max(axis=1))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"labels": {"a": "x"}}, "xxxx"),
        ({"labels": {"a.lif#Left": "x", "a#right": "y"}}, "xxyy"),
        ({"pattern": r"(?P<class>\w)\.lif$"}, "aaaa"),
        ({"pattern": r"#(?P<class>[LR])"}, "LLRR"),
    ],
)
def test_labels_apply_to_file_or_series(lif_path, options, expected):
    labels = create_study(lif_path, z_slice=1, **options).sample_labels
    assert "".join(labels["class"]) == expected
    assert set(labels["group"]) == {"a.lif"}


def test_annotation_pairs_with_most_specific_samples_of_one_series(lif_path, tmp_path):
    mask = np.ones((8, 10), np.uint8)
    for name in ("a#Left", "a#Right", "a.lif#Right#t2"):
        save_image(tmp_path / "masks" / f"{name}.png", mask)
    masks = create_study(lif_path, z_slice=1, masks=tmp_path / "masks").companions["masks"]
    assert [masks[name].stem for name in STACK_NAMES] == [
        *["a#Left"] * 2,
        *["a#Right", "a.lif#Right#t2"],
    ]
    save_image(tmp_path / "masks" / "a.png", mask)
    with pytest.raises(InputError, match="name it after one of them"):
        create_study(lif_path, z_slice=1, masks=tmp_path / "masks")


def test_shapes_on_any_slice_apply_to_projection_of_their_time_point(lif_path, tmp_path):
    square = {"type": "Polygon", "coordinates": [[[0, 0], [4, 0], [4, 4], [0, 4], [0, 0]]]}
    feature = {"type": "Feature", "geometry": {**square, "plane": {"z": 2, "t": 1}}}
    (path := tmp_path / "a.geojson").write_text(json.dumps(feature))
    study = create_study(lif_path, z_project="max", series="Left")
    files = [ImageSource.from_study(study, name).file for name in study.images]
    indices = [file.read(lambda plane: plane.index) for file in files]
    assert [len(read_shapes(path, (8, 10), index)) for index in indices] == [0, 1]


def test_pattern_joins_channel_files(tmp_path):
    pixels = STACKS[:, 0, 0].astype(np.uint8)
    for index, stem in enumerate(("ctrl", "drug")):
        save_image(tmp_path / f"{stem}_ch2.png", pixels[index, 0])
        in_green = pixels[index, 1][..., None] * np.uint8([0, 1, 0])
        save_image(tmp_path / f"{stem}_ch10.png", in_green)
    pattern = r"(?P<class>\w+)_(?P<channel>\w+)"
    study = create_study(tmp_path, pattern=pattern)
    assert study.sample_labels["class"].to_dict() == {
        "ctrl_ch2.png": "ctrl",
        "drug_ch2.png": "drug",
    }
    np.testing.assert_array_equal(read_samples(study), pixels)
    source = ImageSource.from_study(study, "ctrl_ch2.png")
    assert source.file.read(Plane.read_image).channel_names == ("ch2", "ch10")
    assert [path.name for path in source.input_files] == ["ctrl_ch2.png", "ctrl_ch10.png"]
    (tmp_path / "drug_ch10.png").unlink()
    with pytest.raises(InputError, match=r"drug_ch2\.png has no file for channel ch10"):
        create_study(tmp_path, pattern=pattern)


def test_study_names_every_unread_image(tmp_path):
    unread_names = ["b.isyntax", "c.nii.gz", "d.heic", "e.avi", "f.kfb", "g.unknown"]
    for name in (*unread_names, "notes.txt"):
        (tmp_path / name).write_bytes(b"II*\0" if name == "g.unknown" else b"text")
    with pytest.raises(InputError, match=r"No images.*b\.isyntax"):
        create_study(tmp_path)
    writers.write_mirax(tmp_path / "a.mrxs", np.zeros((32, 32, 3), np.uint8))
    with collect_notices():
        create_study(tmp_path)
        (notice,) = get_notices()
    assert notice.endswith(f"OME-TIFF: {', '.join(unread_names)}.")


def test_file_hash_of_zarr_store_depends_on_its_chunks(tmp_path):
    hashes = set()
    for pixels in (STACKS, STACKS + 1):
        writers.write_ome_zarr(path := tmp_path / "a.zarr", pixels)
        hashes.add(create_study(path).get_file_hash(path))
    assert len(hashes) == 2


def test_run_gives_same_table_in_every_format_and_slide_agrees(tmp_path):
    discs = np.array([generate_discs(seed, 200, 900 + seed, np.uint16)[0] for seed in range(4)])
    pixels = discs.reshape(1, 2, 1, 2, *discs.shape[1:])
    (images := tmp_path / "images").mkdir()
    writers.write_ome_tiff(images / "a.ome.tif", pixels)
    for suffix in ("lif", "nd2", "oif"):
        getattr(writers, f"write_{suffix}")(images / f"a.{suffix}", pixels)
    writers.write_ome_zarr(images / "a.zarr", pixels)
    metadata = {"axes": "TZCYX", "unit": "um", "finterval": 0.5, "tunit": "min"}
    metadata["Labels"] = [*writers.CHANNEL_NAMES] * 2
    tifffile.imwrite(images / "b.tif", pixels[0], imagej=True, resolution=(2, 2), metadata=metadata)
    options = {"recipe": RECIPE, "channel": "gfp", "fiji": False, "workers": 1}

    result = pfm.run(images, tmp_path / "run", **options)
    features = result.features.set_index("image").drop(columns="group")
    assert len(features) == 12 and len(features.drop_duplicates()) == 2
    row = result.images.set_index("image").loc["b.tif#t2"]
    assert (row["time_point"], row["time"], row["channel_names"]) == (2, 30, "DAPI; GFP")
    assert "DAPI; GFP" in (tmp_path / "run" / "report.html").read_text("utf-8")

    slides = pfm.slide(images / "a.nd2", tmp_path / "slide", **options)
    expected = result.particles[result.particles["image"].str.startswith("a.nd2")]
    columns = ["image", "X", "Y", "Area", "Mean"]
    pd.testing.assert_frame_equal(
        slides.particles[columns], expected[columns].reset_index(drop=True)
    )
