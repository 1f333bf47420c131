from pytest_rockskip.skips.table import bundled_table


def test_the_file_that_reruns_test_cuda_has_all_its_entries():
    def names_in(file):
        rules = bundled_table().rules
        return {(rule, one.names) for rule in rules for one in rule.patterns if one.text.startswith(file)}

    assert names_in("test_cuda_expandable_segments.py::") == names_in("test_cuda.py::") != set()
