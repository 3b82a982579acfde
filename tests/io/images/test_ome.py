"""Tests of OME-TIFF metadata and multi-file images."""

import numpy as np
import pytest
import tifffile

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError
from tests.helpers import generate_discs

BRIGHT_OBJECT_OPTIONS = {"recipe": "rats", "settings": {"rats.objects": "bright"}}


def make_ome_xml(images, file_uuid):
    """Return OME-XML for `images`, each a list of the file names of its channels."""
    xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{file_uuid}">'
    for index, files in enumerate(images):
        xml += (
            f'<Image ID="Image:{index}"><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="128" '
            f'SizeY="96" SizeC="{len(files)}" SizeZ="1" SizeT="1" PhysicalSizeX="0.5">'
        )
        for channel, name in enumerate(files):
            xml += f'<TiffData IFD="0" FirstC="{channel}" PlaneCount="1">'
            xml += f'<UUID FileName="{name}">urn:uuid:{name}</UUID></TiffData>'
        xml += "</Pixels></Image>"
    return xml + "</OME>"


def write_file_set(directory, images, companion=None):
    directory.mkdir(exist_ok=True)
    for index, name in enumerate(name for files in images for name in files):
        xml = make_ome_xml(images, name)
        if companion:
            (directory / companion).write_text(make_ome_xml(images, companion))
            xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{name}"><BinaryOnly '
            xml += f'MetadataFile="{companion}"/></OME>'
        tifffile.imwrite(
            directory / name,
            generate_discs(high=100 + 40 * index)[0],
            description=xml,
            metadata=None,
        )


@pytest.mark.parametrize("companion", [None, "set.companion.ome"])
def test_run_treats_multi_file_image_as_one_sample(tmp_path, companion):
    files = [[f"{stem}_C{channel}.ome.tif" for channel in (0, 1)] for stem in "ab"]
    write_file_set(directory := tmp_path / "in", files, companion)
    original = pfm.run(directory, tmp_path / "out", channel=2, **BRIGHT_OBJECT_OPTIONS).features
    assert list(original["image"]) == ["a_C0.ome.tif", "b_C0.ome.tif"]
    image = pfm.read_image(directory / "b_C1.ome.tif")
    assert (list(image.pixels[25, 25] // 20 * 20), image.pixel_size) == ([180, 220], 0.5)

    with tifffile.TiffFile(directory / "a_C1.ome.tif") as file:
        description = file.pages[0].description
    tifffile.imwrite(
        directory / "a_C1.ome.tif", generate_discs(2)[0], description=description, metadata=None
    )
    changed = pfm.run(directory, tmp_path / "out", channel=2, **BRIGHT_OBJECT_OPTIONS).features
    assert list(changed["Total Area"] != original["Total Area"]) == [True, False]

    (directory / "b_C0.ome.tif").unlink()
    with pytest.raises(InputError, match=r"in b_C0\.ome\.tif, which is missing"):
        pfm.read_image(directory / "b_C1.ome.tif")
    assert pfm.read_image(directory / "a_C0.ome.tif").pixels.shape == (96, 128, 2)


def test_read_image_opens_renamed_file(tmp_path):
    write_file_set(tmp_path, [["a.ome.tif"]])
    renamed = (tmp_path / "a.ome.tif").rename(tmp_path / "b.tif")
    np.testing.assert_array_equal(pfm.read_image(renamed).pixels, generate_discs(high=100)[0])


def test_read_image_uses_spacing_of_each_series(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as file:
        for size in (2.0, None, 0.25):
            file.write(generate_discs()[0], metadata={"PhysicalSizeX": size} if size else {})
    assert [pfm.read_image(path, plane=plane).pixel_size for plane in (1, 2, 3)] == [2, None, 0.25]
