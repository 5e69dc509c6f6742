"""Makes compiled code give up where its whole numbers would differ from Python's, which never overflow."""

import operator
from typing import Any

from numba import types
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

_CHECKED = (operator.add, operator.sub, operator.mul, operator.pow, operator.lshift)


class _CheckingLower(Lower):
    def lower_binop(self, result_type: Any, expression: Any, operation: Any) -> Any:
        result = super().lower_binop(result_type, expression, operation)
        if isinstance(result_type, types.Integer) and operation in _CHECKED:
            names = expression.lhs.name, expression.rhs.name
            if operation is not operator.mul and all(self.typeof(name) == types.boolean for name in names):
                raise NotImplementedError("Python adds booleans as numbers, and NumPy does not")
            left, right = (self._as_float(self.loadvar(name), self.typeof(name)) for name in names)
            self._require_close(self._as_float(result, result_type), self._apply(operation, left, right))
        return result

    def _as_float(self, value: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, value, kind, types.float64)

    def _apply(self, operation: Any, left: Any, right: Any) -> Any:
        if operation is operator.lshift:
            return self.builder.fmul(left, self._apply(operator.pow, left.type(2.0), right))
        signature = types.float64(types.float64, types.float64)
        return self.context.get_function(operation, signature)(self.builder, (left, right))

    def _require_close(self, found: Any, in_floats: Any) -> None:
        """An overflow loses half of the value at least, and a negative power all of it."""
        builder = self.builder
        error, allowed = builder.fsub(found, in_floats), builder.fmul(found, found.type(1e-9))
        is_wrong = builder.fcmp_unordered(">", builder.fmul(error, error), builder.fmul(allowed, allowed))
        with builder.if_then(is_wrong, likely=False):
            self.return_exception(OverflowError)


@register_pass(mutates_CFG=True, analysis_only=False)
class CheckedLowering(NativeLowering):
    """Numba's last step, with each operation on whole numbers repeated in floats, and compared."""

    _name = "bayesel_checked_lowering"

    @property
    def lowering_class(self) -> type:
        return _CheckingLower
