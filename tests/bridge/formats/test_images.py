"""Tests of the Bio-Formats fallback, with ICS files, which are simple to write."""

import numpy as np
import pytest

import pyfijimorph as pfm
from tests.helpers import FIJI_HOME, generate_discs, needs_fiji

pytestmark = [needs_fiji, pytest.mark.slow]
STACK = np.array(
    [
        [generate_discs(z, 100, 900 * (channel + 1), "<u2")[0] for z in range(3)]
        for channel in range(2)
    ]
)


def write_ics(path, stack):
    fields = {
        "ics_version": "1.0",
        "filename": path.stem,
        "layout parameters": "5",
        "layout order": "bits x y z ch",
        "layout sizes": "16 128 96 3 2",
        "representation format": "integer",
        "representation sign": "unsigned",
        "representation compression": "uncompressed",
        "representation byte_order": "1 2",
        "parameter scale": "1 0.3 0.3 1 1",
        "parameter units": "bits micrometers micrometers micrometers undefined",
    }
    lines = ["\t".join(f"{key} {value}".split()) for key, value in fields.items()]
    path.write_text("\t\n" + "\n".join(lines) + "\n")
    path.with_suffix(".ids").write_bytes(stack.tobytes())
    return path


def test_read_image_reads_channels_plane_and_spacing(tmp_path):
    path = write_ics(tmp_path / "né à.ics", STACK)
    image = pfm.read_image(path, plane=2, fiji=FIJI_HOME)
    np.testing.assert_array_equal(image.pixels, np.moveaxis(STACK[:, 1], 0, 2))
    assert image.pixel_size == pytest.approx(0.3) and not image.is_rgb
    with pytest.raises(ValueError, match="--plane 1 to 3"):
        pfm.read_image(path, fiji=FIJI_HOME)


@pytest.mark.parametrize("job", [pfm.run, pfm.slide])
def test_job_reads_vendor_file_and_reports_invalid_one(tmp_path, job):
    write_ics(tmp_path / "a.ics", STACK)
    (tmp_path / "b.czi").write_bytes(b"no microscope wrote this" * 9)
    recipe = pfm.Recipe(name="otsu", steps=[{"step": "otsu"}, {"step": "analyze_particles"}])
    result = job(tmp_path, tmp_path / "out", recipe=recipe, z_slice=1, channel=2, fiji=FIJI_HOME)
    assert list(result.particles["Mean"]) == pytest.approx([1834] * 3, rel=0.01)
    assert list(result.failures) == ["b.czi"] and "Bio-Formats" in result.failures["b.czi"]
