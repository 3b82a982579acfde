"""The `macro` job: run an unmodified ImageJ macro on a set of images."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any

from pyfijimorph import recipes
from pyfijimorph.bridge.fiji_installation import resolve_fiji
from pyfijimorph.bridge.macros.script import Script
from pyfijimorph.bridge.macros.text import MacroText, read_macro_library
from pyfijimorph.core.errors import InputError, create_unknown_name_error, format_list
from pyfijimorph.core.notices import add_notice, get_notices, show_message
from pyfijimorph.core.progress import open_progress_bar
from pyfijimorph.core.storage import compute_hash
from pyfijimorph.execute.macro_batch import MacroBatch
from pyfijimorph.io.discovery import to_absolute_paths
from pyfijimorph.jobs import macro_outputs
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.lifecycle import JobOutput, execute_job
from pyfijimorph.jobs.macro_outputs import MacroOutputs
from pyfijimorph.jobs.result import Result
from pyfijimorph.jobs.summary import MAX_ROWS, Summary, format_existing_path, summarise_result
from pyfijimorph.options.jobs import MacroOptions
from pyfijimorph.recipes.schema import Recipe
from pyfijimorph.report.macro_page import render_macro_page
from pyfijimorph.store.output_directory import OutputDirectory
from pyfijimorph.store.run_record import MacroRecord, RunRecord
from pyfijimorph.study.labelling import attach_labels
from pyfijimorph.study.study import Study

_MODES = ("auto", "once", "each", "open")
# By the kind of input that the macro takes, or "once".
_MODE_DESCRIPTIONS = {
    "open image": "once for each image, with that image open",
    "file": "once for each image, which is the file that it asks for",
    "folder": "once for each image, on a folder that holds a copy of that image",
    "recorded": "once for each image, which it opens in place of the one that it was recorded on",
    "once": "once, on a copy of the images' folder",
}
_MAX_MESSAGES = 10


def _summarise_macro(result: Result, _options: MacroOptions) -> Summary:
    lines = []
    for prompt in result.record["macro"]["questions"]:
        line = "Line {line} asked '{question}', and got {answer} ({source})".format(**prompt)
        lines.append(line + ("; run.json has its later answers." if prompt["others"] else "."))
    lines += [f"Table: {result.folder / 'tables' / name}.csv" for name in result.tables[:MAX_ROWS]]
    lines += format_existing_path(result, "ROIs", "rois")
    lines += format_existing_path(result, "Saved files", "files")
    return summarise_result(result, lines)


@define_job(MacroOptions, _summarise_macro)
def macro(options: MacroOptions) -> Result:
    """Run your own ImageJ macro, unedited and with no display, and keep all its output.

    A macro is a program that runs with your rights; run only one that you trust.

    Returns:
        One table for each ImageJ table that the macro filled or saved. The directory also holds
        its ROIs, saved files and Log window.

    Raises:
        PyfijimorphError: If the macro is unreadable, an answer matches no prompt, or the macro
            fails on every image.
        SetupError: If Java or Fiji is unavailable.
    """
    path = to_absolute_paths(options.file)[0]
    script = _load_script(path, options)
    # The recipe's steps are not run: it only lets images be found and labelled as in other jobs.
    study = Study.from_inputs(options.images, Recipe.load(recipes.DEFAULT_RECIPE), options)
    study = attach_labels(study, options)
    script, run_once = _apply_mode(script, options, study.images.values())
    mode_description = _MODE_DESCRIPTIONS["once" if run_once else script.input_mode]
    show_message(f"The macro runs {mode_description}; --mode chooses otherwise.")
    batch = MacroBatch(study, script, once=run_once)
    fingerprint = compute_hash(batch.cache_keys, study.sample_labels.to_csv(), get_notices())
    auxiliary_files = [path, *study.auxiliary_files, *batch.referenced_files]

    def compute_output(directory: OutputDirectory) -> JobOutput:
        outputs, failures = batch.run(directory.cache_directory)
        _add_macro_notices(outputs, [name for name in study.images if name not in failures])
        record = RunRecord.from_inputs("macro", files=auxiliary_files)
        record.set_inputs(study)
        record.versions["macro"] = next(iter(outputs.values())).metadata.versions
        record.failures = failures
        record.macro = MacroRecord(
            file=str(path),
            mode="once" if run_once else "each",
            mode_description=mode_description,
            argument=script.argument,
            prompts=_collect_prompts(outputs),
        )
        with open_progress_bar("Writing the macro's output"):
            previews = macro_outputs.write_tables(directory, outputs, study.sample_labels)
            macro_outputs.write_log_window(directory, outputs)
            macro_outputs.write_rois(directory, outputs, study.images)
            macro_outputs.write_saved_files(directory, outputs, study.images)
            thumbnails = macro_outputs.write_overlays(directory, outputs, study.images)
        render_page = partial(
            render_macro_page, record, script.text.code, previews, outputs, thumbnails
        )
        return JobOutput(record, {}, lambda *_: render_page())

    input_files = [*study.files, *auxiliary_files]
    return execute_job(options.output, "macro", input_files, compute_output, fingerprint)


def _load_script(path: Path, options: MacroOptions) -> Script:
    """Parse the macro in `path`."""
    if options.mode not in _MODES:
        raise create_unknown_name_error("mode", options.mode, _MODES)
    text = MacroText.from_file(path)
    if options.name:
        text = text.select_macro(options.name)
    elif len(text.macro_names) > 1:
        add_notice(
            f"Of the macros {format_list(text.macro_names)}, the first runs; "
            "--name chooses another."
        )
    library = read_macro_library(resolve_fiji(options.fiji))
    return Script.from_text(text, options.answers or {}, options.argument, library)


def _apply_mode(
    script: Script, options: MacroOptions, images: Collection[Path]
) -> tuple[Script, bool]:
    """Decide how `script` gets `images`, and return `(script, run_once)`."""
    if options.mode != "once":
        script = script.resolve_subject(images, options.subject)
    elif options.subject:
        raise InputError("--subject has no use with --mode once; leave it out.")
    if options.mode == "open" and script.input_mode == "recorded" and not options.subject:
        script = script._replace(subject=None)
    if script.subject:
        add_notice(
            f"The macro was recorded on {script.subject.name}. That name stands for each image "
            "in turn, and what the macro saves goes to files/."
        )
    if options.mode == "open":
        script = script._replace(input_mode="open image")
    elif options.mode == "once" and script.input_mode == "open image":
        script = script._replace(input_mode="folder")
    run_once = options.mode == "once" or (options.mode == "auto" and script.input_mode == "folder")
    return script, run_once


def _add_macro_notices(outputs: MacroOutputs, image_names: list[str]) -> None:
    opened = {name for output in outputs.values() for name in output.metadata.roi_counts}
    if unopened := [name for name in image_names if name not in opened]:
        add_notice(f"The macro didn't open {len(unopened)} of the images: {format_list(unopened)}.")
    messages = [message for output in outputs.values() for message in output.metadata.messages]
    for message in list(dict.fromkeys(messages))[:_MAX_MESSAGES]:
        add_notice(message)


def _collect_prompts(outputs: MacroOutputs) -> list[dict[str, Any]]:
    """List each prompt with its first answer, and under "others" the answers that differ.

    They can differ because a default value may depend on the image.
    """
    entries: dict[tuple[int, str], dict[str, Any]] = {}
    for image_name, output in outputs.items():
        for prompt in output.metadata.prompts:
            key = (prompt.line, prompt.question)
            entry = entries.setdefault(key, {**prompt._asdict(), "others": []})
            if prompt.answer != entry["answer"]:
                entry["others"].append({"image": image_name or None, "answer": prompt.answer})
    return list(entries.values())
