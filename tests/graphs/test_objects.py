"""The walker's order, its limits, and objects that hold themselves."""

from pytest_rockskip.graphs.objects import holders_of, walk


def inside(path, value):
    return [member for holder in holders_of(value) for member in holder.members(path)]


def paths(root, **options):
    return [path for path, _ in walk([("x", root)], inside, **options)]


def test_the_shallowest_come_first_unless_asked_otherwise():
    root = {"a": [1], "b": 2}
    assert paths(root) == ["x", "x['a']", "x['b']", "x['a'][0]"]
    assert paths(root, depth_first=True) == ["x", "x['a']", "x['a'][0]", "x['b']"]


def test_an_object_comes_once_unless_it_is_wanted_again():
    root = ["same", "same"]
    root.append(root)
    assert paths(root) == ["x", "x[0]"]
    assert paths(root, again=lambda value: isinstance(value, str)) == ["x", "x[0]", "x[1]"]


def test_a_containers_own_methods_are_not_called():
    class Refusing(tuple):
        __iter__ = __len__ = __getitem__ = None

    assert paths(Refusing("ab")) == ["x", "x[0]", "x[1]"]


def test_the_limits_stop_the_walk():
    assert paths([[[1]]], max_depth=2) == ["x", "x[0]"]
    assert paths([[1], [2]], max_entered=2) == ["x", "x[0]", "x[1]", "x[0][0]"]


def test_depth_does_not_exhaust_the_stack():
    root = []
    for _ in range(5000):
        root = [root]
    assert sum(1 for _ in walk([(0, root)], lambda _, value: enumerate(value), depth_first=True)) == 5001
