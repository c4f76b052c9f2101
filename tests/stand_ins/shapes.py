"""Strict checks of JSON bodies.

A shape is `str`, `bool`, a `range` of integers, a set of choices, a compiled pattern,
`[shape]` for a list, a dict of optional fields, or a function of (value, where).
"""

import re

from web import Refusal

INT32 = 2**31
POSITIVE = range(1, INT32)
NATURAL = range(INT32)


def check(value, shape, where="body"):
    if shape in (str, bool):
        expect(type(value) is shape, where, f"a {'string' if shape is str else 'boolean'}")
    elif isinstance(shape, range):
        fits = type(value) is int and value in shape
        steps = f" in steps of {shape.step}" if shape.step > 1 else ""
        expect(fits, where, f"an integer from {shape[0]} to {shape[-1]}{steps}")
    elif isinstance(shape, set):
        expect(type(value) is str and value in shape, where, f"one of {sorted(shape)}")
    elif isinstance(shape, re.Pattern):
        fits = type(value) is str and shape.fullmatch(value)
        expect(fits, where, f"a string matching {shape.pattern}")
    elif isinstance(shape, list):
        expect(type(value) is list, where, "an array")
        for index, item in enumerate(value):
            check(item, shape[0], f"{where}[{index}]")
    elif isinstance(shape, dict):
        expect(type(value) is dict, where, "an object")
        for name, item in value.items():
            if name not in shape:
                raise Refusal(400, f"{where} has unknown field {name!r}; known: {list(shape)}")
            check(item, shape[name], f"{where}.{name}")
    else:
        shape(value, where)
    return value


def expect(holds, where, wanted):
    if not holds:
        raise Refusal(400, f"{where} must be {wanted}")


def required(fields, *names):
    def shape(value, where):
        check(value, fields, where)
        for name in names:
            expect(value.get(name) is not None, f"{where}.{name}", "given")

    return shape


def mapping(keys, values):
    def shape(value, where):
        expect(type(value) is dict, where, "an object")
        for key, item in value.items():
            check(key, keys, f"the key {key!r} of {where}")
            check(item, values, f"{where}.{key}")

    return shape


def nullable(inner):
    return lambda value, where: value is None or check(value, inner, where)


def positive_number(value, where):
    expect(type(value) in (int, float) and value > 0, where, "a number above 0")


STRINGS = mapping(str, str)
