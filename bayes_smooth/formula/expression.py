"""The variables of a formula: columns, and arithmetic on them from a fixed list of functions."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from bayes_smooth.core.arrays import Array
from bayes_smooth.core.errors import SmoothError

# Complete rows only. A column that is used as a factor is kept, as level codes, under `factor_key(name)`.
Columns: TypeAlias = Mapping[str, Array]

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": np.positive,
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "tanh", "floor", "ceil")},
}
OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Mod": np.mod,
    "FloorDiv": np.floor_divide,
    "USub": np.negative,
    "UAdd": np.positive,
    "Lt": np.less,
    "LtE": np.less_equal,
    "Gt": np.greater,
    "GtE": np.greater_equal,
    "Eq": np.equal,
    "NotEq": np.not_equal,
}


def factor_key(name: str) -> str:
    return f"factor:{name}"


@dataclass(frozen=True)
class Expression:
    """`operation` is "column" or "factor" (of a name), "number", or a key of FUNCTIONS or OPERATORS.

    That of a response may also be "cbind" or "Surv", whose operands are read one by one.
    """

    label: str
    operation: str
    operands: tuple[Any, ...]

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that it reads."""
        if self.operation in ("column", "factor"):
            return self.operands
        return tuple(
            dict.fromkeys(name for part in self.operands if isinstance(part, Expression) for name in part.names)
        )

    @property
    def code(self) -> str:
        """As it would be typed in a formula."""
        is_bare = self.label in self.operands and not self.label.replace(".", "_").isidentifier()
        return f"`{self.label}`" if is_bare else self.label

    @property
    def key(self) -> str | None:
        """Where it stands in `Columns`, if it is a bare column."""
        if self.operation == "factor":
            return factor_key(self.operands[0])
        return self.operands[0] if self.operation == "column" else None

    def evaluate(self, columns: Columns) -> Array:
        if self.key is not None:
            return columns[self.key]
        with np.errstate(all="ignore"):
            values = self._compute(columns)
        if not (finite := np.isfinite(values)).all():
            where = ", ".join(f"{name} is {columns[name][~finite][0]:g}" for name in self.names)
            raise SmoothError(f"{self.label} is not finite where {where}. Drop those rows, or change the expression.")
        return values

    def _compute(self, columns: Columns) -> Any:
        if self.operation == "number":
            return self.operands[0]
        if self.key is not None:
            return columns[self.key]
        function = FUNCTIONS.get(self.operation) or OPERATORS[self.operation]
        return np.asarray(function(*(part._compute(columns) for part in self.operands)), float)


def column(name: str) -> Expression:
    return Expression(name, "column", (name,))


def factor(name: str) -> Expression:
    return Expression(name, "factor", (name,))


def some_rows(columns: Columns, n: int, rows: slice | Array) -> tuple[Columns, int]:
    return {key: values[rows] for key, values in columns.items()}, len(
        range(n)[rows] if isinstance(rows, slice) else rows
    )


def keys_of(variables: Iterable[Expression]) -> tuple[str, ...]:
    """The entries of `Columns` that the variables read."""
    return tuple(
        dict.fromkeys(key for variable in variables for key in ([variable.key] if variable.key else variable.names))
    )


def product_label(variables: Iterable[Expression]) -> str:
    """As in "a:b"."""
    return ":".join(variable.label for variable in variables)
