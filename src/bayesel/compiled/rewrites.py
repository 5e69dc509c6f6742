"""Rewrites for a function of one row, whose arrays are so short that allocating them is the main cost."""

import math
import operator
import sys
from collections import Counter
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions, find_callname, get_definition, guard
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import InlineInlinables
from numba.extending import overload, register_jitable

from bayesel.compiled.integer_overflow import CheckedLowering

_MAKE_ARRAYS = ("array", "asarray")
_JOIN_ARRAYS = ("concatenate", "hstack", "stack", "vstack")


class Scaled(NamedTuple):
    """An array times a number, not yet multiplied out."""

    entries: Any
    factor: Any


def _deferred_product(left: Any, right: Any) -> Any:
    return left * right


@overload(_deferred_product, jit_options={"forceinline": True})
def _compiled_deferred_product(left: Any, right: Any) -> Any:
    def array_first(left: Any, right: Any) -> Any:
        return Scaled(left, right)

    def array_last(left: Any, right: Any) -> Any:
        return Scaled(right, left)

    if isinstance(left, types.Array) and isinstance(right, types.Float):
        return array_first
    return (
        array_last if isinstance(right, types.Array) and isinstance(left, types.Float) else _deferred_product
    )


def _dot(left: Any, right: Any) -> Any:
    return np.dot(left, right)


@overload(_dot, jit_options={"forceinline": True})
def _compiled_dot(left: Any, right: Any) -> Any:
    """Calling BLAS takes longer than a short sum does, and it refuses integers."""

    def inner_product(left: Any, right: Any) -> Any:
        if left.size != right.size:
            raise ValueError
        total = 0
        for k in range(left.size):
            total += left[k] * right[k]
        return total

    return inner_product if _are_vectors(left, right) else _dot


@register_jitable(forceinline=True)
def _negated_dot(left: Any, right: Any) -> Any:
    return -_dot(left, right)


def _outer(left: Any, right: Any) -> Any:
    return np.outer(left, right)


@overload(_outer, jit_options={"forceinline": True})
def _compiled_outer(left: Any, right: Any) -> Any:
    """Numba's own takes seconds to compile."""

    def outer_product(left: Any, right: Any) -> Any:
        result = np.empty((left.size, right.size))
        for j in range(left.size):
            for k in range(right.size):
                result[j, k] = left[j] * right[k]
        return result

    return outer_product if _are_vectors(left, right) and left.dtype == types.float64 else _outer


def _are_vectors(*kinds: Any) -> bool:
    return all(isinstance(kind, types.Array) and kind.ndim == 1 for kind in kinds)


@register_jitable(error_model="numpy")
def _expit(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


@register_jitable(error_model="numpy")
def _logit(x: Any) -> Any:
    return np.log(x / (1 - x))


@register_jitable
def _ndtr(x: Any) -> Any:
    return 0.5 * math.erfc(-x / math.sqrt(2))


# Estimating equations are full of these. Teaching them to Numba would change the user's own compiled code.
_SPECIAL_FUNCTIONS = {"expit": _expit, "logit": _logit, "ndtr": _ndtr}


class _Editor:
    """Edits Numba's intermediate form of a function."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self.statements = [statement for block in function.blocks.values() for statement in block.body]
        self.assignments = [statement for statement in self.statements if isinstance(statement, ir.Assign)]
        mentions = Counter(name.name for statement in self.statements for name in statement.list_vars())
        # These are made and used once, within one expression, so no other code sees them change.
        self._temporaries = {
            a.target.name: a for a in self.assignments if a.target.is_temp and mentions[a.target.name] == 2
        }

    def maker(self, variable: Any) -> Any:
        """Return the assignment of a temporary that has only one use, or None."""
        return self._temporaries.get(variable.name)

    def numpy_arguments(self, assignment: Any, names: tuple[str, ...], count: int) -> list[Any]:
        """Return the arguments if this calls one of these NumPy functions with ``count`` of them."""
        call = assignment.value
        if _operation(assignment) != "call" or call.kws or call.vararg or len(call.args) != count:
            return []
        is_named = guard(find_callname, self.function, call) in [(name, "numpy") for name in names]
        return call.args if is_named else []

    def constant(self, expression: Any) -> Any:
        """Return the value of a variable from outside the function, or of a module's attribute, or None."""
        if getattr(expression, "op", None) == "getattr":
            owner = self.constant(guard(get_definition, self.function, expression.value))
            return vars(owner).get(expression.attr) if isinstance(owner, ModuleType) else None
        return expression.value if isinstance(expression, ir.Global | ir.FreeVar) else None

    def make_tuple(self, variable: Any) -> None:
        maker = self.maker(variable)
        if _operation(maker) == "build_list":
            maker.value = ir.Expr.build_tuple(maker.value.items, maker.loc)
            for item in maker.value.items:
                self.make_tuple(item)

    def call_instead(self, assignment: Any, function: Any, arguments: list[Any]) -> None:
        for block in self.function.blocks.values():
            for position in [k for k, statement in enumerate(block.body) if statement is assignment]:
                place = assignment.loc
                callee = block.scope.redefine("$" + function.__name__, place)
                block.body.insert(
                    position, ir.Assign(ir.Global(function.__name__, function, place), callee, place)
                )
                assignment.value = ir.Expr.call(callee, arguments, (), place)


def _operation(assignment: Any) -> Any:
    """Return the operator of an arithmetic expression, the kind of any other, or None."""
    kind = getattr(getattr(assignment, "value", None), "op", None)
    return assignment.value.fn if kind in ("binop", "unary") else kind


def _replace_special_functions(editor: _Editor) -> None:
    special = sys.modules.get("scipy.special")
    for assignment in editor.assignments if special else ():
        for name, formula in _SPECIAL_FUNCTIONS.items():
            if editor.constant(assignment.value) is getattr(special, name):
                assignment.value = ir.Global(name, formula, assignment.loc)


def _simplify_body(editor: _Editor) -> None:
    for assignment in editor.assignments:
        if arguments := editor.numpy_arguments(assignment, _MAKE_ARRAYS + _JOIN_ARRAYS, 1):
            editor.make_tuple(arguments[0])
        elif arguments := editor.numpy_arguments(assignment, ("dot",), 2):
            editor.call_instead(assignment, _dot, arguments)
        elif arguments := editor.numpy_arguments(assignment, ("outer",), 2):
            editor.call_instead(assignment, _outer, arguments)
        elif _operation(assignment) is operator.matmul:
            # Python reads ``-x @ theta`` as ``(-x) @ theta``, which makes an array.
            left = editor.maker(assignment.value.lhs)
            is_negated = _operation(left) is operator.neg
            if is_negated:
                left.value = left.value.value
            product = _negated_dot if is_negated else _dot
            editor.call_instead(assignment, product, [assignment.value.lhs, assignment.value.rhs])


def _simplify_result(editor: _Editor) -> None:
    """The loop only copies out the result's numbers, so it need not be an array."""
    returns = [statement for statement in editor.statements if isinstance(statement, ir.Return)]
    # Several results would no longer be sure to have one type.
    if len(returns) != 1 or _operation(cast := editor.maker(returns[0].value)) != "cast":
        return
    result = editor.maker(cast.value.value)
    editor.make_tuple(cast.value.value)
    if _operation(result) is operator.mul:
        editor.call_instead(result, _deferred_product, [result.value.lhs, result.value.rhs])
    elif result is not None and (arguments := editor.numpy_arguments(result, _MAKE_ARRAYS, 1)):
        result.value = arguments[0]


def _compiler(*steps: Any) -> type:
    """Return Numba's own pipeline, with these steps added before it infers types."""

    @register_pass(mutates_CFG=False, analysis_only=False)
    class Simplify(FunctionPass):
        _name = "bayesel" + "".join(step.__name__ for step in steps)

        def __init__(self) -> None:
            FunctionPass.__init__(self)

        def run_pass(self, state: Any) -> bool:
            for step in steps:
                step(_Editor(state.func_ir))
                state.func_ir._definitions = build_definitions(state.func_ir.blocks)
            return True

    class Compiler(CompilerBase):
        def define_pipelines(self) -> list[Any]:
            pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
            pipeline.add_pass_after(Simplify, InlineInlinables)
            pipeline.passes = [
                (CheckedLowering if step is NativeLowering else step, text) for step, text in pipeline.passes
            ]
            pipeline.finalize()
            return [pipeline]

    return Compiler


HELPER_COMPILER = _compiler(_replace_special_functions, _simplify_body)
ROW_COMPILER = _compiler(_replace_special_functions, _simplify_body, _simplify_result)
