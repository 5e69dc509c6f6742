"""From the text of a formula to its terms. Formulaic parses it, and what that would ignore is refused."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd
from formulaic import SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Token

from bayesel.regression.expressions import Expression
from bayesel.regression.quoting import Quoted, backtick_hint

# Each term is a product of expressions and of numbers, which are held as text.
Terms = tuple[tuple[Expression | str, ...], ...]
INTERCEPT = ("1",)
SIGNS_OF_A_CONDITION = "(<=>"  # Text with none of these is a column's name, and is never run.
# After a bar, each term is a factor or the interaction of several.
EffectTerms = tuple[tuple[Expression, ...], ...]
_ON_BARS = (
    " For random effects such as (1 | group), use mixed, which is linear, or else give the group as clusters."
    " Absorb fixed ones as in 'y ~ x | firm + year'. Instruments are an argument of iv."
)


def expressions_in(terms: Terms) -> list[Expression]:
    return list(dict.fromkeys(factor for term in terms for factor in term if isinstance(factor, Expression)))


def parse_formula(
    text: Any, frame: pd.DataFrame, variables: Mapping[str, Any], free_columns: Sequence[str]
) -> tuple[Expression, Terms, EffectTerms]:
    """Return the response, predictors and absorbed effects. A dot stands for the other ``free_columns``."""
    formula = _Formula("formula", text, frame, variables)
    if len(formula.sides) != 2:
        raise ValueError(f"formula must have the form 'y ~ x1 + x2', not {text!r}")
    left, right = formula.sides
    if not isinstance(left, Token) or left.kind is Token.Kind.VALUE:
        raise ValueError(
            f"formula must have one response, not {text.partition('~')[0].strip()!r}. "
            f"Write arithmetic inside I(...).{formula.hint}"
        )
    response = formula.expression(left.to_factor())
    effects = formula.effects()
    taken = {name for expression in (response, *expressions_in(effects)) for name in expression.columns}
    terms = formula.terms(right, [name for name in free_columns if name not in taken])
    if not terms or (effects and terms == (INTERCEPT,)):
        raise ValueError(f"formula {text!r} has no coefficients")
    return response, terms, effects


def parse_instruments(
    text: Any, frame: pd.DataFrame, variables: Mapping[str, Any], free_columns: Sequence[str]
) -> Terms:
    formula = _Formula("instruments", text, frame, variables)
    if formula.absorbed is not None:
        raise ValueError("absorbed effects go after | in the formula alone, and not in the instruments")
    if len(formula.sides) != 1 or not (terms := formula.terms(formula.sides[0], free_columns)):
        raise ValueError(f"instruments must have the form 'z1 + z2', not {text!r}")
    return terms


def parse_variable(
    role: str, text: str, frame: pd.DataFrame, variables: Mapping[str, Any], may_be_condition: bool = False
) -> Expression:
    signs = SIGNS_OF_A_CONDITION if may_be_condition else "("
    try:
        is_code = text not in frame.columns and any(sign in text for sign in signs)
        return Expression.parse(text, is_code, frame, variables)
    except SyntaxError:
        raise ValueError(f"{role} {text!r} is neither a column nor an expression such as 'log(t)'") from None


def written(response: Expression, terms: Terms, effects: EffectTerms) -> str:
    """Return a formula with these parts."""

    def spelt(factor: Expression | str) -> str:
        if isinstance(factor, str):
            return factor
        is_bare = factor.text.isidentifier() or factor.text not in factor.columns
        return factor.text if is_bare else f"`{factor.text}`"

    sides = [
        " + ".join(":".join(map(spelt, term)) for term in side if term != INTERCEPT)
        for side in (terms, effects)
    ]
    return f"{spelt(response)} ~ {' | '.join(sides)}"


class _Formula:
    """A syntax tree in which a column's token is its name in backticks, which no code or number equals."""

    def __init__(self, what: str, text: Any, frame: pd.DataFrame, variables: Mapping[str, Any]) -> None:
        if not isinstance(text, str):
            raise TypeError(f"{what} must be a string, not {type(text).__name__}")
        self.what, self.text, self.frame, self.variables = what, text, frame, variables
        quoted = self._quoted = Quoted(text, frame.columns, hide_strings=True)
        with self._parsing():
            root: Any = DefaultFormulaParser().get_ast(quoted.text)
        for token in _walk(root):
            if isinstance(token, Token) and token.kind is Token.Kind.NAME:
                token.token = f"`{quoted.names.get(token.token, quoted.restored(token.token))}`"
            elif isinstance(token, Token):
                token.token = quoted.restored(token.token)
        self.sides = list(root.args) if _symbol(root) == "~" else [root]
        self.absorbed = None
        if _symbol(self.sides[-1]) == "|":
            self.sides[-1], self.absorbed = self.sides[-1].args
        if any(_symbol(node) in ("|", "~") for side in (*self.sides, self.absorbed) for node in _walk(side)):
            self.sides = []

    @property
    def hint(self) -> str:
        return backtick_hint(self.text, self.frame.columns)

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (FormulaicError, SyntaxError) as error:
            reason = self._quoted.restored(getattr(error, "msg", str(error)).splitlines()[0].rstrip("."))
            hint = _ON_BARS if "|" in self.text else ""
            raise ValueError(
                f"{self.what} {self.text!r} cannot be parsed: {reason}.{self.hint or hint}"
            ) from None

    def expression(self, factor: Any) -> Expression:
        is_code = factor.eval_method.value == "python"
        try:
            text = factor.expr if is_code else factor.expr[1:-1]
            return Expression.parse(text, is_code, self.frame, self.variables)
        except ValueError as error:
            raise ValueError(f"{error}{self.hint}") from None

    def _number(self, factor: Any) -> str:
        if factor.expr != "1" and factor.expr in self.frame.columns:
            raise ValueError(f"in {self.text!r}, {factor.expr} is a number and not the column.{self.hint}")
        return factor.expr

    def terms(self, side: Any, dotted: Sequence[str]) -> Terms:
        context = {
            "__formulaic_variables_available__": [f"`{name}`" for name in dotted],
            "__formulaic_variables_used_lhs__": [],
        }
        with self._parsing():
            self._refuse_idle_operators(side, context)
            terms: Any = DefaultFormulaParser().get_terms_from_ast(side, context=context).root
        factors = dict.fromkeys(factor for term in terms for factor in term.factors)
        found = {
            f: self._number(f) if f.eval_method.value == "literal" else self.expression(f) for f in factors
        }
        return _named_apart(tuple(tuple(found[f] for f in term.factors) for term in SimpleFormula(terms)))

    def effects(self) -> EffectTerms:
        if self.absorbed is None:
            return ()
        if not (terms := {frozenset(term): term for term in self._crossed(self.absorbed) if term}):
            raise ValueError(f"in {self.text!r}, | must be followed by the factors to absorb")
        return tuple(terms.values())

    def _crossed(self, node: Any) -> list[tuple[Expression, ...]]:
        """An interaction's effects include those of its margins, so every kind of product is the same."""
        if _symbol(node) == "+":
            return [term for part in node.args for term in self._crossed(part)]
        if _symbol(node) in (":", "^", "*", "/"):
            left, right = map(self._crossed, node.args)
            return [tuple(dict.fromkeys(first + second)) for first in left for second in right]
        if isinstance(node, Token) and node.token == "1":
            return [()]
        if not isinstance(node, Token) or node.kind is Token.Kind.VALUE or node.token.endswith("]"):
            raise ValueError(
                f"in {self.text!r}, only factors and their interactions can be absorbed, as in "
                f"'| firm + state:year'. Give any slopes before the |.{self.hint}"
            )
        given = self.expression(node.to_factor())
        if given.is_declared_factor:
            return [(given,)]
        return [
            (
                replace(
                    Expression.parse(f"C({node.token})", True, self.frame, self.variables), text=given.text
                ),
            )
        ]

    def _refuse_idle_operators(self, side: Any, context: dict[str, Any]) -> None:
        """Refuse an operator that leaves the terms as they are, since arithmetic was probably meant."""
        outermost = [side]
        while _symbol(outermost[-1]) in ("+", "-"):
            outermost.append(outermost[-1].args[0])
        for node in reversed(list(_walk(side))):
            if (symbol := _symbol(node)) in (None, "+", "."):
                continue
            operands = [set(part.to_terms(context=context)) for part in node.args]
            if symbol == "-":
                fault = self._idle_removal(node, operands, node in outermost)
            elif symbol in ("^", "**"):
                fault = _idle_power(symbol, operands[0])
            else:
                fault = _idle_product(symbol, operands, set(node.to_terms(context=context)))
            if fault:
                raise ValueError(f"in {self.text!r}, {fault}.{self.hint}")

    def _idle_removal(self, node: Any, operands: list[set[Any]], is_outermost: bool) -> str | None:
        absent = operands[-1] - (operands[0] if len(operands) == 2 else set())
        if "1" in absent and not is_outermost:
            return (
                "a 0 or - 1 within brackets does nothing. To remove the intercept, write it outside them. "
                "Write arithmetic inside I(...)"
            )
        names = {_shown(term) for term in absent - {"1"}}
        # A dot has already left out the response and the options' columns.
        if any(_symbol(part) == "." for part in _walk(node.args[0])):
            names -= set(self.frame.columns)
        if not names:
            return None
        return (
            f"- removes a term, but {min(names)} is not among those before it. "
            "Write a difference inside I(...)"
        )


def _idle_power(symbol: str, base: set[Any]) -> str | None:
    if len(base) != 1:
        return None
    name = _shown(*base)
    return f"{symbol} makes interactions and leaves {name} as it is. Write a power as I({name}**2)"


def _idle_product(symbol: str | None, operands: list[set[Any]], result: set[Any]) -> str | None:
    if symbol != ":" and any(all(term.degree == 0 for term in operand) for operand in operands):
        return f"{symbol} is not arithmetic. Write that inside I(...)"
    if result in operands and {"1"} not in operands:
        return f"{symbol} crosses a term with itself, which leaves it as it is. Write a product inside I(...)"
    return None


def _symbol(node: Any) -> str | None:
    return node.operator.symbol if isinstance(node, ASTNode) else None


def _walk(root: Any) -> Iterator[Any]:
    # With no recursion, since a sum of a thousand terms is a tree as deep.
    waiting = [root]
    while waiting:
        yield (node := waiting.pop())
        waiting.extend(getattr(node, "args", ()))


def _shown(term: Any) -> str:
    return ":".join(f.expr[1:-1] if f.eval_method.value == "lookup" else f.expr for f in term.factors)


def _named_apart(terms: Terms) -> Terms:
    """Keep the backticks on a column whose name is also another term's, such as 1 or log(x)."""
    texts = [[factor if isinstance(factor, str) else factor.text for factor in term] for term in terms]
    taken = {":".join(term) for term in texts if len(term) > 1} | (
        {"Intercept"} if INTERCEPT in terms else set()
    )
    taken |= {factor for term in terms for factor in term if isinstance(factor, str)}
    taken |= {expression.text for expression in expressions_in(terms) if expression.is_code}
    renamed: dict[Any, Expression] = {
        expression: replace(expression, text=f"`{expression.text}`")
        for expression in expressions_in(terms)
        if not expression.is_code and expression.text in taken
    }
    return tuple(tuple(renamed.get(factor, factor) for factor in term) for term in terms)
