"""The Typer application, with one command generated from each job's options."""

import inspect
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import pyfijimorph as pfm
from pyfijimorph.cli.parameters import build_parameters, parse_arguments, parse_settings
from pyfijimorph.core.errors import InputError
from pyfijimorph.core.log import log_to_stderr
from pyfijimorph.core.notices import route_messages
from pyfijimorph.core.progress import show_progress
from pyfijimorph.core.worker import pause_garbage_collection
from pyfijimorph.execute import worker_cache
from pyfijimorph.options.jobs import JOB_OPTIONS

if TYPE_CHECKING:
    from pyfijimorph.jobs.summary import Summary

_VERBOSE_PARAMETER = inspect.Parameter(
    "verbose",
    inspect.Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[
        bool, typer.Option("-v", "--verbose", help="Print the log, with Java's output, to stderr.")
    ],
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(pfm.__version__)
        raise typer.Exit


@app.callback()
def declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Microscopy images to a validated classifier. Research software, not a diagnostic device."""


def _build_command(job_name: str, options_class: type) -> Callable[..., None]:
    """Return a function that runs the job, with the signature and docstring that Typer reads."""

    def run_job(*, verbose: bool, **values: Any) -> None:
        arguments = parse_arguments(options_class, values)
        with log_to_stderr() if verbose else nullcontext():
            runs_recipe_in_workers = "workers" in values and "settings" in values
            if runs_recipe_in_workers and "scheduler" not in arguments:
                worker_cache.prestart_workers()  # its imports overlap with those of this process
            with pause_garbage_collection():
                from pyfijimorph.jobs.decorator import run_command

                job = getattr(pfm, job_name)
            with route_messages(typer.echo), show_progress(sys.stderr.isatty()):
                summary = run_command(job, arguments)
        _print_summary(summary)
        raise typer.Exit(summary.exit_status)

    parameters = [*build_parameters(options_class), _VERBOSE_PARAMETER]
    run_job.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_job.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run_job.__doc__ = options_class.__doc__
    return run_job


def _print_summary(summary: "Summary") -> None:
    for notice in summary.notices:
        typer.echo(f"Note: {notice}", err=True)
    for line in summary.results:
        typer.echo(line)
    for name, reason in summary.failures.items():
        typer.echo(f"Failed: {name}: {reason}", err=True)
    for line in summary.outputs:
        typer.echo(line)


for _job_name, _options_class in JOB_OPTIONS.items():
    app.command(_job_name.replace("_", "-"))(_build_command(_job_name, _options_class))


@app.command("recipes")
def show_recipes(
    name: Annotated[str | None, typer.Argument(help="A recipe to print in full.")] = None,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="A new TOML file.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="Override a recipe setting: STEP.NAME=VALUE.")
    ] = None,
) -> None:
    """List the recipes, or write one as TOML for editing."""
    if name is None:
        if output or settings:
            raise InputError("--output and --set need a recipe's name.")
        for recipe in map(pfm.Recipe.load, pfm.Recipe.names()):
            typer.echo(f"{recipe.name:18}{recipe.description}")
        return
    toml_text = pfm.Recipe.load(name).with_settings(parse_settings(settings or ())).to_toml()
    if output:
        with output.open("x", encoding="utf-8") as file:
            file.write(toml_text)
    typer.echo(f"Recipe: {output}" if output else toml_text)
