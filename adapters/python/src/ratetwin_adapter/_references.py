"""Redirects the references that a program took before `serve`, as `from time import time` does."""

import contextlib
import functools
import gc
import sys
from collections import deque
from types import CellType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

_Swaps = list[tuple[object, object]]


def redirect(swaps: _Swaps, *, spare: dict[str, object]) -> None:
    """Puts the second of each pair wherever the first is held, but for `spare` and the standard library."""
    spared = {id(spare)} | {
        id(vars(module))
        for name, module in list(sys.modules.items())
        if _is_standard(name) and type(module) is ModuleType
    }
    classes = [held for held in gc.get_objects() if issubclass(type(held), type)]
    # A class must be changed through `setattr`, or the interpreter's caches keep the old value.
    owners = {id(gc.get_referents(vars(cls))[0]): cls for cls in classes}
    while swaps:
        successors = {id(old): new for old, new in swaps}
        olds = tuple(old for old, _ in swaps)
        ours = {id(olds), *map(id, swaps)}
        holders = [holder for holder in gc.get_referrers(*olds) if id(holder) not in ours]
        swaps = []
        for holder in holders:
            if id(holder) in owners:
                _replace_in_class(owners[id(holder)], successors)
            elif issubclass(type(holder), tuple):
                # It cannot change, so the next round replaces it in its own holders.
                swaps += _rebuilt(holder, successors)
            elif id(holder) not in spared:
                _replace_in(holder, successors)


def _is_standard(module: object) -> bool:
    return str(module).partition(".")[0] in sys.stdlib_module_names


def _replace_in_class(cls: type, successors: dict[int, object]) -> None:
    for name, value in list(vars(cls).items()):
        if id(value) in successors:
            with contextlib.suppress(TypeError, AttributeError):
                type.__setattr__(cls, name, successors[id(value)])


def _rebuilt(held: tuple[object, ...], successors: dict[int, object]) -> _Swaps:
    try:
        return [(held, tuple.__new__(type(held), [successors.get(id(item), item) for item in held]))]
    except TypeError:
        return []


def _replace_in(holder: Any, successors: dict[int, object]) -> None:
    def successor(value: Any) -> Any:
        return successors.get(id(value), value)

    kind = type(holder)
    if kind is CellType:
        holder.cell_contents = successor(holder.cell_contents)
    elif kind is FunctionType:
        if not _is_standard(holder.__module__):
            holder.__defaults__ = successor(holder.__defaults__)
    elif kind is staticmethod:
        holder.__init__(successor(holder.__func__))
    elif issubclass(kind, functools.partial):
        holder.__setstate__((successor(holder.func), successor(holder.args), holder.keywords, vars(holder)))
    else:
        _replace_items(holder, successors)
        _replace_attributes(holder, successors)


def _replace_items(holder: Any, successors: dict[int, object]) -> None:
    if issubclass(type(holder), dict):
        for key, value in list(dict.items(holder)):
            if id(value) in successors:
                dict.__setitem__(holder, key, successors[id(value)])
    elif issubclass(type(holder), list | deque):
        for index, value in enumerate(list(holder)):
            if id(value) in successors:
                holder[index] = successors[id(value)]


def _replace_attributes(holder: object, successors: dict[int, object]) -> None:
    """Goes round `__setattr__`, which a frozen object refuses."""
    with contextlib.suppress(AttributeError):
        _replace_items(object.__getattribute__(holder, "__dict__"), successors)
    for cls in type(holder).__mro__:
        for slot in list(vars(cls).values()):
            if type(slot) is MemberDescriptorType:
                with contextlib.suppress(AttributeError, TypeError):
                    if id(value := slot.__get__(holder)) in successors:
                        slot.__set__(holder, successors[id(value)])
