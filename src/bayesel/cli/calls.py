"""Text such as ``normal(0, scale=2)``, read from its syntax tree and never evaluated."""

import ast
import math
from typing import NamedTuple


class WrittenCall(NamedTuple):
    name: str  # in lower case, with underscores for hyphens
    values: list[float]
    keywords: dict[str, float]
    has_brackets: bool


def parse_call(text: str, example: str) -> WrittenCall:
    """Return a name and its numeric arguments."""
    name, bracket, rest = text.strip().partition("(")
    name = name.strip().lower().replace("-", "_")
    try:
        call = ast.parse(f"f({rest if bracket else ')'}", mode="eval").body
        if not (name.isidentifier() and isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
            raise SyntaxError
        keywords = {str(keyword.arg): _number(keyword.value) for keyword in call.keywords}
        if len(keywords) < len(call.keywords):
            raise SyntaxError
        return WrittenCall(name, [_number(value) for value in call.args], keywords, bool(bracket))
    except (SyntaxError, ValueError, ArithmeticError, RecursionError):
        raise ValueError(f"cannot read {text.strip()!r}: write a name and numbers, as in {example}") from None


def _number(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return value
        case ast.Name(id="inf" | "Inf"):
            return math.inf
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_number(operand)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _number(operand)
        case ast.BinOp(op=ast.Div(), left=left, right=right):
            return _number(left) / _number(right)
    raise SyntaxError
