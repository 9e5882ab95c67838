"""The Python API's one input check. Each argument is converted to what its annotation says, or is refused.

The code behind the API therefore sees only NumPy arrays, lists, text and its own classes. Sizes that must agree with a
trained model are checked by that model, as the commands need that too.
"""

import annotationlib
import functools
import inspect
import io
import numbers
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, Union, get_args, get_origin

import numpy as np

from dellk.backend.svm import Background, Enrolment, GramSolver
from dellk.deploy.gallery import Gallery
from dellk.errors import DellkError, naming
from dellk.extractors.supervectors import FeatureMap
from dellk.io.kaldi.table_reader import read_table
from dellk.io.lists.cells import LABELS
from dellk.scoring.calibration import Fusion, Quality
from dellk.scoring.curve import Labels
from dellk.scoring.trials import Column, Trials
from dellk.settings.base import Settings
from dellk.settings.scoring import CostSettings
from dellk.sparse import Matrix, Value
from dellk.stage import Batch, Stage
from dellk.trial_scoring.in_memory import TrialList, Utterances, read_trials

_METHODS = re.compile("__call__|extract|enroll|enroll_all|score|train|embed|verify|compare|identify|timeline")
# Other classes are results, which only dellk builds.
_BUILT_BY_USERS = (Settings, Stage, Background, Enrolment, GramSolver, FeatureMap, Fusion, Gallery, Quality)
# PyTorch raises RuntimeError for a tensor that has a gradient.
_UNFIT = (TypeError, ValueError, KeyError, OSError, RuntimeError)
_STAND_INS: dict[Any, Any] = {
    int: numbers.Integral,
    float: numbers.Real,
    bool: numbers.Integral | np.bool,
    IO: io.Reader,
}


def checked(public: Any) -> Any:
    """The function, made to check its arguments. A class is changed in place, so that loaded stages check too."""
    if not inspect.isclass(public):
        function = _checked_function(public)
        function.__module__ = "dellk.api"  # where pickle finds it, for a pool of processes
        return function
    for name, method in inspect.getmembers_static(public, inspect.isfunction):
        if _METHODS.fullmatch(name) or (name == "__init__" and issubclass(public, _BUILT_BY_USERS)):
            setattr(public, name, _checked_function(method))
    return public


def _checked_function(function: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        for name, value in bound.arguments.items():
            with naming(f"{name} of {function.__qualname__}"):
                bound.arguments[name] = _argument(value, signature.parameters[name].annotation)
        try:
            return function(*bound.args, **bound.kwargs)
        except (ValueError, IndexError, TypeError) as error:  # how NumPy reports arrays of the wrong shape
            raise DellkError(
                f"{function.__qualname__} cannot use these arguments ({error}); check their shapes"
            ) from error

    return call


def _argument(value: Any, kind: Any) -> Any:
    try:
        return _converted(value, kind)
    except _UNFIT:
        raise DellkError(f"this {type(value).__name__} does not fit; give {_wanted(kind)}") from None


def _converted(value: Any, kind: Any) -> Any:
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if kind in _CONVERTERS:
        return _CONVERTERS[kind](value)
    if origin in (Any, inspect.Parameter.empty) or not inspect.isclass(origin):  # there is nothing to check against
        return value
    if origin is Union:
        for part in parts:
            with suppress(*_UNFIT):
                return _converted(value, part)
    elif origin is Sequence:
        return [_converted(item, *parts) for item in _listed(value)]
    elif origin is Iterable:  # lazily, as the items may not fit in memory
        return (_argument(item, *parts) for item in (value.items() if isinstance(value, Mapping) else value))
    elif origin is Mapping:
        return dict(_converted(item, tuple[parts]) for item in dict(value).items())  # type: ignore[valid-type]
    elif origin is tuple and parts:
        return tuple(map(_converted, _listed(value), parts, strict=True))
    elif isinstance(value, _STAND_INS.get(origin, origin)):
        return value
    elif issubclass(origin, Settings):
        return CostSettings(costs=value) if origin is CostSettings and isinstance(value, str) else origin(**value)
    raise TypeError


def _wanted(kind: Any) -> str:
    origin, parts = get_origin(kind) or kind, map(_wanted, get_args(kind))
    if origin is Union:
        return " or ".join(parts)
    return _WORDS.get(origin, getattr(origin, "__name__", "")).format(", ".join(parts))


def _listed(value: Any) -> list[Any]:
    if isinstance(value, str | bytes | Mapping):
        raise TypeError
    return list(value)


def _array(value: Any) -> np.ndarray:
    """NumPy wraps a generator, a dictionary's values or a column of arrays as objects."""
    array = np.asanyarray(value)
    return np.asarray(_listed(array.tolist())) if array.dtype == object else array


def _numbers(value: Any) -> Any:
    if hasattr(value, "tocsr"):  # SciPy's older matrices give `*` another meaning
        from scipy.sparse import csr_array

        return csr_array(value)
    array = _array(value)
    if array.dtype.kind not in "fiub":
        raise TypeError
    return array


def _matrix(value: Any) -> Matrix:
    matrix = _numbers(value)
    if matrix.ndim != 2:
        raise TypeError
    return matrix.astype(np.result_type(matrix.dtype, np.float32), copy=False)


def _labels(value: Any) -> np.ndarray:
    labels = _array(value)
    if labels.dtype == bool:
        return labels
    words, codes = np.unique(labels, return_inverse=True)
    return np.array([LABELS[str(word).lower()] for word in words], bool)[codes]


def _text(value: Any) -> str:
    """A whole number serves as a name."""
    return os.fspath(value) if isinstance(value, str | os.PathLike) else str(operator.index(value))


def _audio(value: Any) -> tuple[np.ndarray, float]:
    """SciPy and Gradio put the rate first, and torchaudio gives one channel as a row."""
    rate, samples = sorted(_converted(value, tuple | list), key=np.ndim)
    return np.atleast_1d(_numbers(samples).squeeze()), _converted(rate, float)


def _trials(value: Any) -> Trials:
    if isinstance(value, Trials):
        return value
    if isinstance(value, str | os.PathLike):
        return read_trials(_text(value))
    models, tests, *labels = np.array(_array(value), str, ndmin=2).T
    return Trials("the list", _column(models), _column(tests), is_target=_labels(*labels) if labels else None)


def _column(ids: np.ndarray) -> Column:
    names, codes = np.unique(ids, return_inverse=True)
    return Column(names.tolist(), codes)


def _utterances(value: Any) -> dict[str, Value]:
    if isinstance(value, str | os.PathLike):
        path = _text(value)
        value = np.load(path) if path.endswith(".npz") else read_table(path)
    return _converted(value, Mapping[str, Value])


_CONVERTERS: dict[Any, Callable[[Any], Any]] = {
    np.ndarray: _numbers,
    Matrix: _matrix,
    Batch: lambda value: _converted(value, Matrix | Sequence[Matrix]),
    Labels: _labels,
    str: _text,
    tuple[np.ndarray, float]: _audio,
    TrialList: _trials,
    Utterances: _utterances,
}
_WORDS: dict[Any, str] = {
    np.ndarray: "an array of numbers",
    Matrix: "a matrix of numbers with one vector in each row",
    Batch: "a matrix of numbers with one vector in each row, or a list of matrices of features",
    Labels: "a label for each trial: True or False, 1 or 0, or target or nontarget",
    TrialList: "a trial list's path, or rows of (model, test) or of (model, test, label)",
    Utterances: "a dictionary from ids to arrays, or the path of a table or of an .npz file with an array for each id",
    Sequence: "a list in which each item is {}",
    Iterable: "a list in which each item is {}",
    Mapping: "a dictionary of ({})",
    tuple: "the pair ({})",
    os.PathLike: "a path",
    IO: "an open file",
    str: "text",
    int: "a whole number",
    float: "a number",
    type(None): "None",
}
