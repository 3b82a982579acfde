"""The interface to the macro worker process, which starts on first use."""

import shutil
import tempfile
import uuid
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Self

from pyfijimorph.bridge.macros import session
from pyfijimorph.bridge.macros.output_archive import MacroOutput
from pyfijimorph.bridge.macros.script import MacroInputs, Script
from pyfijimorph.bridge.macros.text import MacroText
from pyfijimorph.core.arrays import Array
from pyfijimorph.core.dependencies import add_dependencies, is_collecting
from pyfijimorph.core.worker import Worker


class MacroRunner:
    """Runs macros in a worker process. Use it as a context manager, or call `close`.

    Args:
        fiji: The directory of the Fiji to use, with its plugins. None selects plain ImageJ.
        share: The fraction of the machine's cores and memory that ImageJ may use.
    """

    def __init__(self, fiji: str | None = None, share: float = 1.0) -> None:
        # The name has no dot or space, because macros split paths at those.
        self._directory = Path(tempfile.gettempdir(), f"pfm{uuid.uuid4().hex[:12]}")
        self._worker = Worker(
            "ImageJ", partial(session.start_session, fiji, share, self._directory)
        )

    def close(self) -> None:
        """Stop the worker and delete its temporary directory."""
        self._worker.close()
        shutil.rmtree(self._directory, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run_on_files(self, script: Script, inputs: MacroInputs, archive_path: Path) -> MacroOutput:
        """Run `script` on a copy of `inputs`, and write its output to `archive_path`.

        Raises:
            StepError: If the macro fails or opens no image.
            SetupError: If a plugin is missing, or a prompt has no valid answer.
        """
        output = self._worker.call(session.run_on_files, script, inputs, archive_path)
        self._report_dependencies()
        return output

    def run_on_array(
        self,
        image: Array,
        code: str,
        argument: str,
        answers: Mapping[str, object],
        timeout: float,
        *,
        may_be_recorded: bool = False,
    ) -> Array:
        """Run `code` on an (H, W) or (H, W, 3) `image`; return the active image at its end.

        With `may_be_recorded`, the image that `code` was recorded on stands for `image`.

        Raises:
            StepError: If the macro fails, exceeds `timeout` seconds, or ends with no image or a
                stack active.
            SetupError: If a plugin is missing, or `answers` don't match the prompts.
        """
        script = Script.from_text(MacroText(code), answers, argument)
        if may_be_recorded:
            script = script.resolve_subject()
        result, used_keys = self._worker.call_with_timeout(
            timeout, session.run_on_array, script, image
        )
        script.reject_unused_answers(set(used_keys), [], allow_mentioned=True)
        self._report_dependencies()
        return result

    def _report_dependencies(self) -> None:
        if is_collecting():
            add_dependencies(self._worker.call(session.get_dependencies))


@cache
def get_default_runner() -> MacroRunner:
    """Return this process's shared runner for macros in plain ImageJ."""
    return MacroRunner()
