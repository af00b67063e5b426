"""Holding the named tuples that Python passes to the structs that a kernel declares."""

import re
from functools import cache

_TYPES = {int: "int64", float: "double"}


@cache
def struct_fields(kernel, name):
    """The type and the name of each data member of a struct, in order."""
    source = re.sub("//.*", "", kernel.code(None))
    body = re.search(rf"^struct {name} {{\n(.*?)^}};", source, re.MULTILINE | re.DOTALL)
    assert body, f"{kernel.name} has no struct {name}"
    declarations = re.findall(r"(?m)^  (?! )(?:const )?([\w<> ]+?[ *])([\w*, ]+);", body[1])
    return [
        (kind.strip(), field.split()[-1].lstrip("*"))
        for kind, fields in declarations
        for field in fields.split(",")
    ]


def checked_values(kernel, arguments):
    """The arrays and numbers among the arguments, with each struct's in its place."""
    for argument in arguments:
        if not isinstance(argument, tuple):
            yield argument
            continue
        fields = struct_fields(kernel, type(argument).__name__.lstrip("_"))
        assert tuple(name for _, name in fields) == argument._fields, kernel.name
        for (kind, name), value in zip(fields, argument, strict=True):
            if not isinstance(value, tuple):
                assert kind.endswith(_TYPES.get(type(value), "*")), f"{kernel.name}: {name}"
        yield from checked_values(kernel, argument)
