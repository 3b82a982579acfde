"""Image format detection."""

import os
from contextlib import suppress
from pathlib import Path

TIFF_SUFFIXES = frozenset(".tif .tiff .btf .tf2 .tf8 .svs .ndpi .qptiff .bif .scn".split())
DICOM_SUFFIXES = frozenset({".dcm", ".dicom"})
PILLOW_SUFFIXES = frozenset(".png .jpg .jpeg .bmp .gif .pgm .ppm .pnm .webp .jp2".split())
VENDOR_SUFFIXES = frozenset(
    ".czi .lsm .zvi .nd2 .lif .lof .scn .oib .oif .oir .vsi .mrxs .vms .vmu .svslide .ims .ics "
    ".dv .r3d .stk .pic .ipl .sld .flex .obf .msr .nrrd .mrc .dm3 .dm4 .fits".split()
)
IMAGE_SUFFIXES = TIFF_SUFFIXES | DICOM_SUFFIXES | PILLOW_SUFFIXES | VENDOR_SUFFIXES | {".zarr"}
# Formats that contain images, and that no reader here opens.
_UNREAD_SUFFIXES = frozenset(
    ".isyntax .i2syntax .kfb .sdpc .tmap .mdsx .rts .zif .szi .dzi .mcd .im3 .vsf .ets .ids .ndpis "
    ".xlef .xlif .lei .sldy .mvd2 .dcimg .ipw .al3d .lms .zex .cxd .sif .spe .ser .seq .ptu .sdt "
    ".heic .heif .avif .jxl .jxr .jpe .jfif .j2k .jpx .jpf .psd .psb .xcf .tga .pbm .pcx .exr .hdr "
    ".dng .cr2 .cr3 .nef .arw .orf .raf .rw2 .raw .nii .mha .mhd .nhdr .img .n5 .h5 .hdf5 .npy "
    ".avi .mov .mp4 .mkv .wmv".split()
)
_ZARR_METADATA_FILES = (".zgroup", ".zarray", "zarr.json")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_tiff(path: Path) -> bool:
    """Return whether `path` starts with a TIFF or BigTIFF signature."""
    with path.open("rb") as file:
        return file.read(4) in _TIFF_MAGIC


def is_zarr(path: Path) -> bool:
    """Return whether `path` is the directory of a Zarr group or array."""
    return any(os.path.isfile(path / name) for name in _ZARR_METADATA_FILES)  # noqa: PTH113


def looks_like_image(path: Path) -> bool:
    """Return whether `path`, which has none of `IMAGE_SUFFIXES`, probably contains an image."""
    *_, inner_suffix, suffix = ["", "", *map(str.lower, path.suffixes)]
    if suffix in (".gz", ".bz2", ".zip") and inner_suffix in IMAGE_SUFFIXES | _UNREAD_SUFFIXES:
        return True
    if suffix in _UNREAD_SUFFIXES or not path.is_file():
        return suffix in _UNREAD_SUFFIXES
    with suppress(OSError), path.open("rb") as file:
        header = file.read(132)
        is_dicom_image = header[128:] == b"DICM" and path.name != "DICOMDIR"
        return is_dicom_image or header.startswith((*_TIFF_MAGIC, b"\x89PNG", b"\xff\xd8\xff"))
    return False


def is_dicom(path: Path) -> bool:
    """Return whether `path` has a DICOM suffix, or a DICOM signature and no alphabetic suffix."""
    if path.suffix.lower() in DICOM_SUFFIXES:
        return True
    if path.suffix[1:].isalpha() or not path.is_file():  # scanners name files IM0001 or by UID
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" and path.name != "DICOMDIR"
