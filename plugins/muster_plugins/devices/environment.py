"""The CEL environment of device selectors. The library is large, so import this only when it is needed."""

from collections.abc import Callable
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]
from cel_expr_python.ext import (  # type: ignore[import-untyped]
    ext_bindings,
    ext_math,
    ext_optional,
    ext_strings,
)

from muster_plugins.devices.values import amount, compare, precedence, quantity, semver

_T = cel.Type
_LIST = _T.List(_T.DYN)


def _succeeds(function: Callable[..., object]) -> Callable[..., bool]:
    def test(*arguments: object) -> bool:
        try:
            function(*arguments)
        except ValueError:
            return False
        return True

    return test


def _as_integer(value: bytes) -> int:
    exact = amount(value)
    if exact.denominator != 1 or abs(exact) >= 2**63:
        raise ValueError("cannot convert value to integer")
    return exact.numerator


def _sign(value: bytes) -> int:
    return compare(value, quantity(0))


# Name, whether it is a method, parameters, result and body.
_FUNCTIONS: list[tuple[str, bool, list[cel.Type], cel.Type, Callable[..., Any]]] = [
    ("quantity", False, [_T.STRING], _T.BYTES, quantity),
    ("isQuantity", False, [_T.STRING], _T.BOOL, _succeeds(quantity)),
    ("semver", False, [_T.STRING], _T.BYTES, semver),
    ("semver", False, [_T.STRING, _T.BOOL], _T.BYTES, semver),
    ("isSemver", False, [_T.STRING], _T.BOOL, _succeeds(semver)),
    ("isSemver", False, [_T.STRING, _T.BOOL], _T.BOOL, _succeeds(semver)),
    ("compareTo", True, [_T.BYTES, _T.BYTES], _T.INT, compare),
    ("isGreaterThan", True, [_T.BYTES, _T.BYTES], _T.BOOL, lambda a, b: compare(a, b) > 0),
    ("isLessThan", True, [_T.BYTES, _T.BYTES], _T.BOOL, lambda a, b: compare(a, b) < 0),
    ("sign", True, [_T.BYTES], _T.INT, _sign),
    ("sign", False, [_T.BYTES], _T.INT, _sign),
    ("isInteger", True, [_T.BYTES], _T.BOOL, _succeeds(_as_integer)),
    ("asInteger", True, [_T.BYTES], _T.INT, _as_integer),
    ("asApproximateFloat", True, [_T.BYTES], _T.DOUBLE, lambda a: float(amount(a))),
    ("add", True, [_T.BYTES, _T.BYTES], _T.BYTES, lambda a, b: quantity(amount(a) + amount(b))),
    ("add", True, [_T.BYTES, _T.INT], _T.BYTES, lambda a, b: quantity(amount(a) + b)),
    ("sub", True, [_T.BYTES, _T.BYTES], _T.BYTES, lambda a, b: quantity(amount(a) - amount(b))),
    ("sub", True, [_T.BYTES, _T.INT], _T.BYTES, lambda a, b: quantity(amount(a) - b)),
    ("major", True, [_T.BYTES], _T.INT, lambda a: precedence(a)[0]),
    ("minor", True, [_T.BYTES], _T.INT, lambda a: precedence(a)[1]),
    ("patch", True, [_T.BYTES], _T.INT, lambda a: precedence(a)[2]),
    ("sets.contains", False, [_LIST, _LIST], _T.BOOL, lambda a, b: set(a) >= set(b)),
    ("sets.equivalent", False, [_LIST, _LIST], _T.BOOL, lambda a, b: set(a) == set(b)),
    ("sets.intersects", False, [_LIST, _LIST], _T.BOOL, lambda a, b: not set(a).isdisjoint(b)),
]


def _with_bytes(body: Callable[..., Any]) -> Callable[..., Any]:
    """The library passes bytes as a bytearray."""
    return lambda *values: body(*(bytes(v) if isinstance(v, bytearray) else v for v in values))


def _kubernetes() -> cel.CelExtension:
    overloads: dict[str, list[cel.Overload]] = {}
    for index, (name, method, parameters, result, body) in enumerate(_FUNCTIONS):
        overload = cel.Overload(f"{name}_{index}", result, parameters, method, _with_bytes(body))
        overloads.setdefault(name, []).append(overload)
    return cel.CelExtension("kubernetes", [cel.FunctionDecl(*named) for named in overloads.items()])


_ENVIRONMENT = cel.NewEnv(
    variables={"device": _T.Map(_T.STRING, _T.DYN)},
    extensions=[
        ext_bindings.ExtBindings(),
        ext_strings.ExtStrings(),
        ext_optional.ExtOptional(),
        ext_math.ExtMath(),
        _kubernetes(),
    ],
)


def compile_test(expression: str) -> Callable[[dict[str, Any]], bool | str]:
    """A function from a device to the verdict, or to what went wrong. Raises ValueError."""
    try:
        program = _ENVIRONMENT.compile(expression)
    except (RuntimeError, TypeError) as error:
        raise ValueError(_brief(error)) from None

    def test(device: dict[str, Any]) -> bool | str:
        try:
            result = program.eval(data={"device": device})
            value = result.value()
        except RuntimeError as error:
            return _brief(error)
        if isinstance(value, bool):
            return value
        return _brief(value) if result.type() == _T.ERROR else "the result is not a boolean"

    return test


def _brief(error: object) -> str:
    """The first line, without the library's status codes."""
    line = str(error).partition("\n")[0]
    code, _, rest = line.partition(": ")
    if code.isupper():
        line = rest.removeprefix("ERROR: <input>:").removesuffix(f" [{code}]")
    return line[:200]
