"""Folds that the program marks."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from vramtrace import _process, _unit
from vramtrace._shim import encode

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Fold:
    """A unit of work that should give its memory back. See `fold`."""

    def __init__(self, name: str = "") -> None:
        self.name = name
        self._name = encode(name)
        self._open: list[int] = []
        self.id: int | None = None  # Of its latest use. 0 if that was inside another fold.

    def _begin(self) -> int:
        if _process.shim is None:
            return 0
        _process.shim.py_end_returned_fold()
        _unit.give_way()
        _process.has_unread_folds = not _unit.is_active()
        number: int = _process.shim.py_fold_begin(self._name)
        self.id = number
        return number

    @staticmethod
    def _end(number: int) -> None:
        if number and _process.shim is not None:
            _process.prepare()
            _process.shim.fold_end(number)

    def __enter__(self) -> "Fold":
        self._open.append(self._begin())
        return self

    def __exit__(self, *_: object) -> None:
        self._end(self._open.pop())

    def __call__(self, function: _Function) -> _Function:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "a generator cannot be a fold; put `with fold():` round its loop's body"
            )
        wrap = self._wrap_coroutine if inspect.iscoroutinefunction(function) else self._wrap
        return cast(_Function, functools.wraps(function)(wrap(function)))

    def _wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call_as_fold(*arguments: Any, **keywords: Any) -> Any:
            handled = sys.exc_info()[1]
            number = self._begin()
            result = None  # As an address, which holds nothing. None if the function raises.
            try:
                value = function(*arguments, **keywords)
                result = id(value)
                return value
            finally:
                # The fold ends at the caller's next line, once it has kept or dropped the result.
                if number and _process.shim is not None:
                    _process.prepare()
                    exception = id(handled) if handled is not None else None
                    _process.shim.py_fold_end_after_return(number, result, exception)

        return call_as_fold

    def _wrap_coroutine(self, function: Callable[..., Any]) -> Callable[..., Any]:
        async def await_as_fold(*arguments: Any, **keywords: Any) -> Any:
            number = self._begin()
            try:
                return await function(*arguments, **keywords)
            finally:
                del arguments, keywords
                self._end(number)

        return await_as_fold


@overload
def fold(name: str = "") -> Fold: ...
@overload
def fold(name: _Function) -> _Function: ...
def fold(name: str | _Function = "") -> Fold | _Function:
    """Marks a fold: `with fold("name"):`, `@fold("name")` or `@fold`.

    A decorated function's fold ends once its locals, and a result that the caller drops, are
    released. A fold inside another on the same thread is part of the outer one.
    """
    return Fold()(name) if callable(name) else Fold(name)
