"""Grouping of images that span several files."""

import re
from contextlib import suppress
from pathlib import Path

from pyfijimorph.io.images.formats import TIFF_SUFFIXES, is_dicom

# The sibling file or directory that contains the pixel data; `{}` is the main file's stem.
_SIDECAR_TEMPLATES = {".ics": "{}.ids", ".mrxs": "{}", ".oif": "{}.oif.files", ".vsi": "_{}_"}


def group_image_files(files: dict[str, Path]) -> dict[str, list[Path]]:
    """Map each image name in `files` to its main file followed by its sidecar files.

    An image that spans several of `files` is listed once.
    """
    sidecars = {name: _find_sidecar_files(path) for name, path in files.items()}
    claimed: set[Path] = set()
    groups = {}
    # A DICOM slide is named after its finest level, which is its largest file.
    sizes = {
        name: path.stat().st_size
        for name, path in files.items()
        if sidecars[name] and is_dicom(path)
    }
    for name in sorted(files, key=lambda name: (not sidecars[name], -sizes.get(name, 0))):
        if files[name] not in claimed:
            groups[name] = [files[name], *sidecars[name]]
            claimed.update(sidecars[name])
    return {name: groups[name] for name in files if name in groups}


def _find_sidecar_files(path: Path) -> list[Path]:
    """Return the other files that contain data of the image at `path`."""
    if template := _SIDECAR_TEMPLATES.get(path.suffix.lower()):
        sidecar = path.with_name(template.format(path.stem))
        return sorted(entry for entry in (sidecar, *sidecar.rglob("*")) if entry.is_file())
    if path.suffix.lower() in TIFF_SUFFIXES:
        import tifffile

        from pyfijimorph.io.images.ome import read_ome_metadata

        with suppress(Exception), tifffile.TiffFile(path) as tiff:  # reading reports the error
            metadata = read_ome_metadata(path, tiff)
            return metadata.sidecar_files if metadata else []
    elif path.suffix.lower() == ".vms":
        with suppress(OSError):
            names = re.findall(r"(?m)^\w*(?:File|Image)[^=]*=(.+)$", path.read_text("latin-1"))
            return [path.parent / name.strip() for name in names]
    elif is_dicom(path):
        from pyfijimorph.io.images.dicom_slides import list_slide_instances

        with suppress(OSError):
            return [item.path for item in list_slide_instances(path) if item.path != path]
    return []
