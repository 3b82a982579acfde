"""Merge the outputs of a macro's runs into one output directory."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import PurePosixPath

import pandas as pd

from pyfijimorph.bridge.macros.extraction import MAX_PICTURES
from pyfijimorph.bridge.macros.output_archive import MacroOutput, Rows
from pyfijimorph.core.overlays import Thumbnail
from pyfijimorph.execute.macro_batch import ALL_IMAGES
from pyfijimorph.io.discovery import make_output_stems
from pyfijimorph.io.tables.sheets import to_csv
from pyfijimorph.jobs.outputs import write_viewer_files
from pyfijimorph.store.output_directory import OutputDirectory

MacroOutputs = Mapping[str, MacroOutput]  # by image name, or `ALL_IMAGES` for a single run

_PREVIEW_ROW_COUNT = 10
_MAX_TABLE_NAME_LENGTH = 80


def write_tables(
    directory: OutputDirectory, outputs: MacroOutputs, labels: pd.DataFrame
) -> dict[str, pd.DataFrame]:
    """Concatenate the tables that have the same name, and stage each as `tables/NAME.csv`.

    `labels` has a row for every image. Returns the first rows of each table, by name.
    """
    previews = {}
    for name, sources in _group_tables(outputs).items():
        headers = (outputs[image_name].metadata.headings[title] for image_name, title in sources)
        all_columns = (column for header in headers for column in _number_duplicates(header))
        columns = list(dict.fromkeys(all_columns))
        preview_parts = []
        with directory.open_stream(f"tables/{name}.csv") as stream:
            for index, (image_name, title) in enumerate(sources):
                table = _to_data_frame(outputs[image_name].read_rows(title))
                table = _add_image_columns(table.reindex(columns=columns), image_name, labels)
                stream.write(to_csv(table, header=index == 0, numbers_are_text=True).encode())
                if index < _PREVIEW_ROW_COUNT:
                    preview_parts.append(table.head(_PREVIEW_ROW_COUNT))
        previews[name] = pd.concat(preview_parts).head(_PREVIEW_ROW_COUNT)
    return previews


def write_log_window(directory: OutputDirectory, outputs: MacroOutputs) -> None:
    """Stage the text of ImageJ's Log window as `log.txt`, with a heading for each image."""
    with directory.open_stream("log.txt") as stream:
        for image_name, output in outputs.items():
            text = output.read_member("log")
            if text and image_name != ALL_IMAGES:
                stream.write(f"== {image_name}\n".encode())
            stream.write(text)


def write_rois(
    directory: OutputDirectory, outputs: MacroOutputs, image_names: Iterable[str]
) -> None:
    """Stage a ROI archive for each image that has ROIs."""
    stems = make_output_stems(image_names)
    for output in outputs.values():
        for name, roi_count in output.metadata.roi_counts.items():
            if roi_count:
                directory.write(f"rois/{stems[name]}.zip", output.read_member(f"rois/{name}"))


def write_overlays(
    directory: OutputDirectory, outputs: MacroOutputs, image_names: Iterable[str]
) -> dict[str, Thumbnail]:
    """Stage the viewer files of the first images that the macro opened; return their thumbnails."""
    stems = make_output_stems(image_names)
    opened_images = (
        (output, name, roi_count)
        for output in outputs.values()
        for name, roi_count in output.metadata.roi_counts.items()
    )
    thumbnails = {}
    for output, name, roi_count in islice(opened_images, MAX_PICTURES):
        files = output.read_pictures(name)
        jpeg = files.pop("thumbnail")
        caption = "1 ROI" if roi_count == 1 else f"{roi_count:,} ROIs"
        stem = write_viewer_files(directory, files, stems[name])
        thumbnails[name] = Thumbnail(jpeg, {}, "", caption, stem)
    return thumbnails


def write_saved_files(
    directory: OutputDirectory, outputs: MacroOutputs, image_names: Iterable[str]
) -> None:
    """Stage the files that the macro saved; in a subdirectory for each image, if names collide."""
    stems = make_output_stems(image_names)
    name_counts = Counter(
        name.casefold() for output in outputs.values() for name in output.metadata.saved_files
    )
    has_collisions = len(outputs) > 1 and max(name_counts.values(), default=0) > 1
    for image_name, output in outputs.items():
        parent = f"files/{stems[image_name]}" if has_collisions else "files"
        for name in output.metadata.saved_files:
            with directory.open_stream(f"{parent}/{name}") as stream:
                output.extract_member(f"files/{name}", stream)


def _group_tables(outputs: MacroOutputs) -> dict[str, list[tuple[str, str]]]:
    """Return the `(image_name, title)` of each table, by case-insensitive output name."""
    sources = defaultdict(list)
    first_spellings: dict[str, str] = {}
    for image_name, output in outputs.items():
        titles = output.metadata.headings
        names = _number_duplicates(_make_table_name(title, image_name) for title in titles)
        for title, name in zip(titles, names, strict=True):
            sources[first_spellings.setdefault(name.casefold(), name)].append((image_name, title))
    return sources


def _make_table_name(title: str, image_name: str) -> str:
    """Make a file name from `title`, the same for "Summary of a.tif" and "Summary of b.tif"."""
    title = re.sub(r"(?i)\.(csv|tsv|txt|xls)$", "", title)
    if image_name != ALL_IMAGES:
        path = PurePosixPath(image_name)
        name_pattern = "|".join(map(re.escape, (path.name, path.stem)))
        title = re.sub(rf"( of | for )?(?<![^\W_])({name_pattern})(?![^\W_])", "", title, count=1)
    title = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", title)
    return title[:_MAX_TABLE_NAME_LENGTH].strip(" ._-") or "Results"


def _number_duplicates(names: Iterable[str]) -> Iterator[str]:
    """Yield `names`, with " (2)", " (3)", ... after case-insensitive repetitions."""
    counts: Counter[str] = Counter()
    for name in names:
        key = name.casefold()
        counts[key] += 1
        yield name if counts[key] == 1 else f"{name} ({counts[key]})"


def _to_data_frame(rows: Rows) -> pd.DataFrame:
    return pd.DataFrame(rows[1:], columns=list(_number_duplicates(rows[0])), dtype=object)


def _add_image_columns(table: pd.DataFrame, image_name: str, labels: pd.DataFrame) -> pd.DataFrame:
    """Add each row's image, class and group to `table`, if the image can be determined."""
    if image_name == ALL_IMAGES:
        row_images = _infer_row_images(table, labels.index)
    else:
        row_images = [image_name] * len(table)
    if row_images is None:
        return table
    metadata = labels.filter(["class", "group"]).loc[row_images].reset_index(names="image")
    table = table.rename(
        columns={name: f"{name} (macro)" for name in table if name.casefold() in metadata}
    )
    return pd.concat([metadata[["image"]], table, metadata.drop(columns="image")], axis=1)


def _infer_row_images(table: pd.DataFrame, image_names: Iterable[str]) -> list[str] | None:
    """Return each row's image, if a text column such as Label or Slice identifies it."""
    images_by_alias = defaultdict(set)
    for name in image_names:
        for alias in (name, PurePosixPath(name).name, PurePosixPath(name).stem):
            images_by_alias[alias].add(name)
    for heading, column in table.items():
        if heading in ("Label", "Slice") or not all(str(cell).isdecimal() for cell in column):
            matches = [images_by_alias.get(str(cell).partition(":")[0], ()) for cell in column]
            if all(len(candidates) == 1 for candidates in matches):
                return [min(candidates) for candidates in matches]
    return None
