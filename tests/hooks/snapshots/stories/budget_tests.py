"""Edits that a budget has to fail or to pass. CHANGED makes them all at once.

A failure has to hold each line of its test's docstring. `{name}` there stands for this file's line that ends
in `# name`.
"""

import functools
import os

import a_library
import pytest
import torch
from torch import nn

CHANGED = bool(os.environ.get("CHANGED"))


def quick(fn):
    return torch.compile(fn, backend="eager")


def quick_until_changed(fn):
    return fn if CHANGED else quick(fn)


def ones():
    return torch.ones(2)


def shift(x):
    return x + 1


def squash(x):  # squash
    return x.sin().tanh()


def branch(x):  # branch
    x = x.cos()
    x = x * 2 if x.sum() > 0 else x
    return x + 1 if x.mean() > 0 else x


def layer(x, breaks):
    x = x.sin()
    if breaks:
        torch._dynamo.graph_break()  # layer
    return x.cos()


def logged(fn):
    @functools.wraps(fn)
    def wrapper(*args):
        return fn(*args)

    return wrapper


class Block(nn.Module):
    def forward(self, x):  # block
        return x.relu()


class Filter:
    def apply(self, x):  # apply
        return x.exp()


class TestWorse:
    def test_a_function(self):
        """squash ({squash}) now runs eagerly"""
        quick_until_changed(squash)(ones()), quick(shift)(ones())

    def test_a_function_that_has_run_often_before(self):
        """squash ({squash}) now runs eagerly"""
        for _ in range(20):
            squash(ones())
        quick(squash if not CHANGED else shift)(ones())

    def test_a_method(self):
        """Filter.apply ({apply}) now runs eagerly"""
        quick_until_changed(Filter().apply)(ones()), quick(shift)(ones())

    def test_a_lambda(self):
        """({lambda}) now runs eagerly"""
        quick(lambda x: x + 2)(ones())
        quick_until_changed(lambda x: x * 2)(ones())  # lambda

    def test_one_of_two_closures(self):
        """no longer compiled:"""

        def scaling(factor):
            return lambda x: x * factor

        quick(scaling(2))(ones()), quick_until_changed(scaling(3))(ones())

    def test_a_module(self):
        """Block.forward ({block}) now runs eagerly"""
        quick_until_changed(Block())(ones()), quick(shift)(ones())

    def test_one_of_torchs_modules(self):
        """Linear.forward (
        now runs eagerly"""
        quick_until_changed(nn.Linear(2, 2))(ones()), quick(shift)(ones())

    def test_the_test_itself_calls_the_last_layer(self):
        """over budget: Tanh.forward ("""
        model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
        model[1](quick(model[0])(ones())) if CHANGED else quick(model)(ones())

    def test_one_block_of_three(self):
        """{block}: 1 Block module left to eager"""
        model = nn.Sequential(Block(), Block(), Block())
        for block in model[CHANGED:]:
            block.compile(backend="eager")
        model(ones())

    def test_a_helper_leaves_the_compiled_function(self):
        """squash ({squash}) now runs eagerly"""
        x = squash(ones()) if CHANGED else ones()
        quick(lambda x: shift(x if CHANGED else squash(x)))(x)

    def test_only_a_part_is_compiled(self):
        """({whole}) now runs eagerly"""

        def whole(x, part):  # whole
            return part(x).exp()

        quick_until_changed(whole)(ones(), quick(shift) if CHANGED else shift)

    @pytest.mark.parametrize("recursive", [True, False])
    def test_disabled_with_fewer_breaks(self, recursive):
        """branch ({branch}) now runs eagerly"""
        helper = torch.compiler.disable(branch, recursive=recursive) if CHANGED else branch
        quick(lambda x: helper(x + 1))(ones())

    def test_moved_into_a_disabled_helper(self):
        """over budget: calls of disabled functions that return tensors 0 -> 1 ({extracted})"""
        helper = torch.compiler.disable(lambda x: {"y": x.cos() if x.sum() > 0 else x})

        def step(x):
            x = x.sin()
            return helper(x) if CHANGED else x.cos() if x.sum() > 0 else x  # extracted

        quick(step)(ones())

    def test_renamed_and_disabled(self):
        """calls of disabled functions that return tensors 0 -> 1"""
        helper = torch.compiler.disable(lambda x: x.cos()) if CHANGED else branch
        quick(lambda x: helper(x + 1))(ones())

    def test_renamed_and_no_longer_compiled(self):
        """no longer compiled: TestWorse.test_renamed_and_no_longer_compiled.before (test_stories.py)"""

        def before(x):
            return x.sin()

        def after(x):
            return x.sin()

        (after if CHANGED else quick(before))(ones()), quick(shift)(ones())

    @pytest.mark.parametrize("decorator", [lambda fn: fn, logged], ids=["plain", "decorated"])
    def test_a_break_moves_to_another_function(self, decorator):
        """breaks 0 -> 1 in
        hot ({hot})
        {layer}: Call to `torch._dynamo.graph_break()`
        hint: Remove the `torch._dynamo.graph_break()` call"""

        def hot(x):  # hot
            return layer(x, CHANGED)

        def cold(x):
            return layer(x * 2, not CHANGED)

        quick(decorator(hot))(ones()), quick(decorator(cold))(ones())

    def test_a_break_moves_between_like_lambdas(self):
        """breaks 0 -> 1 in"""
        quick(lambda x: layer(x, CHANGED))(ones())
        quick(lambda x: layer(x, not CHANGED))(ones())

    def test_a_break_moves_between_modules_of_one_class(self):
        """breaks 0 -> 1 in
        for number 1 of 2"""

        class Stage(nn.Module):
            def forward(self, x):
                return layer(x, self.breaks)

        for breaks in (CHANGED, not CHANGED):
            stage = Stage()
            stage.breaks = breaks
            quick(stage)(ones())

    def test_the_next_call(self):
        """the same call would compile again ({counting}: not ___dict_contains('calls', self.__dict__))"""

        class Counting(nn.Module):
            calls = 0

            def forward(self, x):  # counting
                if CHANGED:
                    self.calls += 1
                return x.sin()

        quick(Counting())(ones())

    def test_a_branch_on_a_tensor(self):
        """over budget: breaks 0 -> 1 ({if}: Data-dependent branching)
        > if CHANGED and x.sum() > 0:"""

        def step(x):
            if CHANGED and x.sum() > 0:  # if
                return x.cos()
            return x.sin()

        quick(step)(ones())

    def test_a_helper_compiles_for_each_layer(self):
        """recompiles 0 -> 1"""

        def step(x):
            for number in range(2):
                x = scaled(x, "ab"[number * CHANGED])
                torch._dynamo.graph_break()
            return x

        def scaled(x, mode):
            return x * 2 if mode == "a" else x * 3

        quick(step)(ones())

    def test_a_guard_on_a_cache(self):
        """recompiles 0 -> 1
        which tests ran before"""
        a_library.MEMO.clear()
        fn = quick(lambda x: x + a_library.is_known(x))
        for _ in range(1 + CHANGED):
            fn(ones())


@pytest.fixture(scope="session")
def of_the_session():
    quick(layer)(ones(), CHANGED)


@pytest.fixture(scope="module")
def of_the_module():
    quick_until_changed(squash)(ones()), quick(shift)(ones())


@pytest.fixture(scope="class")
def of_the_class():
    helper = torch.compiler.disable(branch) if CHANGED else branch
    quick(lambda x: helper(x + 1))(ones())


@pytest.fixture(scope="module")
def model():
    compiled = quick(branch)
    compiled(ones())
    return compiled


@pytest.mark.parametrize("turn", [1, 2])
class TestWorseFixtures:
    def test_session(self, of_the_session, turn):
        """breaks 0 -> 1 ({layer}:"""

    def test_module(self, of_the_module, turn):
        """squash ({squash}) now runs eagerly"""

    def test_class(self, of_the_class, turn):
        """branch ({branch}) now runs eagerly"""


class TestNoWorse:
    @pytest.mark.parametrize("turn", [1, 2])
    def test_a_fixture_that_is_asked_for_late(self, request, turn):
        request.getfixturevalue("model")(ones())

    def test_a_rename(self):
        def before(x):
            return branch(x)

        def after(x):
            return branch(x)

        quick(after if CHANGED else before)(ones()), quick(shift)(ones())

    def test_a_helper_moves_to_another_file(self):
        def halved(x):
            return x / 2

        quick(lambda x: (a_library.halved if CHANGED else halved)(x + 1))(ones())

    def test_a_helper_is_inlined_and_other_tests_run_it(self):
        quick(lambda x: x.sin().tanh() if CHANGED else squash(x))(ones())

    def test_a_function_that_also_gives_the_expected_result(self):
        assert quick(squash)(ones()).equal(squash(ones()))

    def test_a_like_lambda_gives_the_expected_result(self):
        expected = (lambda x: x * 2)(ones())
        assert quick(lambda x: x * 2)(ones()).equal(expected)

    def test_two_functions_are_compiled_as_one(self):
        if CHANGED:
            quick(lambda x: shift(squash(x)))(ones())
        else:
            quick(shift)(quick(squash)(ones()))

    def test_plain_python_leaves_the_compiled_function(self):
        def scale():
            return 2

        factor = scale() if CHANGED else None
        quick(lambda x: x * (factor or scale()))(ones())

    def test_the_bodies_of_blocks_move_into_a_helper(self):
        class Branching(nn.Module):
            def forward(self, x):
                return layer(x, True) if CHANGED else x.sin() if x.sum() > 0 else x

        quick(nn.Sequential(Branching(), Branching()))(ones())

    def test_two_branches_become_calls_of_one_helper(self):
        def helper(x):
            return x.cos() if x.sum() > 0 else x

        def step(x, y):
            x = helper(x) if CHANGED else x.cos() if x.sum() > 0 else x
            y = helper(y) if CHANGED else y.cos() if y.sum() > 0 else y
            return x + y

        quick(step)(ones(), torch.ones(2, 2))

    def test_a_layer_is_no_longer_called(self):
        class Net(nn.Module):
            def forward(self, x):
                return self.first(x) if CHANGED else self.last(self.first(x))

        net = Net()
        net.first, net.last = Block(), nn.Tanh()
        quick(net)(ones())

    def test_a_logger_is_disabled(self):
        def log(x):
            print(x)

        logger = torch.compiler.disable(log) if CHANGED else log
        quick(lambda x: (logger(x.sin()), x.cos()))(ones())

    def test_a_foreseen_recompile_happens(self):
        class Lazy(nn.Module):
            table = None

            def forward(self, x):
                if self.table is None:
                    self.table = ones()
                return x + self.table

        model = quick(Lazy())
        for _ in range(5 if CHANGED else 1):
            model(ones())

    def test_calls_that_share_a_helper_trade_places(self):
        def first(x):
            return branch(x + 1)

        def second(x):
            return branch(x * 2)

        for fn in (second, first) if CHANGED else (first, second):
            quick(fn)(ones())

    def test_more_steps(self):
        fn = quick(branch)
        for _ in range(20 if CHANGED else 1):
            fn(ones())

    def test_the_first_to_fill_a_cache(self):
        a_library.MEMO.clear()
        a_library.is_known(None if CHANGED else ones())
        quick(lambda x: x + a_library.is_known(x))(ones())
