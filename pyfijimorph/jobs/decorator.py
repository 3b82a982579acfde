"""Turn a function of one options object into a public function and a command."""

import functools
import inspect
import textwrap
from collections.abc import Callable, Collection, Mapping
from typing import Any, ParamSpec, TypeVar

from pyfijimorph.core.errors import InputError, OptionError, create_unknown_name_error
from pyfijimorph.core.notices import collect_notices, route_messages
from pyfijimorph.core.progress import show_progress
from pyfijimorph.jobs.summary import Summary
from pyfijimorph.options.declaration import get_explicit_options, get_flag, iter_options

P = ParamSpec("P")
OptionsT = TypeVar("OptionsT")
ResultT = TypeVar("ResultT")

_ALWAYS_USED_OPTIONS = ("output", "progress")
_RETURNS_SECTION = "\n\nReturns:"

# By public function: a callable with the same parameters that returns the job's summary.
_commands: dict[Callable[..., Any], Callable[..., Summary]] = {}


def define_job(
    options_class: Callable[P, OptionsT], summarise: Callable[[ResultT, OptionsT], Summary]
) -> Callable[[Callable[[OptionsT], ResultT]], Callable[P, ResultT]]:
    """Return a decorator that gives a job one parameter for each field of `options_class`.

    The decorated function builds the options, collects the notices and shows progress if the
    `progress` option is set. Its docstring gains an `Args` section from the options' help texts.

    Args:
        options_class: The job's options dataclass. Editors and type checkers see its signature.
        summarise: Builds the command line's output from the job's return value and options.

    Returns:
        The decorator.
    """
    help_texts = {field.name: info.help for field, info in iter_options(options_class)}

    def decorate(function: Callable[[OptionsT], ResultT]) -> Callable[P, ResultT]:
        def parse_options(*args: Any, **kwargs: Any) -> OptionsT:
            if unknown_names := kwargs.keys() - help_texts.keys():
                description = f"option of {function.__name__} called"
                error = create_unknown_name_error(description, min(unknown_names), help_texts)
                raise OptionError(error)
            keywords = {name: value for name, value in kwargs.items() if value is not None}
            return options_class(*args, **keywords)

        def call_job(options: OptionsT) -> ResultT:
            is_interactive = getattr(options, "progress", False)
            with (
                collect_notices(),
                route_messages(print if is_interactive else None),
                show_progress(is_interactive),
            ):
                return function(options)

        def call_and_summarise(**kwargs: Any) -> Summary:
            options = parse_options(**kwargs)
            return summarise(call_job(options), options)

        @functools.wraps(function, assigned=("__module__", "__name__", "__qualname__"))
        def public_function(*args: Any, **kwargs: Any) -> ResultT:
            return call_job(parse_options(*args, **kwargs))

        del public_function.__wrapped__  # documentation tools would show `function`'s signature
        return_annotation = inspect.signature(function).return_annotation
        signature = inspect.signature(options_class).replace(return_annotation=return_annotation)
        public_function.__signature__ = signature  # type: ignore[attr-defined]
        public_function.__annotations__ = {
            name: parameter.annotation for name, parameter in signature.parameters.items()
        }
        public_function.__doc__ = _insert_args_section(inspect.getdoc(function) or "", help_texts)
        _commands[public_function] = call_and_summarise
        return public_function

    return decorate


def run_command(job: Callable[..., Any], arguments: Mapping[str, Any]) -> Summary:
    """Call `job` with the keyword `arguments`, and return what the command line prints.

    Args:
        job: A function decorated with `define_job`.
        arguments: The option values by name.

    Raises:
        PyfijimorphError: If the job raises it.
    """
    return _commands[job](**arguments)


def reject_unused_options(options: Any, used_names: Collection[str], context: str) -> None:
    """Reject options that don't apply to the kind of input that the job received.

    Args:
        options: The job's options object.
        used_names: The names of the options that apply.
        context: Completes "--flag has no use ...", such as "with a table".

    Raises:
        InputError: If any other option is set.
    """
    allowed_names = {*used_names, *_ALWAYS_USED_OPTIONS}
    for name in get_explicit_options(options, lambda info: not info.is_argument):
        if name not in allowed_names and getattr(options, name) is not False:
            raise InputError(f"{get_flag(options, name)} has no use {context}; leave it out.")


def _insert_args_section(docstring: str, help_texts: Mapping[str, str]) -> str:
    description, heading, sections = docstring.partition(_RETURNS_SECTION)
    entries = "\n".join(f"{name}: {text}" for name, text in help_texts.items())
    return f"{description}\n\nArgs:\n{textwrap.indent(entries, '    ')}{heading}{sections}"
