"""Size expressions, freed of torch's symbol names.

torch derives a symbol's name from the name of the user's argument, and orders an expression's terms
by those names. So symbols are renamed by first appearance, and terms are then ordered again.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterable

from pytest_rockskip.graphs.program import SYMBOL

_UNORDERED_CALLS = frozenset({"Max", "Min", "max", "min", "Eq", "Ne", "And", "Or"})
_FLIPPED: dict[type[ast.cmpop], type[ast.cmpop]] = {ast.Gt: ast.Lt, ast.GtE: ast.LtE}


class Symbols:
    """The names of one compile's symbols, shared by its stages."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._counts: Counter[str] = Counter()
        self._texts: dict[str, str] = {}

    def declare(self, expressions: Iterable[str]) -> None:
        """Name the symbols that stand alone. In a sum, their order would depend on the old names."""
        for expression in expressions:
            if SYMBOL.fullmatch(expression):
                self._rename(expression)

    def text(self, expression: str) -> str:
        if expression.isdigit():
            return expression
        if expression not in self._texts:
            try:
                tree = ast.parse(expression, mode="eval").body
            except SyntaxError:
                return expression
            self._texts[expression] = _source(self._canonical(tree))
        return self._texts[expression]

    def _rename(self, name: str) -> str:
        match = SYMBOL.fullmatch(name)
        if not match:
            return name
        if name not in self._names:
            self._names[name] = f"{match[1]}{self._counts[match[1]]}"
            self._counts[match[1]] += 1
        return self._names[name]

    def _canonical(self, tree: ast.expr) -> ast.expr:
        match tree:
            case ast.Name(name):
                return ast.Name(self._rename(name))
            case ast.BinOp(_, ast.Add() | ast.Sub() | ast.Mult()) | ast.UnaryOp(ast.USub()):
                return self._sum(tree)
            case ast.BinOp(_, ast.BitAnd() | ast.BitOr() as op):
                return _chain(sorted(map(self._canonical, _operands(tree, type(op))), key=_source), op)
            case ast.BinOp(left, op, right):
                return ast.BinOp(self._canonical(left), op, self._canonical(right))
            case ast.UnaryOp(unary, operand):
                return ast.UnaryOp(unary, self._canonical(operand))
            case ast.Compare(left, [comparison], [right]):
                left, right = self._canonical(left), self._canonical(right)
                if type(comparison) in _FLIPPED:
                    left, comparison, right = right, _FLIPPED[type(comparison)](), left
                return ast.Compare(left, [comparison], [right])
            case ast.Call(function, args):
                args = [self._canonical(arg) for arg in args]
                unordered = isinstance(function, ast.Name) and function.id in _UNORDERED_CALLS
                return ast.Call(function, sorted(args, key=_source) if unordered else args, tree.keywords)
            case ast.Tuple(items):
                return ast.Tuple([self._canonical(item) for item in items])
        return tree

    def _sum(self, tree: ast.expr) -> ast.expr:
        terms = [self._product(term, negative) for negative, term in _terms(tree, False)]
        terms.sort(key=lambda term: (isinstance(term[1], ast.Constant), term[0], _source(term[1])))
        negative, total = terms[0]
        if negative:
            total = ast.UnaryOp(ast.USub(), total)
        for negative, term in terms[1:]:
            total = ast.BinOp(total, ast.Sub() if negative else ast.Add(), term)
        return total

    def _product(self, term: ast.expr, negative: bool) -> tuple[bool, ast.expr]:
        factors = []
        for factor in _operands(term, ast.Mult):
            while isinstance(factor, ast.UnaryOp) and isinstance(factor.op, ast.USub):
                negative, factor = not negative, factor.operand
            factors.append(self._canonical(factor))
        factors.sort(key=lambda factor: (not isinstance(factor, ast.Constant), _source(factor)))
        return negative, _chain(factors, ast.Mult())


def _terms(tree: ast.expr, negative: bool) -> list[tuple[bool, ast.expr]]:
    match tree:
        case ast.BinOp(left, ast.Add() | ast.Sub() as op, right):
            return _terms(left, negative) + _terms(right, negative != isinstance(op, ast.Sub))
        case ast.UnaryOp(ast.USub(), operand):
            return _terms(operand, not negative)
    return [(negative, tree)]


def _operands(tree: ast.expr, op: type[ast.operator]) -> list[ast.expr]:
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, op):
        return _operands(tree.left, op) + _operands(tree.right, op)
    return [tree]


def _chain(operands: list[ast.expr], op: ast.operator) -> ast.expr:
    result = operands[0]
    for operand in operands[1:]:
        result = ast.BinOp(result, op, operand)
    return result


def _source(tree: ast.expr) -> str:
    return ast.unparse(tree).replace(" * ", "*").replace(" ** ", "**").replace(" // ", "//")
