"""One rule for arguments of the wrong Python type, for every public function and every method of a result."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin

from napari_spacetime.core.progress import silent
from napari_spacetime.errors import SpacetimeError

Function = TypeVar("Function", bound=Callable[..., Any])

_IN_WORDS: dict[Any, tuple[Any, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
    NoneType: (NoneType, "None"),
    os.PathLike: (os.PathLike, "a path"),
    Callable: (Callable, "a function"),
    **dict.fromkeys((dict, Mapping), (Mapping, "a dict")),
    **dict.fromkeys((tuple, list, Sequence, Iterable), (Iterable, "a list")),
}
"""For an annotation, what passes for it and what a message calls it. Any other class stands for itself."""
_CHECKED_ELSEWHERE = ("fps", "pixel_size")
"""`settings.quantities` reads these, in many forms, and has its own messages."""


def public(function: Function) -> Function:
    """Make a function take `progress=None` for no progress, and name an argument whose type made it fail.

    Arguments are compared with their annotations only after a TypeError or an AttributeError. So whatever works is
    accepted, a call costs no more, and a function's own, more helpful, messages come first.

    Examples
    --------
    >>> @public
    ... def halve(size: float) -> float:
    ...     return size / 2
    >>> halve("large")
    Traceback (most recent call last):
    napari_spacetime.errors.SpacetimeError: `size` must be a number, not 'large'.
    """
    signature = inspect.signature(function)
    takes_progress = "progress" in signature.parameters

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if takes_progress and (bound := signature.bind(*args, **kwargs)).arguments.get("progress", silent) is None:
            bound.arguments["progress"] = silent
            args, kwargs = bound.args, bound.kwargs
        try:
            return function(*args, **kwargs)
        except (TypeError, AttributeError) as error:
            if complaint := _find_wrong_type(signature, args, kwargs):
                raise SpacetimeError(complaint) from error
            raise

    return cast(Function, call)


def wrong_type(name: str, wanted: str, value: object) -> str:
    """The sentence that refuses the argument `name`, which should be `wanted` and is `value`."""
    is_short = value is None or (isinstance(value, str | Real) and len(repr(value)) < 40)
    return f"`{name}` must be {wanted}, not {repr(value) if is_short else f'a {type(value).__name__}'}."


def _find_wrong_type(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError:  # an argument is missing or unknown, which Python has said well
        return None
    for name, value in given.items():
        parameter = signature.parameters[name]
        if name in _CHECKED_ELSEWHERE or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        allowed = _allowed(parameter.annotation)
        if allowed and not any(isinstance(value, kind) for kind, _ in allowed):
            words = [word for _, word in allowed]
            return wrong_type(name, " or ".join(w for w in words if w != "text" or "a path" not in words), value)
    return None


def _allowed(annotation: Any) -> list[tuple[Any, str]]:
    """Each type that an annotation allows, with its name. Empty if it allows anything, or is not made of classes."""
    choices = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    kinds = [get_origin(choice) or choice for choice in choices]
    if any(kind in (Any, bool, inspect.Parameter.empty) or not isinstance(kind, type) for kind in kinds):
        return []
    if any(getattr(kind, "_is_protocol", False) for kind in kinds):
        return []
    return [_IN_WORDS.get(kind, (kind, f"a {kind.__name__}")) for kind in kinds]
