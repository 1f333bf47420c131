import json

from tests.skips.project import rule

PLATFORM = "os=windows,backend=rocm,gpu=gfx1151,torch=2.13,rocm=7.1,python=3.12,machine=x86_64"

# Registered as PyTorch registers its writer: beside pytest's, under no name, with a file of its own.
SECOND_WRITER = """
    from _pytest.junitxml import LogXML

    class Reruns(LogXML): ...

    def pytest_configure(config):
        config.pluginmanager.register(Reruns("reruns.xml", None, family="xunit2"))
"""


def labels(node_id):
    return {"rockskip.platform": PLATFORM, "rockskip.nodeid": node_id}


def test_every_writer_gets_the_platform_and_the_failing_ids(project):
    project.write("conftest.py", SECOND_WRITER)
    project.write("test_broken.py", "raise ImportError")
    project.write(
        "test_a.py",
        """
        import unittest, pytest

        @pytest.fixture
        def leak():
            yield
            raise OSError

        def test_teardown(leak): ...
        def test_both(leak): assert False
        def test_pass(): ...
        def test_known(): assert False

        class TestA(unittest.TestCase):
            def test_sub(self):
                with self.subTest():
                    assert False
        """,
    )
    project.table(rule("test_known", action="xfail"))
    project.run("--junitxml=junit.xml", "--continue-on-collection-errors", on=PLATFORM)
    for file in ("junit.xml", "reruns.xml"):
        suite, cases = project.junit(file)
        assert suite == {"rockskip.platform": PLATFORM}
        errors = {name: json.loads(given.pop("rockskip.errors", "[]")) for name, given in cases}
        assert errors["test_broken"] == ["ImportError"]
        assert [(error["text"], error["statements"]) for error in errors["test_both"]] == [
            ("AssertionError: assert False", ["assert False"]),
            ("OSError", ["raise OSError"]),
        ]
        assert cases == [
            ("test_broken", labels("test_broken.py")),
            ("test_teardown", labels("test_a.py::test_teardown")),
            ("test_both", labels("test_a.py::test_both")),
            ("test_both", labels("test_a.py::test_both")),
            ("test_pass", {}),
            ("test_known", {}),
            ("test_sub", labels("test_a.py::TestA::test_sub")),
        ]
