"""Arithmetic in one variable, written in a study file. It is interpreted, and never run as code."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from hpcuq.arrays import Array
from hpcuq.errors import InputError, unknown

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "abs")},
    "min": np.minimum,
    "max": np.maximum,
    "j0": special.j0,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}


def read_formula(text: str, variable: str) -> Callable[[Array], Array]:
    try:
        tree = ast.parse(text.replace("^", "**").strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise InputError(f"cannot read the formula '{text}'") from None
    return partial(_evaluate, tree, variable)


def _evaluate(node: ast.expr, variable: str, x: Array) -> Any:
    def of(*children: ast.expr) -> list[Any]:
        return [_evaluate(child, variable, x) for child in children]

    match node:
        case ast.Constant(value=int() | float() as number):
            return float(number)
        case ast.Name(id=name):
            if name not in (variable, "pi"):
                raise InputError(unknown("name", name, (variable, "pi")))
            return x if name == variable else np.pi
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](*of(operand))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](*of(left, right))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in _FUNCTIONS:
                raise InputError(unknown("function", name, _FUNCTIONS))
            if len(arguments) == (2 if name in ("min", "max") else 1):
                return _FUNCTIONS[name](*of(*arguments))
    raise InputError(f"a formula cannot hold '{ast.unparse(node)}'")
