"""Task types: the picklable inputs that the executor sends to workers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np

from pyfijimorph.bridge.formats.annotations import AnnotatedImage
from pyfijimorph.bridge.formats.images import ChannelFiles, ImageFile
from pyfijimorph.bridge.formats.projection import ZProjection
from pyfijimorph.core.arrays import Window, compute_zoomed_size
from pyfijimorph.core.depth import IntensityRange, to_8_bits
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.image import Channel, Image, PlaneIndex, Spacing
from pyfijimorph.execute.results import ImageResult
from pyfijimorph.execute.worker_context import get_worker_fiji
from pyfijimorph.io.images.planes import Plane
from pyfijimorph.io.images.series import SamplePlane
from pyfijimorph.io.masks import MaskConfig
from pyfijimorph.measure.stains import StainEstimate
from pyfijimorph.recipes.bound_step import BoundStep
from pyfijimorph.recipes.registry import Stage

if TYPE_CHECKING:  # Workers don't need the study package, which is slow to import.
    from pyfijimorph.study.study import Study

FileHasher = Callable[[Path], str]


class CacheableTask(Protocol):
    """A task whose result the executor can cache."""

    @property
    def input_files(self) -> list[Path]:
        """The files that must not be modified while the task runs."""

    def get_cache_fields(self, hash_file: FileHasher) -> dict[str, object]:
        """Return every value that the result depends on, by name.

        Files are represented by `hash_file(path)`, so that renaming one keeps its cache entries.
        """


class ImageSource(NamedTuple):
    """The file, plane and channel to read.

    Attributes:
        path: The file to open.
        input_files: `path`, followed by the other files of a multi-file format.
        plane: One-based plane number, or None for the only plane.
        channel: The channel to process.
        z_projection: The projection that reduces a stack to one plane.
        channel_order: As in `ImageFile`. `channel` refers to this order.
        mask_config: How to read the image's masks.
        channel_files: As in `ImageFile`.
        sample_plane: What `plane` is in a file with several samples. It is only reported.
    """

    path: Path
    input_files: list[Path]
    plane: int | None
    channel: Channel
    z_projection: ZProjection | None = None
    channel_order: tuple[int, ...] = ()
    mask_config: MaskConfig = MaskConfig()
    channel_files: ChannelFiles = ()
    sample_plane: SamplePlane | None = None

    @classmethod
    def from_study(cls, study: "Study", name: str, channel_order: tuple[int, ...] = ()) -> Self:
        """Create the source of the image `name` in `study`."""
        config = study.recipe.input
        path = study.images[name]
        projection = None
        if config.z_project:
            projection = ZProjection(config.z_project, config.z_slices, bool(config.project_time))
        plane = config.plane if isinstance(config.plane, int) else None
        sample_plane = study.sample_planes.get(name)
        return cls(
            path,
            study.get_image_files(path),
            sample_plane.plane_number if sample_plane else plane,
            config.channel,
            projection,
            channel_order,
            channel_files=study.channel_files.get(path, ()),
            sample_plane=sample_plane,
            mask_config=MaskConfig(config.mask_background, config.mask_orientation),
        )

    @property
    def file(self) -> ImageFile:
        """The reader, which falls back on Bio-Formats in the worker's Fiji."""
        return ImageFile(
            self.path,
            self.plane,
            get_worker_fiji,
            self.z_projection,
            self.channel_order,
            self.channel_files,
        )

    def get_cache_fields(self, hash_file: FileHasher) -> dict[str, object]:
        """See `CacheableTask.get_cache_fields`."""
        return {
            "file_hashes": [hash_file(path) for path in self.input_files],
            "plane": self.plane,
            "channel": self.channel,
            "z_projection": self.z_projection,
            "channel_order": self.channel_order,
            "channel_names": [name for name, _ in self.channel_files],
            "mask_config": self.mask_config,
        }

    def describe_image(self, header: "ImageHeader") -> AnnotatedImage:
        """Return what the annotation readers need to know about the image with `header`."""
        return AnnotatedImage(header.size, header.plane_index, self.path, self.mask_config)


class ImageHeader(NamedTuple):
    """Image metadata that is available without decoding the pixels.

    Attributes:
        size: Height and width, in pixels.
        spacing: Pixel spacing in µm, or None if the file is uncalibrated.
        is_colour: Whether the selected channel is RGB.
        dtype: Name of the stored sample type.
        plane_index: Position of the plane in its stack, for selecting annotations.
        channel_names: The names of all channels in file order, or empty if they have none.
    """

    size: tuple[int, int]
    spacing: Spacing | None
    is_colour: bool
    dtype: str
    plane_index: PlaneIndex
    channel_names: tuple[str, ...] = ()

    @classmethod
    def from_plane(cls, plane: Plane, source: ImageSource) -> Self:
        """Create the header of `plane`, which was opened from `source`."""
        prototype = plane.make_prototype()
        index = plane.index
        offset = (source.plane or 1) - 1
        if offset and index.plane_count == 1 and not source.z_projection:
            # The plane number still selects among the shapes of a multi-plane annotation.
            index = index._replace(file_index=offset, z=offset, stack_index=offset)
        return cls(
            size=plane.level_shapes[0],
            spacing=plane.spacing,
            is_colour=prototype.channel(source.channel).ndim == 3,
            dtype=prototype.pixels.dtype.name,
            plane_index=index,
            channel_names=plane.channel_names,
        )

    @classmethod
    def from_json(cls, values: list[Any]) -> Self:
        """Restore a header from the nested lists that JSON turns it into."""
        size, spacing, is_colour, dtype, index, names = values
        spacing = spacing and tuple(spacing)
        return cls(tuple(size), spacing, is_colour, dtype, PlaneIndex(*index), tuple(names))


class DepthConversion(NamedTuple):
    """The conversion of a 16- or 32-bit image to 8 bits.

    Attributes:
        limits: The values that map to 0 and 255. None means the image's own range.
        convert_on_read: Whether to convert before any step runs, to match a stored classifier or
            run whose features were measured on 8-bit copies.
    """

    limits: IntensityRange | None = None
    convert_on_read: bool = False

    @classmethod
    def from_study(cls, study: "Study", header: ImageHeader) -> Self:
        """Choose the conversion that `study` specifies for the dtype in `header`."""
        recorded_range = study.intensity_ranges.get(header.dtype)
        return cls(study.recipe.input.range or recorded_range, recorded_range is not None)

    def convert_image(self, image: Image, channel: Channel) -> tuple[Image, Channel]:
        """Return `(image, channel)`, converted to 8 bits if `convert_on_read` is set.

        Raises:
            InputError: If the channel contains NaN or infinity.
        """
        pixels = image.channel(channel)
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            raise InputError("The image has pixels that are NaN or infinite; replace them.")
        if not self.convert_on_read:
            return image, channel
        converted = to_8_bits(pixels.astype(image.pixels.dtype), self.limits)
        return Image(converted, image.spacing, converted.ndim == 3), None


@dataclass(frozen=True)
class _RecipeTask:
    """Pixels to read and recipe steps to apply to them.

    Attributes:
        source: The file, plane and channel.
        depth: The conversion to 8 bits.
        zoom: The factor by which the image is rescaled before the first step.
        pixel_size: Side of a pixel in µm after rescaling, or None if unknown.
        steps: The steps, in order.
    """

    source: ImageSource
    depth: DepthConversion
    zoom: float
    pixel_size: float | None
    steps: list[BoundStep]

    @property
    def input_files(self) -> list[Path]:
        """The image files, and the models and macros that the steps read."""
        step_files = [
            Path(step.parameters[name]) for step in self.steps for name in step.file_parameters
        ]
        return [*self.source.input_files, *step_files]

    def get_cache_fields(self, hash_file: FileHasher) -> dict[str, object]:
        """See `CacheableTask.get_cache_fields`."""
        return {
            "source": self.source.get_cache_fields(hash_file),
            "depth": self.depth._asdict(),
            "zoom": self.zoom,
            "pixel_size": self.pixel_size,
            "steps": [step.get_cache_identity(hash_file) for step in self.steps],
        }

    def select_steps(self, *stages: Stage) -> list[BoundStep]:
        """Return the steps that belong to one of `stages`."""
        return [step for step in self.steps if step.stage in stages]

    def truncate_after(self, stage: Stage) -> Self:
        """Return a copy without the steps that come after `stage`."""
        return replace(self, steps=[step for step in self.steps if step.stage <= stage])


@dataclass(frozen=True)
class ImageTask(_RecipeTask):
    """A recipe to apply to one whole image.

    Attributes:
        header: The image's metadata.
        companions: Annotation files by role. None means that the role's directory has no file
            for this image.
        export: The outline formats to produce in addition to the label image.
        sample_metadata: Describes a sample that is only part of its image.
        previous_result: A cached result with the same segmentation, which is then reused.
    """

    header: ImageHeader
    companions: dict[str, Path | None]
    export: tuple[str, ...] = ()
    sample_metadata: Mapping[str, Any] = field(default_factory=dict)
    previous_result: ImageResult | None = None

    @property
    def size(self) -> tuple[int, int]:
        """Height and width of the stored image."""
        return self.header.size

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The names of the channels, in the order in which the steps receive them."""
        names = self.header.channel_names
        return tuple(names[index] for index in self.source.channel_order) or names

    @property
    def annotated_image(self) -> AnnotatedImage:
        """What the annotation readers need to know about the image."""
        return self.source.describe_image(self.header)

    @property
    def working_size(self) -> tuple[int, int]:
        """Height and width after rescaling by `zoom`."""
        return compute_zoomed_size(self.size, self.zoom)

    def get_companion(self, role: str) -> Path | None:
        """Return the annotation file for `role`, or None if the job has no such directory.

        Raises:
            InputError: If that directory has no file for this image.
        """
        if role in self.companions and not self.companions[role]:
            hint = "; --corrected takes outlines of only some images" if role == "masks" else ""
            raise InputError(f"The --{role} directory has no file for this image{hint}.")
        return self.companions.get(role)

    @property
    def input_files(self) -> list[Path]:
        """The image files, the steps' files and the annotations."""
        return [*super().input_files, *filter(None, self.companions.values())]

    def get_cache_fields(self, hash_file: FileHasher) -> dict[str, object]:
        """See `CacheableTask.get_cache_fields`."""
        companions = {role: path and hash_file(path) for role, path in self.companions.items()}
        return super().get_cache_fields(hash_file) | {
            "companions": companions,
            "export": self.export,
            "sample_metadata": self.sample_metadata,
        }


class TileRegions(NamedTuple):
    """The parts of a slide's regions that one tile reads, as compressed runs of stored pixels.

    Attributes:
        slide_shape: Height and width of the stored slide.
        included: All regions together, or None for the whole slide.
        ignored: The pixels to remove from every region.
        named: The name and the pixels of each region near the tile, from the largest region down.
    """

    slide_shape: tuple[int, int]
    included: bytes | None
    ignored: bytes
    named: list[tuple[str, bytes]]


@dataclass(frozen=True)
class TileTask(_RecipeTask):
    """A recipe to apply to one tile of a slide. All tiles of a slide have the same `depth`.

    Attributes:
        size: Height and width of the slide after rescaling by `zoom`.
        core: Row and column slices of the tile in the rescaled slide, without the overlap.
        stain_estimate: The colours of the whole slide, or None if it isn't a bright-field slide.
        regions: Where to measure, or None for everywhere.
    """

    size: tuple[int, int]
    core: Window
    stain_estimate: StainEstimate | None = None
    regions: TileRegions | None = None

    def get_cache_fields(self, hash_file: FileHasher) -> dict[str, object]:
        """See `CacheableTask.get_cache_fields`."""
        return super().get_cache_fields(hash_file) | {
            "size": self.size,
            "core": self.core,
            "regions": self.regions,
            "stain_estimate": self.stain_estimate,
        }
