"""Parsing of classifier specifications, such as "Top 10 NaiveBayes", into learners."""

import re
from typing import cast, get_args

from pyfijimorph.core.errors import InputError, create_unknown_name_error
from pyfijimorph.learn.base import Learner, WekaLearner
from pyfijimorph.learn.config import ValidationConfig
from pyfijimorph.learn.lenet import LeNetLearner
from pyfijimorph.learn.meta_learners import (
    Combiner,
    FuzzyLearner,
    RandomSubspaceLearner,
    TopFeaturesLearner,
    TunedLearner,
)
from pyfijimorph.learn.ridge import RidgeLearner
from pyfijimorph.learn.sklearn_learner import SklearnLearner

# For each learner that is not Weka's: the pattern of its arguments, and a usage example.
_SYNTAX = {
    "Top": (r"([1-9]\d*) +(.+)", "Top 10 NaiveBayes"),
    "Tuned": (r"(.+\|.+)", "Tuned Logistic -R 1 | Logistic -R 10"),
    "Fuzzy": (r"(.+)", "Fuzzy MultilayerPerceptron"),
    "Subspace": (r"(\S+) +(.+)", "Subspace trained J48"),
    "Ridge": ("", "Ridge, with no options"),
    "LeNet": (r"(?:-E +([1-9]\d*))?", "LeNet, or LeNet -E 30 for at most 30 epochs"),
}


def resolve_learner(config: ValidationConfig, name: str) -> Learner:
    """Return the learner for `name`: a key of `config.estimators`, or else a specification.

    Raises:
        InputError: `name` is a malformed specification.
    """
    if name in config.estimators:
        return SklearnLearner(config.estimators[name])
    return parse_learner(name)


def parse_learner(specification: str) -> Learner:
    """Return the learner that `specification` describes, parsing nested learners recursively.

    Any unrecognized name is assumed to be a Weka classifier; `Learner.check_ready` verifies it.

    Raises:
        InputError: `specification` has invalid arguments or is a scikit-learn estimator's repr.
    """
    name, _, argument_text = specification.strip().partition(" ")
    if re.match(r"\w+\(", name):
        raise InputError(
            f"{specification} is a scikit-learn estimator, which can't be specified as text; pass "
            "the object from a script: pfm.run(..., classifiers=[...])."
        )
    if name not in _SYNTAX:
        return WekaLearner(specification)
    pattern, example = _SYNTAX[name]
    arguments = re.fullmatch(pattern, argument_text.strip())
    if not arguments:
        raise InputError(
            f"The classifier '{specification}' has missing or invalid arguments; "
            f"write it like {example}."
        )
    match name:
        case "Top":
            return TopFeaturesLearner(int(arguments[1]), parse_learner(arguments[2]))
        case "Tuned":
            return TunedLearner([parse_learner(text) for text in arguments[1].split("|")])
        case "Fuzzy":
            return FuzzyLearner(parse_learner(arguments[1]))
        case "Subspace":
            if arguments[1] not in get_args(Combiner):
                raise create_unknown_name_error("combiner", arguments[1], get_args(Combiner))
            return RandomSubspaceLearner(cast(Combiner, arguments[1]), parse_learner(arguments[2]))
        case "Ridge":
            return RidgeLearner()
        case _:
            return LeNetLearner(int(arguments[1])) if arguments[1] else LeNetLearner()
