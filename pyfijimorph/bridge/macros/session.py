"""The macro worker process: one ImageJ instance, which is reset before each run."""

import gc
import json
import os
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pyfijimorph.bridge import fiji_startup
from pyfijimorph.bridge.fiji_errors import (
    capture_java_output,
    describe_exception,
    extract_uncaught_exceptions,
)
from pyfijimorph.bridge.jvm import get_java_class
from pyfijimorph.bridge.macros import display, extraction, patches
from pyfijimorph.bridge.macros.listener import MacroListener
from pyfijimorph.bridge.macros.output_archive import MacroMetadata, MacroOutput
from pyfijimorph.bridge.macros.prompts import (
    CURRENT_IMAGE,
    Prompt,
    PromptResponder,
    UnansweredPromptError,
)
from pyfijimorph.bridge.macros.read_tracing import ReadTracer
from pyfijimorph.bridge.macros.recording import retarget_code
from pyfijimorph.bridge.macros.script import MacroInputs, Script, parse_parameters, strip_parameters
from pyfijimorph.bridge.macros.snapshot import Snapshot
from pyfijimorph.bridge.macros.text import quote_string, read_macro_library
from pyfijimorph.bridge.macros.workspace import Workspace
from pyfijimorph.bridge.pixels import to_array, to_image
from pyfijimorph.core import worker
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.dependencies import Dependencies
from pyfijimorph.core.errors import StepError, format_list
from pyfijimorph.io.images.formats import VENDOR_SUFFIXES


class _Session(NamedTuple):
    """The state that persists between runs."""

    workspace: Workspace
    snapshot: Snapshot
    fiji: str | None
    versions: dict[str, str]
    read_tracer: ReadTracer


_sessions: list[_Session] = []  # one element, after start_session


def start_session(fiji: str | None, resource_fraction: float, directory: Path) -> None:
    """Start ImageJ in this process, with its workspace in `directory`."""
    worker.EXIT_CALLBACKS.append(lambda: shutil.rmtree(directory, ignore_errors=True))
    workspace = Workspace(directory)
    os.chdir(workspace.output_directory)  # for files saved under a relative path
    jar = display.start_jvm(fiji, resource_fraction, workspace.home)
    imagej = get_java_class("ij.ImageJ")
    imagej(None, imagej.NO_SHOW)
    prefs = get_java_class("ij.Prefs")
    prefs.setThreads(fiji_startup.count_threads(resource_fraction))
    prefs.set("bioformats.upgradeCheck", False)
    if library := read_macro_library(fiji):
        get_java_class("ij.macro.Interpreter").setAdditionalFunctions(library)
    versions = fiji_startup.get_versions()
    read_tracer = ReadTracer(directory.resolve())
    snapshot = Snapshot(jar, Path(fiji or workspace.home, "plugins"))
    _sessions.append(_Session(workspace, snapshot, fiji, versions, read_tracer))
    gc.freeze()  # JPype runs Python's collector after each of Java's; exclude these objects


def run_on_files(script: Script, inputs: MacroInputs, archive_path: Path) -> MacroOutput:
    """Run `script` on a copy of `inputs`, and write its output to `archive_path`."""
    session = _sessions[0]
    copies = session.workspace.prepare_inputs(inputs)
    listener, responder = _run_macro(script, copies)
    _check_opened_files(script, inputs, listener.opened_files, responder)
    listener.collect_image_rois(get_java_class("ij.WindowManager").getCurrentImage())
    listener.finalize_image()
    replace_paths = session.workspace.replace_temporary_paths
    tables = {
        title: [list(map(replace_paths, row)) for row in rows]
        for title, rows in extraction.extract_tables().items()
    }
    saved_files = session.workspace.find_saved_files()
    metadata = MacroMetadata(
        {title: rows[0] for title, rows in tables.items()},
        [prompt._replace(answer=replace_paths(prompt.answer)) for prompt in responder.history],
        list(responder.labels_by_answer_key),
        list(map(replace_paths, listener.messages)),
        {name: count for name, (_, count) in listener.rois.items()},
        list(saved_files),
        session.versions,
    )
    members: dict[str, bytes | str | Path] = {
        "log": replace_paths("".join(f"{line}\n" for line in listener.log)),
        **{f"tables/{title}": json.dumps(rows) for title, rows in tables.items()},
        **{
            f"pictures/{name}/{kind}": content
            for name, files in listener.pictures.items()
            for kind, content in files.items()
        },
        **{f"rois/{name}": rois for name, (rois, _) in listener.rois.items() if rois},
        **{f"files/{name}": path for name, path in saved_files.items()},
    }
    return MacroOutput.write(archive_path, metadata, members)


def run_on_array(script: Script, image: Array) -> tuple[Array, list[str]]:
    """Run `script` on `image`; return the active image and the keys of the used answers."""
    workspace = _sessions[0].workspace
    workspace.prepare_inputs(MacroInputs(workspace.home / "images", {}, {}))
    path = workspace.image_directory / "image.tif"
    get_java_class("ij.io.FileSaver")(to_image(image)).saveAsTiff(str(path))
    responder = _run_macro(script, {path.name: path}, is_step=True)[1]
    result = get_java_class("ij.WindowManager").getCurrentImage()
    if result is None or result.getStackSize() > 1:
        raise StepError("The macro must end with one image active, and not a stack.")
    return to_array(result.getProcessor()), list(responder.labels_by_answer_key)


def _check_opened_files(
    script: Script, inputs: MacroInputs, opened_files: list[Path], responder: PromptResponder
) -> None:
    """Raise `StepError` if the macro opened no image, or only used images other than `inputs`."""
    if not opened_files:
        advice = "check which files it looks for, or choose another --mode"
        if len(labels := responder.job_directory_labels) > 1:
            advice = (
                f"it asks for the directories {format_list(map(repr, labels))}; name each one, as "
                f"in --answer '{labels[0].rstrip(': ')}=DIRECTORY'"
            )
        raise StepError(f"The macro ended without having opened any image; {advice}.")
    workspace = _sessions[0].workspace
    originals = {path.resolve() for path in inputs.files.values()}
    other_files = [
        path for path in opened_files if not workspace.contains(path) and path not in originals
    ]
    if script.input_mode == "open image":
        has_used_input = get_java_class(patches.HOOK_CLASS).unusedImage is None
    else:
        # A macro may list the original directory, unless this run is for one image of it.
        has_used_input = any(
            path.is_relative_to(workspace.image_directory)
            or (path in originals and len(inputs.image_paths) > 1)
            for path in opened_files
        )
    if other_files and not has_used_input:
        raise StepError(
            f"The macro opened {format_list(dict.fromkeys(other_files), 3)} in place of the input "
            "images; give it those files as its images, or replace the path in it with "
            'getDirectory("Images").'
        )


def get_dependencies() -> Dependencies:
    """Return the files outside the workspace that the last macro read."""
    return _sessions[0].read_tracer.get_dependencies()


def _run_macro(
    script: Script, images: Mapping[str, Path], *, is_step: bool = False
) -> tuple[MacroListener, PromptResponder]:
    """Reset ImageJ and run `script`, raising the first error that the listener recorded."""
    import jpype

    session = _sessions[0]
    hook = get_java_class(patches.HOOK_CLASS)
    text = script.text
    hook.listener = None
    session.snapshot.restore()
    session.read_tracer.reset()
    workspace = session.workspace
    paths = list(images.values())
    labels = [*text.string_literals, *(parameter.variable for parameter in parse_parameters(text))]
    responder = PromptResponder(
        answers=script.answers,
        labels=labels,
        image_directory=workspace.image_directory,
        output_directory=workspace.output_directory,
        image_files=paths,
        needs_image_directory=script.input_mode == "folder",
        needs_image_file=script.input_mode == "file",
        base_directory=script.directory,
        resolve_copy=workspace.resolve_copy,
    )
    listener = MacroListener(text, responder, images, session.fiji, is_step=is_step)
    get_java_class("ij.Prefs").blackBackground |= is_step  # regardless of the default
    # Some macros open files by name only, which ImageJ resolves in its default directory.
    get_java_class("ij.io.OpenDialog").setDefaultDirectory(str(workspace.image_directory))
    get_java_class("java.lang.Thread").currentThread().setName("Run$_pyfijimorph_Macro$")
    title = "image" if is_step and script.input_mode == "open image" else ""
    open_input_image = partial(_open_input_image, paths[0], title, listener)
    if len(paths) == 1 and script.input_mode == "open image":
        listener.open_input_image = open_input_image
    code = text.code
    if script.subject:
        new_title = title or paths[0].name
        code = retarget_code(text, script.subject, paths[0], new_title, workspace.output_directory)
    hook.listener = jpype.JProxy("java.util.function.BiFunction", {"apply": listener.handle_event})
    with capture_java_output() as get_output:
        try:
            if script.input_mode == "open image":
                open_input_image()
            assignments = _format_parameter_assignments(script, responder, listener)
            listener.interpreter.run(assignments + strip_parameters(code), script.argument)
        except jpype.JException as error:
            listener.handle_event("exception", [error])
        finally:
            hook.listener = None
        # Exceptions in a plugin's threads are only printed.
        trace = extract_uncaught_exceptions(get_output())
        if not listener.failure and (cause := describe_exception(trace)):
            listener.failure = listener.create_java_error(trace, cause)
    if listener.failure:
        raise listener.failure
    responder.check_value_counts()
    return listener, responder


def _open_input_image(path: Path, title: str, listener: MacroListener) -> None:
    get_java_class(patches.HOOK_CLASS).unusedImage = _open_image(path, title, listener)


def _open_image(path: Path, title: str, listener: MacroListener) -> Any:
    """Open and show `path`, with Bio-Formats for a vendor format. "" keeps the default title."""
    imagej = get_java_class("ij.IJ")
    is_vendor_format = path.suffix.lower() in VENDOR_SUFFIXES
    if is_vendor_format and "bio_formats" not in _sessions[0].versions:
        raise StepError(
            f"It is a {path.suffix} file; name a Fiji with --fiji, for its Bio-Formats."
        )
    if is_vendor_format:
        options = get_java_class("loci.plugins.in.ImporterOptions")()
        options.setId(str(path))
        image: Any = get_java_class("loci.plugins.BF").openImagePlus(options)[0]
    else:
        image = imagej.openImage(str(path))
    if image is None or not image.getWidth():
        raise listener.failure or StepError("ImageJ can't open it.")
    if title:
        image.setTitle(title)
    get_java_class("ij.io.OpenDialog").setLastDirectory(f"{path.parent}{os.sep}")
    get_java_class("ij.io.OpenDialog").setLastName(path.name)
    image.show()
    return image


def _open_image_parameters(
    prompts: Mapping[str, Prompt], responder: PromptResponder, listener: MacroListener
) -> dict[str, str]:
    """Return the code for the ID of each image parameter, by variable.

    As in SciJava, the active image fills a parameter only if no other one is unresolved.
    """
    unanswered = [prompt.label for prompt in prompts.values() if not responder.has_answer(prompt)]
    if len(unanswered) > 1:
        raise UnansweredPromptError(
            f"The macro takes the images {format_list(map(repr, unanswered))}, and only one can "
            f"be the input image; name a file for each other one, as in "
            f"--answer '{unanswered[-1]}=FILE'."
        )
    window_manager = get_java_class("ij.WindowManager")
    active_image = window_manager.getCurrentImage()
    values = {}
    for variable, prompt in prompts.items():
        answer = responder.answer_prompt(prompt) if responder.has_answer(prompt) else CURRENT_IMAGE
        if answer == CURRENT_IMAGE:
            values[variable] = "getImageID()"
        else:
            values[variable] = str(_open_image(Path(answer), "", listener).getID())
            if active_image:
                window_manager.setCurrentWindow(active_image.getWindow())
    return values


def _format_parameter_assignments(
    script: Script, responder: PromptResponder, listener: MacroListener
) -> str:
    """Return code that sets the script parameters, on one line to preserve line numbers."""
    parameters = parse_parameters(script.text)
    image_prompts = {
        name: prompt for name, prompt in parameters if prompt and prompt.kind == "image"
    }
    image_ids = _open_image_parameters(image_prompts, responder, listener)
    statements = []
    for variable, prompt in parameters:
        if prompt is None or prompt.kind == "image":
            value = image_ids.get(variable, '""')
        elif prompt.kind == "files":
            paths = responder.answer_prompt(prompt).split(os.pathsep)
            value = f"newArray({', '.join(map(quote_string, paths))})"
        elif prompt.kind in ("number", "yes or no"):
            number = responder.answer_prompt(prompt).rstrip("fdLFD") or "0"  # Java's suffixes
            value = f"parseFloat({quote_string(number)})"
        else:
            value = quote_string(responder.answer_prompt(prompt))
        statements.append(f"var {variable} = {value}; ")
    return "".join(statements)
