"""The `doctor` job: check Java, the jars and Fiji by using them."""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pyfijimorph.bridge import imagej, jars, weka
from pyfijimorph.bridge.fiji import Fiji
from pyfijimorph.bridge.fiji_installation import locate_fiji
from pyfijimorph.bridge.fiji_startup import PLUGIN_CLASSES
from pyfijimorph.bridge.java_home import find_java
from pyfijimorph.bridge.macros.runner import MacroRunner
from pyfijimorph.core.errors import PyfijimorphError, SetupError
from pyfijimorph.io.discovery import PathLike
from pyfijimorph.jobs.decorator import define_job
from pyfijimorph.jobs.summary import Summary
from pyfijimorph.options.jobs import DoctorOptions

_TEST_MACRO = 'n = getNumber("A", 1); run("Measure");'
_MACRO_TIMEOUT = 120  # seconds
_OPTIONAL_PLUGIN = "mixture_modeling"


class Check(NamedTuple):
    """The outcome of one installation check.

    Attributes:
        name: The component that was checked.
        passed: Whether it works.
        detail: Its version or path, or how to fix it.
    """

    name: str
    passed: bool
    detail: str


def _summarise_checks(checks: list[Check], _options: DoctorOptions) -> Summary:
    lines = [f"{'ok' if passed else 'FAILED':8}{name}: {detail}" for name, passed, detail in checks]
    return Summary(results=lines, exit_status=0 if all(check.passed for check in checks) else 1)


@define_job(DoctorOptions, _summarise_checks)
def doctor(options: DoctorOptions) -> list[Check]:
    """Check Java, the jars and Fiji, by using them. A missing or damaged jar is fetched again.

    Returns:
        A `(name, passed, detail)` named tuple for each check. A failed check raises no exception.

    Raises:
        InputError: If an option is unknown.
    """
    fiji_path = options.fiji or os.environ.get("FIJI_HOME")
    if fiji_path:  # locate it first, because its bundled Java may be the only one
        _run_check("Fiji", lambda: locate_fiji(fiji_path))
    java_check = _run_check("Java", lambda: f"{find_java().version} in {find_java().home}")
    checks = [java_check]
    checks += [_run_check(f"{jar.name} {jar.version}", jar.fetch_path) for jar in jars.JARS]
    if all(check.passed for check in checks):
        checks.append(_run_check("ImageJ", imagej.get_version))
        checks.append(_run_check("Weka", weka.get_version))
        checks.append(_run_check("Macros", _probe_macros))
    if not fiji_path:
        detail = "none is named (--fiji or FIJI_HOME); the embedded engine runs"
        checks.append(Check("Fiji", True, detail))
    elif java_check.passed:
        checks.append(_run_check("Fiji", lambda: _probe_fiji(fiji_path)))
    return checks


def _run_check(name: str, probe: Callable[[], object]) -> Check:
    try:
        return Check(name, True, str(probe()))
    except (PyfijimorphError, OSError) as error:
        return Check(name, False, str(error))


def _probe_macros() -> str:
    with MacroRunner() as runner:
        runner.run_on_array(np.zeros((8, 8), np.uint8), _TEST_MACRO, "", {}, _MACRO_TIMEOUT)
    return "windows and dialogs work with no display"


def _probe_fiji(path: PathLike) -> str:
    with Fiji(path) as fiji:
        if missing := PLUGIN_CLASSES.keys() - fiji.versions.keys() - {_OPTIONAL_PLUGIN}:
            raise SetupError(f"It lacks {', '.join(sorted(missing))}; run Help > Update in Fiji.")
        fiji.clahe(np.zeros((64, 64), np.uint8))
        runner_name = fiji.get_runner_name(_OPTIONAL_PLUGIN)
        versions = ", ".join(f"{name} {version}" for name, version in fiji.versions.items())
        return f"{versions}; Mixture Modeling: {runner_name}"
