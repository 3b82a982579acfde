"""The images among a job's input files, each with the other files that contain its data."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pyfijimorph.bridge.formats.images import ChannelFiles
from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.notices import add_notice
from pyfijimorph.io.discovery import PathLike, describe_unread_images, find_images
from pyfijimorph.io.images.sidecars import group_image_files
from pyfijimorph.study.pairing import find_mask_images


@dataclass(frozen=True)
class ImageFiles:
    """The main file of each image by name. For the other attributes, see `Study`."""

    images: dict[str, Path]
    sidecar_files: dict[Path, list[Path]] = field(default_factory=dict)
    channel_files: dict[Path, ChannelFiles] = field(default_factory=dict)


def find_image_files(
    input_paths: list[Path], annotation_paths: list[PathLike], pattern: str | None
) -> ImageFiles:
    """Find the images in `input_paths`. Notices name the masks and the unread images.

    Args:
        input_paths: Files, directories and glob patterns.
        annotation_paths: Directories that are not searched.
        pattern: A regular expression whose `(?P<channel>...)`, if it has one, joins files.

    Raises:
        InputError: There are no images, or the files of the channels don't fit `pattern`.
    """
    files = find_images(input_paths, annotation_paths)
    masks = set(find_mask_images(files))
    if masks and not annotation_paths:
        add_notice(f"These are taken for masks, and not measured: {format_list(sorted(masks))}.")
    groups = group_image_files({name: path for name, path in files.items() if name not in masks})
    sidecar_files = {paths[0]: paths[1:] for paths in groups.values()}
    grouped_files = {path for paths in groups.values() for path in paths}
    if message := describe_unread_images(input_paths, annotation_paths, grouped_files):
        add_notice(message)
    images = {name: paths[0] for name, paths in groups.items()}
    channel_files = {}
    for name, channels in _group_channel_files(images, pattern).items():
        channel_files[images[name]] = channels
        for _, path in channels[1:]:
            sidecar_files[images[name]] += [path, *sidecar_files.pop(path)]
    images = {name: path for name, path in images.items() if path in sidecar_files}
    return ImageFiles(images, sidecar_files, channel_files)


def _group_channel_files(
    images: Mapping[str, Path], pattern: str | None
) -> dict[str, ChannelFiles]:
    """Group the `images` whose names differ only in the `(?P<channel>...)` of `pattern`.

    Returns:
        The files of each group in the order of their channel names, by the first one's name.

    Raises:
        InputError: `pattern` is invalid or matches nothing, or a group lacks a channel.
    """
    try:
        regex = re.compile(pattern or "", re.IGNORECASE)
    except re.error as error:
        raise InputError(f"The pattern is not a regular expression: {error}.") from None
    if "channel" not in regex.groupindex:
        return {}
    spellings: dict[str, str] = {}
    groups: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in images:
        if (match := regex.search(name)) and match["channel"]:
            channel = spellings.setdefault(normalize_name(match["channel"]), match["channel"])
            group = groups[name[: match.start("channel")], name[match.end("channel") :]]
            if group.setdefault(channel, name) != name:
                raise InputError(f"Both {group[channel]} and {name} are channel {channel}.")
    if not groups:
        raise InputError(f"The pattern finds no channel in a name such as {next(iter(images))}.")
    channels = sorted(spellings.values(), key=_get_natural_sort_key)
    for group in groups.values():
        if missing := [channel for channel in channels if channel not in group]:
            raise InputError(
                f"{min(group.values())} has no file for channel {format_list(missing)}; with "
                "(?P<channel>...), the names of one image's files must differ in nothing else."
            )
    return {
        group[channels[0]]: tuple((channel, images[group[channel]]) for channel in channels)
        for group in groups.values()
    }


def _get_natural_sort_key(text: str) -> str:
    return re.sub(r"\d+", lambda match: match[0].zfill(20), normalize_name(text))
