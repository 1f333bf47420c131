import sympy
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.graphs.formats.sizes import Symbols

# An expression as a function of its three symbols.
expressions = st.recursive(
    st.integers(0, 2).map(lambda n: lambda s: s[n])
    | st.integers(-9, 9).map(lambda n: lambda s: sympy.Integer(n)),
    lambda inner: st.builds(
        lambda op, a, b: lambda s: op(a(s), b(s)),
        st.sampled_from([sympy.Add, sympy.Mul, lambda a, b: a - b, sympy.Max]),
        inner,
        inner,
    ),
    max_leaves=6,
)
names = st.lists(st.integers(0, 99), min_size=3, max_size=3, unique=True).map(
    lambda ns: [f"s{n}" for n in ns]
)


def normalised(expression, names):
    symbols = Symbols()
    symbols.declare(names)
    return symbols.text(str(expression(sympy.symbols(names))))


@given(expressions, names, names)
def test_torchs_names_make_no_difference(expression, some, others):
    assert normalised(expression, some) == normalised(expression, others)


@given(expressions, names, st.lists(st.integers(1, 50), min_size=3, max_size=3))
def test_the_value_is_kept(expression, names, values):
    scope = {f"s{n}": value for n, value in enumerate(values)} | {"Max": max}
    assert eval(normalised(expression, names), scope) == expression(values)


def test_division_and_comparison_keep_their_meaning():
    symbols = Symbols()
    symbols.declare(["s77", "s27", "u4"])
    assert symbols.text("s27*((s77//2)) - (s27 + 1)//s77") == "s0//2*s1 - (s1 + 1)//s0"
    assert symbols.text("u4 >= s27") == symbols.text("s27 <= u4") == "s1 <= u0"
