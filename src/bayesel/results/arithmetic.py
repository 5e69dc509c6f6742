"""Arithmetic on parameters, written as text with their names, however awkward those are."""

import ast
import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayesel.arguments import Array, suggestion

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Any] = {
    **{function.__name__: function for function in (np.sqrt, np.exp, np.expm1, np.minimum, np.maximum)},
    **{function.__name__: function for function in (np.log, np.log1p, np.log2, np.log10)},
    **{function.__name__: function for function in (np.sin, np.cos, np.tan, np.arctan, np.tanh)},
    "abs": np.abs,
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "logit": lambda p: np.log(p / (1 - p)),
}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_PLACEHOLDER = "_parameter_"


class Arithmetic:
    """An expression in the parameters. It is interpreted here, and never run as Python.

    A name is written as it is printed, and the longest that fits is taken. Backticks mark one exactly.
    """

    def __init__(self, text: str, names: Sequence[str]) -> None:
        self.text, self._names = text, list(names)
        try:
            self._tree = ast.parse(self._with_placeholders().strip(), mode="eval").body
        except (SyntaxError, RecursionError):
            raise ValueError(
                f"cannot read {text!r} as a parameter, or as arithmetic on parameters. "
                f"{suggestion(text, names)}"
            ) from None

    def _with_placeholders(self) -> str:
        if self.text in self._names:
            return self._placeholder(self.text)
        # A name that reads as a number needs backticks, or the 2 in "2 * a" could be a parameter.
        bare = [name for name in self._names if name.strip() and not re.fullmatch(f"-?{_NUMBER}", name)]
        choices = "|".join(map(re.escape, sorted(bare, key=len, reverse=True))) or "(?!)"
        pattern = rf"(?<![\w.])(?P<bare>{choices})(?![\w.]|\s*\()|`(?P<quoted>[^`]*)`|(?<![\w.]){_NUMBER}"
        return re.sub(pattern, self._replaced, self.text).replace("\n", " ")

    def _replaced(self, match: re.Match[str]) -> str:
        name = match["bare"] or match["quoted"]
        if name is None:
            return match[0]
        if match["bare"] and self._is_also_arithmetic(name):
            raise ValueError(
                f"in {self.text!r}, {name} could be one parameter or arithmetic on others. "
                "Put each parameter's name in backticks"
            )
        return self._placeholder(name)

    def _is_also_arithmetic(self, name: str) -> bool:
        if name.isidentifier():
            return False
        others = [other for other in self._names if other != name and other in name]
        try:
            return bool(others) and Arithmetic(name, others).values(np.ones(len(others))) is not None
        except ValueError:
            return False

    def _placeholder(self, name: str) -> str:
        if name not in self._names:
            raise self._unknown(name)
        return f" {_PLACEHOLDER}{self._names.index(name)} "

    def _unknown(self, name: str) -> ValueError:
        place = "" if name == self.text else f"in {self.text!r}, "
        return ValueError(f"{place}{name!r} is not a parameter. {suggestion(name, self._names)}")

    def values(self, theta: Array) -> Array:
        """Return the expression's value for parameters along the last axis."""
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._value(self._tree, theta), theta.shape[:-1])

    def _value(self, node: ast.expr, theta: Array) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return np.float64(number)
            case ast.Name(id=name) if name.startswith(_PLACEHOLDER):
                return theta[..., int(name.removeprefix(_PLACEHOLDER))]
            case ast.Name(id="pi"):
                return np.float64(math.pi)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self._value(operand, theta))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                first, second = self._value(left, theta), self._value(right, theta)
                value = 1.0 * _OPERATORS[type(op)](first, second)
                # A comparison would hide an undefined value.
                return np.where(np.isnan(first) | np.isnan(second), np.nan, value)
            case ast.Call(function, arguments, []) if _function_name(function) in _FUNCTIONS:
                name = _function_name(function)
                if len(arguments) != (count := getattr(_FUNCTIONS[name], "nin", 1)):
                    raise ValueError(
                        f"in {self.text!r}, {name} must be given {count}, not {len(arguments)}, values"
                    )
                return _FUNCTIONS[name](*(self._value(argument, theta) for argument in arguments))
        raise self._refusal(node)

    def _refusal(self, node: ast.expr) -> ValueError:
        written = re.sub(rf"{_PLACEHOLDER}(\d+)", lambda match: self._names[int(match[1])], ast.unparse(node))
        if isinstance(node, ast.Name | ast.Subscript | ast.Attribute):
            return self._unknown(written)
        if isinstance(node, ast.Call):
            return ValueError(f"{self._unknown(written)} The functions are {', '.join(_FUNCTIONS)}.")
        return ValueError(
            f"in {self.text!r}, {written} is not arithmetic. The operators are + - * / < <= > >=, and ** "
            "for a power"
        )

    def linear_form(self) -> tuple[Array, float]:
        """Return each parameter's coefficient and the constant, or raise if the expression is not linear."""
        constant = float(self.values(np.zeros(len(self._names))))
        if _degree(self._tree) > 1:
            raise ValueError(
                f"{self.text!r} is not linear in the parameters. Write a ratio a / b = 2 as "
                "{'a - 2 * b': 0}, or sample and use derive"
            )
        coefficients = self.values(np.eye(len(self._names))) - constant
        if not np.isfinite(coefficients).all():
            raise ValueError(f"{self.text!r} has a coefficient that is not finite")
        if not coefficients.any():
            raise ValueError(f"{self.text!r} does not depend on any parameter")
        return coefficients, constant


def _function_name(function: ast.expr) -> str:
    return ast.unparse(function).removeprefix("np.")


def _degree(node: ast.AST) -> float:
    """Return the degree as a polynomial in the parameters, which is infinite if it is not plainly one."""
    match node:
        case ast.Name(id=name):
            return float(name.startswith(_PLACEHOLDER))
        case ast.UnaryOp(_, operand):
            return _degree(operand)
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return max(_degree(left), _degree(right))
        case ast.BinOp(left, ast.Mult(), right):
            return _degree(left) + _degree(right)
        case ast.BinOp(left, ast.Div(), right) if not _degree(right):
            return _degree(left)
    return math.inf if any(map(_degree, ast.iter_child_nodes(node))) else 0.0
