"""Minimal writers of vendor formats. Each takes uint8 or uint16 pixels with axes PTZCYX."""

import struct
from xml.etree.ElementTree import Element, SubElement, tostring

import imagecodecs
import numpy as np
import pydicom
import tifffile
import zarr

PIXEL_SIZE = 0.5  # µm
TIME_INTERVAL = 30.0  # s
CHANNEL_NAMES = ("DAPI", "GFP")
SERIES_NAMES = ("Left", "Right")


def write_ome_tiff(path, pixels, is_rgb=False):
    metadata = {"PhysicalSizeX": PIXEL_SIZE, "PhysicalSizeY": PIXEL_SIZE}
    with tifffile.TiffWriter(path, ome=True) as file:
        for name, stack in zip(SERIES_NAMES, pixels, strict=False):
            if is_rgb:
                file.write(np.moveaxis(stack[0, 0], 0, 2), metadata=metadata)
                continue
            channels = {"Channel": {"Name": list(CHANNEL_NAMES)}, "TimeIncrement": TIME_INTERVAL}
            file.write(stack, metadata={**metadata, **channels, "axes": "TZCYX", "Name": name})
        file.write(np.zeros((9, 9), np.uint8), metadata={"Name": "label image"})


def write_czi(path, pixels, is_rgb=False):
    from pylibCZIrw import czi

    with czi.create_czi(str(path)) as file:
        for scene, t, z in np.ndindex(pixels.shape[:3]):
            channels = np.moveaxis(pixels[scene, t, z], 0, 2)
            frames = [channels[..., ::-1]] if is_rgb else np.dsplit(channels, channels.shape[2])
            for channel, frame in enumerate(frames):
                plane = {"T": t, "Z": z, "C": channel}
                file.write(frame.copy(), location=(1000 * scene - 7, 5), plane=plane, scene=scene)
        names = None if is_rgb else dict(enumerate(CHANNEL_NAMES))
        file.write_metadata(channel_names=names, scale_x=PIXEL_SIZE / 1e6, scale_y=PIXEL_SIZE / 1e6)


def write_ome_zarr(path, pixels, is_rgb=False, zarr_format=2):
    """Write a plate with one well for each position."""
    root = zarr.open_group(str(path), mode="w", zarr_format=zarr_format)

    def set_metadata(group, metadata):
        group.attrs.update({"ome": metadata} if zarr_format == 3 else metadata)

    axes = [{"name": "t", "type": "time", "unit": "minute"}, {"name": "z", "type": "space"}]
    axes += [{"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "yx"]
    scale = [TIME_INTERVAL / 60, 1, 1, PIXEL_SIZE * 1000, PIXEL_SIZE * 1000]
    dataset = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": scale}]}
    channels = [] if is_rgb else [{"label": name} for name in CHANNEL_NAMES]
    wells = [f"A/{number}" for number in range(1, len(pixels) + 1)]
    set_metadata(root, {"plate": {"wells": [{"path": well} for well in wells]}})
    for well, stack in zip(wells, pixels, strict=True):
        set_metadata(root.create_group(well), {"well": {"images": [{"path": "0"}]}})
        image = root.create_group(f"{well}/0")
        multiscale = {"axes": axes, "datasets": [dataset]}
        set_metadata(image, {"multiscales": [multiscale], "omero": {"channels": channels}})
        image.create_array("0", data=stack, chunks=(1, 1, *stack.shape[2:]))


def write_lif(path, pixels, is_rgb=False):
    root = Element("LMSDataContainerHeader", Version="2")
    children = SubElement(SubElement(root, "Element", Name="project"), "Children")
    blocks = b""
    for name, stack in zip(SERIES_NAMES, pixels, strict=False):
        stored = np.moveaxis(stack[:, :, ::-1], 2, 4).copy() if is_rgb else stack.copy()
        strides = dict(zip("TZYXC" if is_rgb else "TZCYX", stored.strides, strict=True))
        sizes = dict(zip("TZCYX", stack.shape, strict=True))
        element = SubElement(children, "Element", Name=name, UniqueID=name)
        image = SubElement(SubElement(SubElement(element, "Data"), "Image"), "ImageDescription")
        channels = SubElement(image, "Channels")
        for index in range(sizes["C"]):
            attributes = {"DataType": 0, "Resolution": 8 * stack.itemsize, "Min": 0, "Max": 255}
            attributes |= {"ChannelTag": 3 - index if is_rgb else 0, "BitInc": 0}
            attributes |= {"BytesInc": index * strides["C"], "LUTName": "Gray", "IsLUTInverted": 0}
            attributes |= {"NameOfMeasuredQuantity": "", "Unit": ""}
            channel = SubElement(channels, "ChannelDescription", _format_values(attributes))
            if not is_rgb:
                dye = SubElement(channel, "ChannelProperty")
                SubElement(dye, "Key").text = "DyeName"
                SubElement(dye, "Value").text = f"Leica/{CHANNEL_NAMES[index]}"
        dimensions = SubElement(image, "Dimensions")
        for number, axis in enumerate("XYZT", 1):
            step, unit = (TIME_INTERVAL, "s") if axis == "T" else (PIXEL_SIZE / 1e6, "m")
            attributes = {"DimID": number, "NumberOfElements": sizes[axis], "Origin": 0}
            attributes |= {"Length": step * (sizes[axis] - 1), "Unit": unit}
            attributes |= {"BytesInc": strides[axis], "BitInc": 0}
            if sizes[axis] > 1:
                SubElement(dimensions, "DimensionDescription", _format_values(attributes))
        SubElement(element, "Memory", Size=str(stored.nbytes), MemoryBlockID=name)
        header = struct.pack("<BQBI", 42, stored.nbytes, 42, len(name)) + name.encode("utf-16-le")
        blocks += struct.pack("<II", 0x70, len(header)) + header + stored.tobytes()
    xml = tostring(root, "unicode").encode("utf-16-le")
    path.write_bytes(struct.pack("<IIBI", 0x70, len(xml) + 5, 42, len(xml) // 2) + xml + blocks)


def _format_values(attributes):
    return {name: str(value) for name, value in attributes.items()}


def write_oif(path, pixels, is_rgb=False):
    """Write the first position; the format has only one, and no colour."""
    sections = {
        "ProfileSaveInfo": {"Name": '"FileInformation"', "Version": '"1.0.0.0"'},
        "Reference Image Parameter": {
            **dict.fromkeys(("WidthConvertValue", "HeightConvertValue"), PIXEL_SIZE),
            **dict.fromkeys(("WidthUnit", "HeightUnit"), '"um"'),
        },
    }
    for number, name in enumerate(CHANNEL_NAMES, 1):
        sections[f"Channel {number} Parameters"] = {"DyeName": f'"{name}"'}
    lines = []
    for section, values in sections.items():
        lines += [f"[{section}]", *(f"{key}={value}" for key, value in values.items())]
    path.write_bytes("\r\n".join(lines).encode("utf-16"))
    (directory := path.with_name(f"{path.name}.files")).mkdir()
    for t, z, c in np.ndindex(pixels.shape[1:4]):
        name = f"s_C{c + 1:03}Z{z + 1:03}T{t + 1:03}.tif"
        tifffile.imwrite(directory / name, pixels[0, t, z, c])
    tifffile.imwrite(directory / "s_C001-R001.tif", np.zeros((9, 9), np.uint8))


def _encode_nd2_value(name, value):
    """Encode `value` in ND2's binary key-value format."""
    encoded_name = bytes([len(name) + 1]) + f"{name}\0".encode("utf-16-le")
    if isinstance(value, dict):
        items = b"".join(_encode_nd2_value(*item) for item in value.items())
        length = 13 + len(encoded_name) + len(items)
        header = b"\x0b" + encoded_name + struct.pack("<IQ", len(value), length)
        return header + items + bytes(8 * len(value))
    if isinstance(value, str):
        return b"\x08" + encoded_name + f"{value}\0".encode("utf-16-le")
    type_code, layout = {bool: (1, "?"), int: (3, "<I"), float: (6, "<d")}[type(value)]
    return bytes([type_code]) + encoded_name + struct.pack(layout, value)


def _make_nd2_experiment(position_count, time_count, slice_count):
    """Nest the loops as a time-lapse does: time, then position, then slice."""
    points = {
        f"i{index:010}": {"dPosX": 0.0, "dPosY": 0.0, "dPosZ": 0.0, "dPFSOffset": 0.0}
        | {"dPosName": SERIES_NAMES[index]}
        for index in range(position_count)
    }
    timing = dict.fromkeys(("dStart", "dPeriod", "dDuration"), 0.0)
    timing |= dict.fromkeys(("dAvgPeriodDiff", "dMaxPeriodDiff", "dMinPeriodDiff"), 0.0)
    depths = {"dZLow": 0.0, "dZHigh": 1.0, "dZHome": 0.0, "dZStep": 1.0, "iType": 2}
    loops = {
        4: {"uiCount": slice_count, **depths},
        2: {"uiCount": position_count, "Points": points, "bUseZ": False},
        1: {"uiCount": time_count, **timing},
    }
    experiment = {}
    for loop_type, parameters in loops.items():
        inner = {"ppNextLevelEx": {"i0000000000": experiment}} if experiment else {}
        experiment = {"eType": loop_type, "uLoopPars": parameters, **inner}
    return experiment


def write_nd2(path, pixels, is_rgb=False):
    position_count, time_count, slice_count, channel_count, height, width = pixels.shape
    frames = (pixels[:, :, :, ::-1] if is_rgb else pixels).transpose(1, 0, 2, 4, 5, 3)
    rows = frames.reshape(-1, height, width * channel_count)
    rows = np.pad(rows, [(0, 0), (0, 0), (0, -rows.shape[2] % 4)])  # rows are padded
    planes = {
        f"a{index}": {"uiCompCount": 3 if is_rgb else 1, "uiSampleIndex": 0, "sDescription": name}
        | {"pFluorescentProbe": {"m_sName": name}}
        for index, name in enumerate(["RGB"] if is_rgb else CHANNEL_NAMES)
    }
    picture = {"dCalibration": PIXEL_SIZE, "bCalibrated": True, "dAspect": 1.0}
    picture["sPicturePlanes"] = {"uiCount": len(planes), "sPlaneNew": planes}
    attributes = {"uiWidth": width, "uiHeight": height, "uiWidthBytes": rows[0, 0].nbytes}
    attributes |= {"uiComp": channel_count, "uiSequenceCount": len(rows)}
    attributes |= dict.fromkeys(("uiBpcInMemory", "uiBpcSignificant"), 8 * pixels.itemsize)
    times = np.arange(time_count).repeat(position_count * slice_count) * TIME_INTERVAL * 1000
    experiment = _make_nd2_experiment(position_count, time_count, slice_count)
    chunks = {
        "ImageAttributesLV!": _encode_nd2_value("SLxImageAttributes", attributes),
        "ImageMetadataLV!": _encode_nd2_value("SLxExperiment", experiment),
        "ImageMetadataSeqLV|0!": _encode_nd2_value("SLxPictureMetadata", picture),
        "CustomData|AcqTimesCache!": times.tobytes(),
        **{f"ImageDataSeq|{index}!": bytes(8) + row.tobytes() for index, row in enumerate(rows)},
    }

    def encode_chunk(name, data, name_size=32):
        header = struct.pack("<IIQ", 0x0ABECEDA, name_size, len(data))
        return header + name.encode().ljust(name_size, b"\0") + data

    version = b"Ver3.0".ljust(64, b"\0")
    content = bytearray(encode_chunk("ND2 FILE SIGNATURE CHUNK NAME01!", version))
    chunk_map = b""
    for name, data in chunks.items():
        chunk_map += name.encode() + struct.pack("<QQ", len(content), len(data))
        content += encode_chunk(name, data, name_size=4072)
    chunk_map += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    path.write_bytes(content + encode_chunk("ND2 FILEMAP SIGNATURE NAME 0001!", chunk_map))


# The slide writers take one (H, W, 3) uint8 image, whose sides are multiples of TILE_SIZE.

TILE_SIZE = 32
_TILED = {"tile": (TILE_SIZE, TILE_SIZE), "compression": "zlib", "metadata": None}


def _split_tiles(rgb):
    rows = np.vsplit(rgb, len(rgb) // TILE_SIZE)
    return [tile for row in rows for tile in np.hsplit(row, rgb.shape[1] // TILE_SIZE)]


def write_dicom_slide(path, rgb, series_uid="1.2.3", flavour="VOLUME", is_sparse=False):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.VLWholeSlideMicroscopyImageStorage
    dataset.ImageType = ["ORIGINAL", "PRIMARY", flavour, "NONE"]
    dataset.TotalPixelMatrixRows, dataset.TotalPixelMatrixColumns = rgb.shape[:2]
    if series_uid:
        dataset.SeriesInstanceUID = series_uid
    groups = pydicom.Dataset()
    groups.PixelMeasuresSequence = [pydicom.Dataset()]
    groups.PixelMeasuresSequence[0].PixelSpacing = [PIXEL_SIZE / 1000] * 2
    dataset.SharedFunctionalGroupsSequence = [groups]
    dataset.DimensionOrganizationType = "TILED_SPARSE" if is_sparse else "TILED_FULL"
    tiles = _split_tiles(rgb)
    if is_sparse:
        tiles.reverse()
        dataset.PerFrameFunctionalGroupsSequence = [pydicom.Dataset() for _ in tiles]
        for index, groups in enumerate(reversed(dataset.PerFrameFunctionalGroupsSequence)):
            row, column = divmod(index, rgb.shape[1] // TILE_SIZE)
            position = pydicom.Dataset()
            position.RowPositionInTotalImagePixelMatrix = row * TILE_SIZE + 1
            position.ColumnPositionInTotalImagePixelMatrix = column * TILE_SIZE + 1
            groups.PlanePositionSlideSequence = [position]
    dataset.set_pixel_data(np.array(tiles), "RGB", 8)
    dataset.save_as(path, enforce_file_format=True)


def write_philips_tiff(path, rgb):
    spacing = f'"{PIXEL_SIZE / 1000}" "{PIXEL_SIZE / 1000}"'
    attribute = (
        '<Attribute Name="DICOM_PIXEL_SPACING" Group="0x0028" Element="0x0030" '
        f'PMSVR="IDoubleArray">{spacing}</Attribute>'
    )
    xml = (
        '<?xml version="1.0"?><DataObject ObjectType="DPUfsImport">'
        '<Attribute Name="PIM_DP_SCANNED_IMAGES"><Array><DataObject ObjectType="DPScannedImage">'
        f'<Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>{attribute}'
        '<Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>'
        f'<DataObject ObjectType="PixelDataRepresentation">{attribute}</DataObject>'
        "</Array></Attribute></DataObject></Array></Attribute></DataObject>"
    )
    tifffile.imwrite(path, rgb, description=xml, software="Philips DP v1.0", **_TILED)


def write_leica_scn(path, rgb, illumination="brightfield"):
    """Write an overview, and then the scan at an offset on the slide."""
    height, width = rgb.shape[:2]
    nanometres = int(PIXEL_SIZE * 1000)

    def describe_image(page, size, view, offset):
        return (
            f'<image name="image{page}"><pixels sizeX="{size[0]}" sizeY="{size[1]}">'
            f'<dimension sizeX="{size[0]}" sizeY="{size[1]}" r="0" ifd="{page}"/></pixels>'
            f'<view sizeX="{view[0]}" sizeY="{view[1]}" offsetX="{offset}" offsetY="{offset}"/>'
            "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>"
            f"<illuminationSettings><illuminationSource>{illumination}</illuminationSource>"
            "</illuminationSettings></scanSettings></image>"
        )

    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        '<collection sizeX="2000000" sizeY="2000000">'
        + describe_image(0, (64, 64), (2_000_000, 2_000_000), 0)
        + describe_image(1, (width, height), (width * nanometres, height * nanometres), 50_000)
        + "</collection></scn>"
    )
    resolution = {"resolution": (1e4 / PIXEL_SIZE,) * 2, "resolutionunit": "CENTIMETER"}
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        file.write(np.zeros((64, 64, 3), np.uint8), description=xml, **_TILED)
        file.write(rgb, **resolution, **_TILED)


def write_ventana_bif(path, rgb, overlap=16):
    """Write tiles that overlap horizontally, as the scanner stores them."""
    size = TILE_SIZE + overlap
    columns = np.arange(0, rgb.shape[1], TILE_SIZE)
    padded = np.pad(rgb, [(0, 0), (0, overlap), (0, 0)], "edge")
    stored = np.hstack([padded[:, left : left + size] for left in columns])
    row_count, column_count = len(rgb) // TILE_SIZE, len(columns)

    def get_tile_number(row, column):  # in a serpentine from the bottom left
        return row * column_count + (column_count - column if row % 2 else column + 1)

    joints = ""
    for row, column in np.ndindex(row_count, column_count):
        for direction, neighbour, overlap_x in (
            ("RIGHT", (row, column + 1), overlap),
            ("UP", (row + 1, column), 0),
        ):
            if neighbour[0] < row_count and neighbour[1] < column_count:
                joints += (
                    f'<TileJointInfo FlagJoined="1" Confidence="100" Direction="{direction}" '
                    f'Tile1="{get_tile_number(row, column)}" Tile2="{get_tile_number(*neighbour)}" '
                    f'OverlapX="{overlap_x}" OverlapY="0"/>'
                )
    scan = f'<iScan Magnification="20" ScanRes="{PIXEL_SIZE}"/>'
    stitching = (
        f'<EncodeInfo><SlideStitchInfo><ImageInfo AOIScanned="1" Width="{size}" '
        f'Height="{TILE_SIZE}" NumRows="{row_count}" NumCols="{column_count}" Pos-X="0" Pos-Y="0">'
        f'{joints}</ImageInfo></SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/>'
        "</AoiOrigin></EncodeInfo>"
    )
    options = {**_TILED, "tile": (TILE_SIZE, size), "software": "ScanOutputManager"}
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for description, pixels, xml in (
            ("Label Image", stored[:TILE_SIZE, :size], scan),
            ("level=0 mag=20 quality=95", stored, stitching),
        ):
            tags = [(700, "B", len(xml), xml.encode(), True)]
            file.write(pixels, description=description, extratags=tags, **options)


def write_mirax(path, rgb):
    """Write a JPEG preview, and a directory with one level of PNG tiles."""
    path.write_bytes(imagecodecs.jpeg8_encode(rgb[::4, ::4].copy()))
    (directory := path.with_suffix("")).mkdir()
    tiles = [imagecodecs.png_encode(tile.copy()) for tile in _split_tiles(rgb)]
    (directory / "Data0000.dat").write_bytes(b"".join(tiles))
    sections = {
        "GENERAL": f"SLIDE_VERSION=1.9 SLIDE_ID=0 IMAGENUMBER_X={rgb.shape[1] // TILE_SIZE} "
        f"IMAGENUMBER_Y={len(rgb) // TILE_SIZE} OBJECTIVE_MAGNIFICATION=20",
        "HIERARCHICAL": "HIER_COUNT=1 NONHIER_COUNT=0 INDEXFILE=Index.dat HIER_0_COUNT=1 "
        "HIER_0_NAME=Slide~zoom~level HIER_0_VAL_0=ZoomLevel_0 HIER_0_VAL_0_SECTION=LEVEL",
        "DATAFILE": "FILE_COUNT=1 FILE_0=Data0000.dat",
        "LEVEL": f"OVERLAP_X=0 OVERLAP_Y=0 MICROMETER_PER_PIXEL_X={PIXEL_SIZE} "
        f"MICROMETER_PER_PIXEL_Y={PIXEL_SIZE} IMAGE_FORMAT=PNG IMAGE_FILL_COLOR_BGR=16777215 "
        f"DIGITIZER_WIDTH={TILE_SIZE} DIGITIZER_HEIGHT={TILE_SIZE} IMAGE_CONCAT_FACTOR=0",
    }
    text = " ".join(f"[{name}] {entries}" for name, entries in sections.items())
    (directory / "Slidedat.ini").write_text(text.replace(" ", "\n").replace("~", " "))
    # After the 6-byte header: two table pointers, the level's record, an empty page and a page.
    index = [14, 0, 18, 0, 26, len(tiles), 0]
    offset = 0
    for number, tile in enumerate(tiles):
        index += [number, offset, len(tile), 0]
        offset += len(tile)
    (directory / "Index.dat").write_bytes(b"01.020" + struct.pack(f"<{len(index)}i", *index))
