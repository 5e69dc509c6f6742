"""Whether a formula is so plain that building it cannot run code of its author's choosing."""

import ast

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser

from bayesel.regression.parsing import SIGNS_OF_A_CONDITION
from bayesel.regression.quoting import Quoted

_ARITHMETIC = ("log", "log2", "log10", "log1p", "exp", "exp2", "sqrt")
_TRANSFORMS = {
    *("C", "I", "Q", "Treatment", "contr.treatment", "contr.sum"),
    *("center", "scale", "standardize", "poly", "bs", "cr", "cc", "lag", "exp10"),
    *_ARITHMETIC,
    *(f"np.{name}" for name in (*_ARITHMETIC, "abs", "sin", "cos")),
}
_HARMLESS = (
    *(ast.Name, ast.Constant, ast.List, ast.Tuple, ast.keyword, ast.Load),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)


def is_inert_formula(text: str) -> bool:
    """Say whether a formula holds only column names, constants, operators and known transforms."""
    # Tokens rather than terms: what a dot expands to, and so which terms there are, depends on the table.
    try:
        quoted = Quoted(text, (), hide_strings=True)
        # To add the intercept, formulaic would evaluate parts of the response.
        tokens = list(DefaultFormulaParser(include_intercept=False).get_tokens(quoted.text))
    except (FormulaicError, SyntaxError, RecursionError):
        return False
    return all(is_inert_code(quoted.restored(t.token)) for t in tokens if t.kind is t.Kind.PYTHON)


def is_inert_code(text: str) -> bool:
    """Say the same of one expression, such as an offset."""
    try:
        return _is_inert(ast.parse(Quoted(text, ()).text, mode="eval").body)
    except (SyntaxError, RecursionError):
        return False


def is_inert_condition(text: str) -> bool:
    """Say the same of a column's name or a condition, such as a Cox model's event."""
    return not any(sign in text for sign in SIGNS_OF_A_CONDITION) or is_inert_code(text.strip())


def _is_inert(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) in _TRANSFORMS and all(map(_is_inert, [*node.args, *node.keywords]))
    if isinstance(node, ast.Attribute):
        return ast.unparse(node) in _TRANSFORMS
    return isinstance(node, _HARMLESS) and all(map(_is_inert, ast.iter_child_nodes(node)))
