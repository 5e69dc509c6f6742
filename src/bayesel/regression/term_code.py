"""Reads the Python code of a term: which names are columns, and what it does with them."""

import ast
from collections.abc import Collection, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from bayesel.regression.quoting import Quoted
from bayesel.regression.transforms import FUNCTIONS

# A row is not incomplete for a gap in a column that only these functions see.
_GAP_HANDLERS = {"lag", "shift", "fillna", "isna", "notna", "isnull", "notnull", "isnan", "nan_to_num"}
_TYPES = ("int", "float", "str", "bool")
AS_NUMBER = "_as_number_"


def column_alias(place: int) -> str:
    return f"_column_{place}_"


def as_number(values: Any) -> Any:
    """Return truth values as 0 and 1. NumPy would add them as ``or``, and take logs in half precision."""
    return values * 1 if getattr(getattr(values, "dtype", None), "kind", None) == "b" else values


def function_name(node: ast.AST) -> str | None:
    return getattr(node.func, "id", getattr(node.func, "attr", None)) if isinstance(node, ast.Call) else None


class Code(ast.NodeTransformer):
    """A term's syntax tree, in which ``columns[k]`` is called ``column_alias(k)``.

    So a column can share its name with a function. A name that is nothing else counts as a column.
    """

    def __init__(self, text: str, columns: Collection[str], variables: Mapping[str, Any]) -> None:
        quoted = Quoted(text, columns)
        tree = ast.parse(quoted.text, mode="eval").body
        self._quoted, self._table, self._variables = quoted.names, columns, variables
        self._local = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
        self._local |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        self.columns: list[str] = []
        self.tree = self.visit(tree)

    @property
    def names(self) -> set[str]:
        """The names that are not columns, and that the code does not define."""
        found = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        return found - self._local - {AS_NUMBER, *map(column_alias, range(len(self.columns)))}

    @property
    def calls(self) -> frozenset[str]:
        return frozenset(filter(None, map(function_name, ast.walk(self.tree)))) - {AS_NUMBER}

    @property
    def needed_columns(self) -> tuple[str, ...]:
        """The columns in which a gap spoils the result."""
        needed = set(_outside_gap_handlers(self.tree))
        return tuple(name for place, name in enumerate(self.columns) if column_alias(place) in needed)

    @property
    def is_plain(self) -> bool:
        """Whether it has only operators and functions that are known to take the rows one at a time."""
        return self.names <= FUNCTIONS.keys() and all(map(self._is_plain, ast.walk(self.tree)))

    def _is_plain(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Attribute):
            found = self._object(node)
            is_elementwise = isinstance(found, np.ufunc) and found.signature is None
            is_contrast = getattr(node.value, "id", None) == "contr"
            return is_elementwise or is_contrast or found is np.where or found is np.clip
        return not isinstance(node, ast.Subscript | ast.MatMult | ast.comprehension | ast.Starred)

    def _object(self, node: ast.AST) -> Any:
        """Return the function or module that a name or dotted name stands for, or None."""
        if isinstance(node, ast.Attribute):
            base = self._object(node.value)
            is_module = isinstance(base, ModuleType) or base is FUNCTIONS["contr"]
            return getattr(base, node.attr, None) if is_module else None
        if not isinstance(node, ast.Name) or node.id in self._local:
            return None
        return FUNCTIONS.get(node.id, self._variables.get(node.id))

    def _column(self, name: str) -> ast.Name:
        if name not in self.columns:
            self.columns.append(name)
        return ast.Name(column_alias(self.columns.index(name)), ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = node.id
        if name in self._quoted:
            return self._column(self._quoted[name])
        is_known = name in FUNCTIONS or name in _TYPES or name in self._variables
        return node if name in self._local or (is_known and name not in self._table) else self._column(name)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return self.generic_visit(node) if self._object(node) is None else node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name, function = getattr(node.func, "id", None), self._object(node.func)
        if name == "Q":
            if len(node.args) != 1 or not isinstance(getattr(node.args[0], "value", None), str):
                raise ValueError("Q takes the name of a column, in quotes.")
            return self._column(ast.literal_eval(node.args[0]))
        # In C(g, Sum), Sum is the contrasts even if a column has that name.
        contrasts = node.args[1:2] if name == "C" else []
        node.func = node.func if name else self.visit(node.func)
        node.args = [
            a if a in contrasts and self._object(a) is not None else self.visit(a) for a in node.args
        ]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        if isinstance(function, np.ufunc):
            # NumPy would take one more argument as the place for its result.
            if len(node.args) > function.nin:
                raise ValueError(
                    f"{ast.unparse(node.func)} takes {function.nin} argument{'s' * (function.nin > 1)}, "
                    f"not {len(node.args)}."
                )
            if not any(types.startswith("?") for types in function.types):
                node.args = [_as_number(argument) for argument in node.args]
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):
            node.right = _as_number(node.right)
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.USub):
            node.operand = _as_number(node.operand)
        return node


def _as_number(node: ast.expr) -> ast.expr:
    is_left = isinstance(node, ast.Constant | ast.Starred)
    return node if is_left else ast.Call(ast.Name(AS_NUMBER, ast.Load()), [node], [])


def _outside_gap_handlers(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Name):
        yield node.id
    elif function_name(node) not in _GAP_HANDLERS:
        for child in ast.iter_child_nodes(node):
            yield from _outside_gap_handlers(child)
