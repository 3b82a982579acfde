"""Answering a macro's prompts from the user's answers, the job's paths, or defaults."""

import math
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from pyfijimorph.core.errors import SetupError, format_list

PromptKind = Literal[
    "number", "text", "yes or no", "image", "folder", "file", "files", "file to save", "pause"
]
_TRUE_WORDS = ("true", "yes", "y", "on", "1", "ok")
_FALSE_WORDS = ("false", "no", "n", "off", "0")
CURRENT_IMAGE = "IMAGE"  # the answer that gives an image parameter the input image
_MAX_REPEATS = 25  # of one prompt, with no new image opened in between


class UnansweredPromptError(SetupError):
    """A prompt has no valid answer, which would recur for every image."""


class Prompt(NamedTuple):
    """One input that a macro requests, with the one-based line that requests it."""

    label: str
    kind: PromptKind
    default: str | None = None
    line: int = 0
    choices: Sequence[str] = ()
    alias: str = ""  # its variable name or window title, which an answer may also use
    occurrence: int = 1  # among the fields of its dialog that have this label
    limits: tuple[float, float] = (-math.inf, math.inf)  # of a number
    is_integer: bool = False


class AnsweredPrompt(NamedTuple):
    """A prompt and its answer. The field names are keys in run.json."""

    line: int
    question: str
    answer: str
    source: str  # "--answer", "default" or "the job"


def normalize_label(label: str) -> str:
    """Fold the case, whitespace and punctuation of `label`."""
    return " ".join(re.findall(r"[^\W_]+", label.casefold())) or label.strip()


@dataclass
class PromptResponder:
    """Answers the prompts of one macro run, and records the answers."""

    answers: Mapping[str, Sequence[str]]  # several values answer successive prompts
    labels: Collection[str]  # every string in the source that may be a label
    image_directory: Path
    output_directory: Path
    image_files: Sequence[Path]
    needs_image_directory: bool  # whether the next directory prompt is for the images
    needs_image_file: bool
    base_directory: Path  # for relative paths in answers
    resolve_copy: Callable[[Path], Path]  # redirects a path to its copy, protecting the original
    history: list[AnsweredPrompt] = field(default_factory=list)
    labels_by_answer_key: dict[str, str] = field(default_factory=dict)
    repeat_counts: Counter[tuple[int, str]] = field(default_factory=Counter)
    job_directory_labels: list[str] = field(default_factory=list)  # of unanswered prompts
    _job_paths: dict[tuple[int, str], str] = field(default_factory=dict)
    _prompts_by_answer_key: dict[str, list[tuple[int, str]]] = field(default_factory=dict)

    def answer_prompt(self, prompt: Prompt) -> str:
        """Return the answer to `prompt`. Yes and no are "1" and "0".

        Raises:
            UnansweredPromptError: If the answer is missing, invalid or ambiguous, or if the prompt
                repeats more than `_MAX_REPEATS` times.
        """
        label = " ".join(prompt.label.split())
        prompt = prompt._replace(label=label)
        if prompt.occurrence > 1:
            label += f" ({prompt.occurrence})"
        prompt_key = (prompt.line, label)
        self.repeat_counts[prompt_key] += 1
        if self.repeat_counts[prompt_key] > _MAX_REPEATS:
            raise UnansweredPromptError(
                f"In line {prompt.line} the macro repeats a prompt more than {_MAX_REPEATS} times "
                f"with the answers {format_list(self._list_dialog_answers(prompt), 9)}; "
                "pass an --answer that ends the loop."
            )
        if (key := self._find_answer_key(prompt)) is not None:
            answer = self._validate_answer(prompt, self._take_value(key, prompt, prompt_key))
            source = "--answer"
        elif job_path := self._job_paths.get(prompt_key) or self._get_job_path(prompt):
            answer = self._job_paths.setdefault(prompt_key, job_path)
            source = "the job"
            if prompt.kind == "folder" and label not in self.job_directory_labels:
                self.job_directory_labels.append(label)
        elif prompt.default is not None:
            answer = prompt.default
            if prompt.kind == "yes or no":
                answer = self._validate_answer(prompt, answer)
            source = "default"
        else:
            raise UnansweredPromptError(_format_missing_answer(prompt))
        if prompt.kind == "folder" and Path(answer) == self.image_directory:
            self.needs_image_directory = False
        displayed_answer = {"1": "yes", "0": "no"}[answer] if prompt.kind == "yes or no" else answer
        entry = AnsweredPrompt(prompt.line, label, displayed_answer, source)
        if entry not in self.history:
            self.history.append(entry)
        return answer

    def has_answer(self, prompt: Prompt) -> bool:
        """Return whether the user has answered `prompt`."""
        return self._find_answer_key(prompt) is not None

    def check_value_counts(self) -> None:
        """Raise `UnansweredPromptError` unless each repeated answer had one value a prompt."""
        for key, prompts in self._prompts_by_answer_key.items():
            value_count = len(self.answers[key])
            prompt_count = len(set(prompts))  # a loop repeats its prompts
            if value_count > 1 and (len(prompts) % value_count or prompt_count > value_count):
                raise UnansweredPromptError(
                    f"The answer '{key}' must have one value for each prompt that it matches, "
                    f"which is {prompt_count}; received {value_count}."
                )

    def _take_value(self, key: str, prompt: Prompt, prompt_key: tuple[int, str]) -> str:
        """Return the next value of the answer `key`. After the last, the first is next."""
        values = self.answers[key]
        if len(values) == 1 and prompt.occurrence > 1:
            raise UnansweredPromptError(
                f"The dialog in line {prompt.line} has several fields labelled '{prompt.label}'; "
                f"repeat --answer '{key}=VALUE' for each, in order."
            )
        prompts = self._prompts_by_answer_key.setdefault(key, [])
        prompts.append(prompt_key)
        return values[(len(prompts) - 1) % len(values)]

    def _find_answer_key(self, prompt: Prompt) -> str | None:
        """Return the key that equals the label or, if it equals no label, is a prefix of it."""
        names = {normalize_label(prompt.label), normalize_label(prompt.alias)} - {""}
        complete_labels = set(map(normalize_label, self.labels))
        exact_keys = [key for key in self.answers if normalize_label(key) in names]
        prefix_keys = [
            key
            for key in self.answers
            if normalize_label(prompt.label).startswith(f"{normalize_label(key)} ")
            and normalize_label(key) not in complete_labels
        ]
        if not (key := max(exact_keys or prefix_keys, key=len, default=None)):
            return None
        first_label = self.labels_by_answer_key.setdefault(key, prompt.label)
        # Labels that differ only in their numbers, as in a loop, count as the same prompt.
        stems = {normalize_label(re.sub(r"\d+", "", text)) for text in (first_label, prompt.label)}
        is_ambiguous = len(stems) > 1 and not exact_keys and len(self.answers[key]) == 1
        if is_ambiguous and prompt.kind != "pause":
            raise UnansweredPromptError(
                f"The answer '{key}' matches both '{first_label}' and '{prompt.label}'; "
                "write more of the label."
            )
        return key

    def _get_job_path(self, prompt: Prompt) -> str | None:
        """Return the workspace path that answers a file or directory prompt, or None."""
        match prompt.kind:
            case "folder":
                return str(
                    self.image_directory if self.needs_image_directory else self.output_directory
                )
            case "file to save":
                return str(self.output_directory / Path(prompt.default or "untitled").name)
            case "files":
                return os.pathsep.join(map(str, self.image_files))
            case "file" if self.needs_image_file or re.search(r"(?i)\btiff?\b", prompt.label):
                self.needs_image_file = False
                return str(self.image_files[0])
        return None

    def _validate_answer(self, prompt: Prompt, value: str) -> str:
        """Check `value` against the kind and choices of `prompt`; return its canonical form."""

        def create_error(allowed: str) -> UnansweredPromptError:
            return UnansweredPromptError(
                f"The answer to '{prompt.label}' in line {prompt.line} must be {allowed}; "
                f"received {value}."
            )

        if prompt.choices:
            matches = [choice for choice in prompt.choices if choice == value] or [
                choice
                for choice in prompt.choices
                if normalize_label(choice) == normalize_label(value)
            ]
            if len(matches) != 1:
                raise create_error(f"one of {format_list(prompt.choices, 12)}")
            return matches[0]
        match prompt.kind:
            case "yes or no":
                if value.lower() not in _TRUE_WORDS + _FALSE_WORDS:
                    raise create_error("yes or no")
                return str(int(value.lower() in _TRUE_WORDS))
            case "number" if not re.fullmatch(
                r"(?i)[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|infinity)", value
            ):
                raise create_error("a number, with a point for decimals")
            case "number" if prompt.is_integer and not float(value).is_integer():
                raise create_error("an integer")
            case "number" if not prompt.limits[0] <= float(value) <= prompt.limits[1]:
                raise create_error("from {:g} to {:g}".format(*prompt.limits))
            case "image" if value != CURRENT_IMAGE:
                if not (path := self.base_directory / Path(value).expanduser()).is_file():
                    raise create_error(f"{CURRENT_IMAGE} or an image file")
                return str(self.resolve_copy(path))
            case "folder" if value in ("IMAGES", "FILES"):
                return str(self.image_directory if value == "IMAGES" else self.output_directory)
            case "folder" | "file" | "files":
                if not (path := self.base_directory / Path(value).expanduser()).exists():
                    raise create_error(f"a {prompt.kind.rstrip('s')} that exists")
                return str(self.resolve_copy(path))
            case "file to save":
                return str(self.output_directory / value)
        return value

    def _list_dialog_answers(self, prompt: Prompt) -> list[str]:
        latest_answers = {
            entry.question: entry.answer for entry in self.history if entry.line == prompt.line
        }
        return [f"'{label}' {answer}" for label, answer in latest_answers.items()]


def _format_missing_answer(prompt: Prompt) -> str:
    label = prompt.label
    location = f"In line {prompt.line} the macro"
    if prompt.kind == "pause":
        return (
            f"{location} waits for a person: '{label}'. If they are to draw a region or choose "
            "something by hand, it can't run unattended. If they only click OK, pass "
            f"--answer '{' '.join(label.split()[:6]).partition('=')[0]}=ok'."
        )
    value = prompt.kind.upper().replace(" OR ", "|").replace(" ", "_")
    answer = f"{label.partition('=')[0].rstrip(': ')}={value}"
    return f"{location} asks '{label}', which has no default; pass --answer '{answer}'."
