"""A plugin's arguments: the parameters of its function after the first, checked against their annotations."""

import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel

from extender.kube.schema import InputError
from extender.policy.fields import bad_key, cause_of, split_words

REQUIRED = inspect.Parameter.empty
_LISTS = {"list_type", "tuple_type", "set_type", "frozen_set_type", "sequence_str"}  # pydantic's errors


class Argument(NamedTuple):
    name: str  # the parameter's
    annotation: Any
    default: object  # or REQUIRED
    adapter: TypeAdapter[Any]

    @property
    def key(self) -> str:
        """In a policy."""
        return to_camel(self.name)

    def read(self, value: object) -> object:
        """Every scalar arrives as text, and a list may be one line of words."""
        try:
            return self.adapter.validate_python(value)
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(value, str) and first["type"] in _LISTS and split_words(value) != value:
                return self.read(split_words(value))
            raise bad_key(self.key, cause_of(first), "args") from None


def arguments_of(function: Callable[..., object]) -> list[Argument]:
    """Raises InputError."""
    try:
        signature = inspect.signature(function)
        signature.bind_partial(None)
        hints = typing.get_type_hints(function, include_extras=True) if inspect.isfunction(function) else {}
        named = list(signature.parameters.values())[1:]
        return [
            _argument(each, hints.get(each.name))
            for each in named
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        ]
    except Exception as error:  # annotations are code too
        raise InputError(f"cannot use its parameters: {str(error).partition('. ')[0]}") from None


def checked(arguments: list[Argument], given: Mapping[str, object]) -> dict[str, object]:
    """By parameter name. A key may be in any letter case, with or without _ and -."""
    by_spelling, values = {_plain(each.name): each for each in arguments}, {}
    for key, value in given.items():
        argument = by_spelling.get(_plain(key))
        if argument is None:
            keys = ", ".join(each.key for each in arguments)
            raise bad_key(key, f"unknown argument; {f'use {keys}' if keys else 'it takes none'}", "args")
        if argument.name in values:
            raise bad_key(key, "given twice", "args")
        if value is not None:
            values[argument.name] = argument.read(value)
    for argument in arguments:
        if argument.default is REQUIRED and argument.name not in values:
            raise bad_key(argument.key, "is required", "args")
    return values


def _argument(parameter: inspect.Parameter, hint: Any) -> Argument:
    default = parameter.default
    annotation = hint or (str if default is REQUIRED or default is None else type(default))
    adapter = TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
    return Argument(parameter.name, annotation, default, adapter)


def _plain(key: str) -> str:
    return key.lower().replace("_", "").replace("-", "")
