"""Formula text to a `Formula`. Python's parser builds the tree, and nothing in it is ever run."""

import ast
import math
import re
import types
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from bayes_smooth.core.errors import SmoothError, unknown
from bayes_smooth.formula.calls import Formula, RandomEffect, SmoothCall
from bayes_smooth.formula.expression import FUNCTIONS, OPERATORS, Expression, column, factor
from bayes_smooth.formula.random_effects import apart, random_effect, without_repeats
from bayes_smooth.terms.planning import SMOOTH_KINDS

LONGEST_FORMULA, DEEPEST_NESTING, MOST_TERMS, MOST_OPERANDS = 50_000, 30, 200, 150
SMOOTHS = (*dict.fromkeys(kind.name for kind in SMOOTH_KINDS), "lo")
_CONSTANTS = {"True": "True", "TRUE": "True", "False": "False", "FALSE": "False", "None": "None"}
_TOKEN = re.compile(
    r"""(?P<kept>'[^'\\]*'|"[^"\\]*"|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)"""
    r"|`(?P<quoted>[^`]+)`|(?P<name>[^\W\d][\w.]*)(?P<called>\s*(?:\(|=(?!=)))?|(?P<other>\|\||[:^~#\s\\])"
)
# `a:b` is written `a ** ~b`, which binds more tightly than `*`, as it does in R. Python has no `||` either.
_RESPELT = {":": " ** ~", "||": " | ... | ", "^": "**", "~": "?", "#": "?", "\\": "?"}
# Calls that stand alone on the right side, and those on the left with the forms that they take.
_APART = ("offset", "strata")
_RESPONSES = {"cbind": ((2,), "cbind(yes, no)"), "Surv": ((2, 3), "Surv(time, event) or Surv(start, stop, event)")}

Product = tuple[Any, ...]


def parse(text: Any) -> Formula:
    """A formula that is already parsed passes through."""
    if isinstance(text, Formula):
        return text
    if not isinstance(text, str):
        raise SmoothError(f'The formula must be text such as "y ~ s(x)", not {type(text).__name__}.')
    if len(text) > LONGEST_FORMULA:
        raise SmoothError(f"A formula may have {LONGEST_FORMULA:,} characters, and this has {len(text):,}. Shorten it.")
    return _parse(text)


@lru_cache(maxsize=256)
def _parse(text: str) -> Formula:
    tildes = [token for token in _TOKEN.finditer(text) if token["other"] == "~"]
    if len(tildes) != 1:
        raise SmoothError(f'A formula has one "~", as in "y ~ s(x)". {text[:200]!r} has {len(tildes)}.')
    reader, left, right = _Reader(), text[: tildes[0].start()], text[tildes[0].end() :]
    try:
        response = reader.response(reader.tree(left)) if left.strip() else None
        products = reader.terms(reader.tree(right))
    except (SyntaxError, RecursionError, MemoryError, OverflowError, UnicodeError) as error:
        raise SmoothError(
            f"The formula {text[:200]!r} cannot be read. Check its brackets and operators, "
            "and put `backticks` around a column name that holds spaces or symbols."
        ) from error

    def alone(kind: type) -> tuple[Any, ...]:
        return tuple(product[0] for product in products if isinstance(product[0], kind))

    plain = [product for product in products if isinstance(product[0], Expression)]
    offsets = tuple(product[0].operands[0] for product in plain if product[0].operation == "offset")
    strata = tuple(dict.fromkeys(one for (first, *_) in plain if first.operation == "strata" for one in first.operands))
    parametric = tuple(sorted((product for product in plain if product[0].operation not in _APART), key=len))
    random = without_repeats(alone(RandomEffect))
    formula = Formula(text, response, alone(SmoothCall), parametric, random, offsets, reader.intercept, strata)
    calls = [(call.label, call.by) for call in formula.smooths]
    if repeated := [label for label, by in calls if calls.count((label, by)) > 1]:
        raise SmoothError(f"{repeated[0]} appears twice, with different options. Keep one.")
    return formula


class _Reader:
    """Column names are swapped for placeholders, so that dots, spaces and Python's keywords are all allowed."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.intercept = True

    def tree(self, text: str) -> ast.expr:
        depth = 0

        def respell(token: re.Match[str]) -> str:
            if token["kept"]:
                return f" {token[0]} "
            if token["other"]:
                return _RESPELT.get(token[0], " ")
            if token["called"]:
                return token["name"] + token["called"].strip()
            if token["name"] in _CONSTANTS:
                return f" {_CONSTANTS[token[0]]} "
            self.names.append(token["name"] or token["quoted"])
            return f" _{len(self.names) - 1}_ "

        for character in (source := _TOKEN.sub(respell, text)):
            depth += (character in "([") - (character in ")]")
            if depth > DEEPEST_NESTING:
                raise SmoothError(f"Brackets in a formula may nest {DEEPEST_NESTING} deep. Simplify it.")
        if "\0" in source:
            raise SyntaxError
        return ast.parse(source.strip(), mode="eval").body

    def text(self, node: ast.AST) -> str:
        spelt = ast.unparse(node).replace(" ** (~", ":(").replace(" ** ~", ":").replace(" | ... | ", " || ")
        return re.sub(r"\b_(\d+)_\b", lambda found: dict(enumerate(self.names)).get(int(found[1]), found[0]), spelt)

    def terms(self, node: ast.expr, removing: bool = False) -> list[Product]:
        """R's term algebra. A term is a product of variables."""
        match node:
            case ast.Constant(value=0 | 1 as value):
                self.intercept = bool(value) != removing
                return []
            case ast.UnaryOp(ast.USub(), ast.Constant() as constant):
                return self.terms(constant, not removing)
            case ast.BinOp(left, ast.Add(), right):
                return _distinct(self.terms(left, removing) + self.terms(right, removing))
            case ast.BinOp(left, ast.Sub(), right):
                kept, removed = self.terms(left, removing), self.terms(right, not removing)
                return [term for term in kept if not any(_same(term, other) for other in removed)]
            case ast.BinOp(left, ast.Pow(), ast.UnaryOp(ast.Invert(), right)):
                return _crossed(self.terms(left), self.terms(right))
            case ast.BinOp(left, ast.Mult(), right):
                first, second = self.terms(left), self.terms(right)
                return _distinct(first + second + _crossed(first, second))
            case ast.BinOp(left, ast.Div(), right):
                outer = self.terms(left)
                return _distinct(outer + _crossed([sum(outer, ())], self.terms(right)))
            case ast.BinOp(left, ast.Pow(), ast.Constant(int(power))) if power and len(base := self.terms(left)) > 1:
                found = base
                for _ in range(min(power, len(base)) - 1):
                    found = _distinct(found + _crossed(found, base))
                return found
            case ast.BinOp(ast.BinOp(left, ast.BitOr(), ast.Constant(types.EllipsisType())), ast.BitOr(), right):
                return [(one,) for effect in self.random_effects(left, right, self.text(node)) for one in apart(effect)]
            case ast.BinOp(left, ast.BitOr(), right):
                return [(effect,) for effect in self.random_effects(left, right, self.text(node))]
            case ast.Call(ast.Name(name)) if name in SMOOTHS:
                return [(self.smooth(name, node),)]
            case ast.Call(ast.Name("offset"), [argument], []):
                return [(Expression(self.text(node), "offset", (self.variable(argument),)),)]
            case ast.Call(ast.Name("strata"), arguments, keywords):
                names = [self.variable(argument, factors=True) for argument in arguments]
                if keywords or not names or not all(name.key for name in names):
                    raise SmoothError(f"{self.text(node)} needs columns of groups, as in strata(g) or strata(g, h).")
                factors = tuple(factor(name.names[0]) for name in names)
                return [(Expression(self.text(node), "strata", factors),)]
            case ast.Name() | ast.Call():
                return [(self.variable(node, factors=True),)]
        raise SmoothError(f"{self.text(node)} is not a term. For arithmetic, write I({self.text(node)}).")

    def random_effects(self, left: ast.expr, right: ast.expr, text: str) -> list[RandomEffect]:
        outer, self.intercept = self.intercept, True
        slopes, with_intercept, groups = self.terms(left), self.intercept, self.terms(right)
        self.intercept = outer
        if not groups or not all(isinstance(part, Expression) and part.key for group in groups for part in group):
            raise SmoothError(f"({text}) needs a column of groups after its bar, as in (1|g), (1|a:b) or (1|a/b).")
        factors = [tuple(factor(part.names[0]) for part in group) for group in groups]
        says_one = bool(re.search(r"(^|\+ )1( \+|$)", self.text(left)))
        return [random_effect(group, slopes, with_intercept, says_one, text) for group in factors]

    def smooth(self, kind: str, node: ast.Call) -> SmoothCall:
        variables = tuple(map(self.variable, node.args))
        if not variables or len(set(variables)) < len(variables):
            raise SmoothError(f"{self.text(node)} needs one or more different predictors, as in {kind}(x).")
        given = {str(keyword.arg): keyword.value for keyword in node.keywords}
        if len(given) < len(node.keywords):
            raise SmoothError(f"{self.text(node)} gives an argument twice. Keep one.")
        by = given.pop("by", None)
        if isinstance(by, ast.Constant) and isinstance(by.value, str):
            multiplier: Expression | None = column(by.value)
        else:
            multiplier = None if by is None else self.variable(by, factors=True)
        return SmoothCall(
            kind, variables, {name: self.literal(name, value) for name, value in given.items()}, multiplier
        )

    def literal(self, name: str, node: ast.expr) -> Any:
        for part in ast.walk(node):
            size = part.value if isinstance(part, ast.Constant) and isinstance(part.value, int | float) else 0
            if size and size != math.inf and not 1e-300 <= size <= 1e300:
                raise SmoothError(f"{name} holds a number too large or too small to compute with. Rescale it.")
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError) as error:
            raise SmoothError(
                f"{name}={self.text(node)} is not a literal. Write a number, a list of numbers, or text in quotes."
            ) from error

    def response(self, node: ast.expr) -> Expression:
        match node:
            case ast.Call(ast.Name(name), arguments, keywords) if name in _RESPONSES:
                if keywords or len(arguments) not in _RESPONSES[name][0]:
                    raise SmoothError(f"{self.text(node)} cannot be read. Write {_RESPONSES[name][1]}.")
                return Expression(self.text(node), name, tuple(map(self.variable, arguments)))
        return self.variable(node)

    def variable(self, node: ast.expr, factors: bool = False) -> Expression:
        match node:
            case ast.Call(ast.Name("C" | "factor"), [ast.Name() as name], []) if factors:
                return Expression(self.text(node), "factor", (self.text(name),))
        if sum(isinstance(part, ast.expr) for part in ast.walk(node)) > MOST_OPERANDS:
            raise SmoothError(f"A term may have {MOST_OPERANDS} names, numbers and operations. Compute it as a column.")
        found = self.arithmetic(node)
        if not found.names:
            raise SmoothError(f"{found.label} names no column. Give options by keyword, as in s(x, k=10).")
        return found

    def arithmetic(self, node: ast.expr) -> Expression:
        label = self.text(node)
        match node:
            case ast.Name():
                return column(label)
            case ast.Constant(int(value) | float(value)) if math.isfinite(value):
                return Expression(label, "number", (float(value),))
            case ast.Call(ast.Name(name), [argument], []) if name in FUNCTIONS:
                return Expression(label, name, (self.arithmetic(argument),))
            case ast.Call(ast.Name(name)) if name not in (*FUNCTIONS, *SMOOTHS, "C", *_APART, *_RESPONSES):
                raise unknown("function", name, (*SMOOTHS, "C", *_APART, *_RESPONSES, *FUNCTIONS))
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                if type(operator).__name__ in OPERATORS:
                    return Expression(label, type(operator).__name__, (self.arithmetic(left), self.arithmetic(right)))
            case ast.UnaryOp(sign, operand) if type(sign).__name__ in OPERATORS:
                return Expression(label, type(sign).__name__, (self.arithmetic(operand),))
        raise SmoothError(f"{label} is not allowed here. Use columns, numbers, arithmetic and functions of one value.")


def _same(first: Product, second: Product) -> bool:
    return len(first) == len(second) and all(part in second for part in first)


def _distinct(products: Iterable[Product]) -> list[Product]:
    found: list[Product] = []
    # Labels are quick to compare, and only terms that share them can be the same.
    alike: dict[frozenset[str], list[Product]] = {}
    for product in products:
        rivals = alike.setdefault(frozenset(part.label for part in product), [])
        if not any(_same(product, other) for other in rivals):
            found.append(product)
            rivals.append(product)
        if len(found) > MOST_TERMS:
            raise SmoothError(f"A formula may expand to {MOST_TERMS} terms. Use fewer interactions.")
    return found


def _crossed(first: list[Product], second: list[Product]) -> list[Product]:
    for part in (part for product in first + second for part in product):
        if not isinstance(part, Expression) or part.operation in _APART:
            raise SmoothError(f"{part.label} cannot be in an interaction. For a curve in each group, use s(x, by=g).")
    if not first or not second:
        raise SmoothError("An interaction needs a column on each side. For arithmetic, use I(), as in I(2 * x).")
    return _distinct(tuple(dict.fromkeys(a + b)) for a in first for b in second)
