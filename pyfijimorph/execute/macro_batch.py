"""Running an ImageJ macro on all images of a study."""

import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import chain
from pathlib import Path

from pyfijimorph.bridge.macros.output_archive import MacroOutput
from pyfijimorph.bridge.macros.script import MacroInputs, Script
from pyfijimorph.core.errors import BatchError, InputError
from pyfijimorph.execute.cache import get_entry_path
from pyfijimorph.execute.executor import Executor, Operation, create_batch_error
from pyfijimorph.execute.worker_context import MacroTask, run_macro
from pyfijimorph.io.discovery import find_common_directory, get_relative_name, walk_files
from pyfijimorph.study.study import Study

ALL_IMAGES = ""  # The task name of a macro that runs once for the whole study.


class _MacroOutputFormat:
    """The cache format of macro outputs, which can be too large to send between processes."""

    suffix = ".zip"

    def read(self, path: Path) -> MacroOutput | None:
        return MacroOutput.load(path)

    def write(self, path: Path, value: MacroOutput) -> None:
        """Do nothing: the worker has written the archive to `MacroTask.archive_path`."""


_RUN_MACRO = Operation(run_macro, "Running", _MacroOutputFormat())


class MacroBatch:
    """The runs of one macro on the images of a study.

    Args:
        study: The images and the worker options.
        script: The macro, with its answers and argument.
        once: Whether the macro runs once on all images, instead of once per image.

    Attributes:
        referenced_files: The files that the macro's text, answers or argument name.
        cache_keys: The cache key of each run, by image name or `ALL_IMAGES`.

    Raises:
        InputError: If `once` is set and the images have no common directory.
    """

    def __init__(self, study: Study, script: Script, *, once: bool) -> None:
        inputs = {ALL_IMAGES: _collect_study_inputs(study)} if once else _collect_inputs(study)
        referenced_paths = _find_referenced_paths(script)
        # The timeout option is per image, and one run may process all images.
        timeout = study.options.timeout * len(study.images) / len(inputs)
        self._study = replace(study, options=replace(study.options, timeout=timeout))
        self._script = script
        self._tasks = {name: MacroTask(script, inputs[name]) for name in inputs}
        self.referenced_files = [path for path in referenced_paths if path.is_file()]
        executor = Executor(self._study)
        self.cache_keys = {
            name: executor.compute_key(_RUN_MACRO, task) for name, task in self._tasks.items()
        }

    def run(self, cache_directory: Path) -> tuple[dict[str, MacroOutput], dict[str, str]]:
        """Run the macro wherever `cache_directory` has no output yet.

        Returns:
            The output of each successful run, and the error message of each failed run.

        Raises:
            InputError: If every run fails.
            SetupError: If an answer matches none of the macro's prompts.
        """
        cache_directory = cache_directory.resolve()
        failures: dict[str, str] = {}
        with Executor(self._study, cache_directory, preload_steps=False) as executor:
            outputs = dict(executor.load_cached(_RUN_MACRO, self._tasks))
            pending = {
                name: self._tasks[name]._replace(
                    archive_path=get_entry_path(cache_directory, key, _RUN_MACRO.entry_format)
                )
                for name, key in self.cache_keys.items()
                if name not in outputs
            }
            for name, output in executor.run_and_cache(_RUN_MACRO, pending, failures):
                outputs[name] = output
                if len(outputs) == 1:  # Report a misspelt answer before the whole batch runs.
                    self._reject_unused_answers(outputs.values(), allow_mentioned=True)
        if ALL_IMAGES in failures:
            raise BatchError(failures[ALL_IMAGES])
        if not outputs:
            raise create_batch_error(failures)
        self._reject_unused_answers(outputs.values(), allow_mentioned=bool(failures))
        ordered_outputs = {name: outputs[name] for name in self._tasks if name in outputs}
        return ordered_outputs, dict(sorted(failures.items()))

    def _reject_unused_answers(
        self, outputs: Collection[MacroOutput], *, allow_mentioned: bool
    ) -> None:
        used_answers = {key for output in outputs for key in output.metadata.used_answers}
        questions = [prompt.question for output in outputs for prompt in output.metadata.prompts]
        self._script.reject_unused_answers(used_answers, questions, allow_mentioned=allow_mentioned)


def _collect_inputs(study: Study) -> dict[str, MacroInputs]:
    """Return the inputs of one run per image: the image's files and its sidecar files."""
    sidecar_files = _find_sidecar_files(study)
    inputs = {}
    for name, image_path in study.images.items():
        files = [*study.get_image_files(image_path), *sidecar_files[image_path]]
        root = find_common_directory([path.parent for path in files]) or image_path.parent
        inputs[name] = MacroInputs(
            root,
            {get_relative_name(root, path): path for path in files},
            {name: get_relative_name(root, image_path)},
        )
    return inputs


def _collect_study_inputs(study: Study) -> MacroInputs:
    """Return the inputs of a single run: all images, and all visible files in their directories."""
    directories = [path for path in study.input_paths if path.is_dir()]
    root = find_common_directory([*directories, *(path.parent for path in study.images.values())])
    if not root:
        raise InputError(
            "The macro takes one directory, but the images are on several drives; use --mode each."
        )
    sidecar_files = _find_sidecar_files(study)
    files = []
    for image_path in study.images.values():
        files += [*study.get_image_files(image_path), *sidecar_files[image_path]]
    for directory in directories:
        files += [
            path
            for path in walk_files(directory)
            if path.is_file() and not path.name.startswith(".")
        ]
    return MacroInputs(
        root,
        {path.relative_to(root).as_posix(): path for path in sorted(files)},
        {name: path.relative_to(root).as_posix() for name, path in study.images.items()},
    )


def _find_sidecar_files(study: Study) -> defaultdict[Path, list[Path]]:
    """Map each image path to the files in its directory that are named after it.

    `a.roi` and `a_RoiSet.zip` belong to `a.tif`. `ab.roi` and other images don't.
    """
    image_paths = set(study.images.values())
    images_by_stem = defaultdict(list)
    for image_path in image_paths:
        images_by_stem[image_path.parent, image_path.stem].append(image_path)
    sidecar_files = defaultdict(list)
    for directory in {path.parent for path in image_paths}:
        for path in sorted(directory.iterdir()):
            if path in image_paths or not path.is_file():
                continue
            stems = [path.name[:end] for end, char in enumerate(path.name) if not char.isalnum()]
            for stem in stems:
                for image_path in images_by_stem.get((directory, stem), ()):
                    sidecar_files[image_path].append(path)
    return sidecar_files


def _find_referenced_paths(script: Script) -> list[Path]:
    """Return the existing paths, such as models, in the script's answers, argument and text."""
    answer_paths = [
        script.directory / Path(text).expanduser()
        for text in (*chain.from_iterable(script.answers.values()), script.argument)
        if text.strip("./\\ ")
    ]
    literal_paths = [
        path
        for path in map(Path, script.text.string_literals)
        if len(path.parts) > 2 and path.is_absolute()
    ]
    # Path.exists raises an error for a string that is too long to be a file name.
    return sorted(set(filter(os.path.exists, (*answer_paths, *literal_paths))))
