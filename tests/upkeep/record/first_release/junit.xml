<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="1" failures="6" skipped="0" tests="8" time="0.178" timestamp="2026-12-25T21:04:09.702115+00:00" hostname="runner"><properties><property name="rockskip.platform" value="os=linux,backend=rocm,gpu=gfx942,torch=2.13.0+cpu,python=3.11.7" /></properties><testcase classname="test_suite" name="test_passes" time="0.001" /><testcase classname="test_suite" name="test_kernel[float16]" time="0.001"><properties><property name="rockskip.platform" value="os=linux,backend=rocm,gpu=gfx942,torch=2.13.0+cpu,python=3.11.7" /><property name="rockskip.nodeid" value="test_suite.py::test_kernel[float16]" /></properties><failure message="RuntimeError: aten.add.Tensor has no kernel for layout 3 in the café">test_suite.py:23: in test_kernel
    launch()
test_suite.py:9: in launch
    raise RuntimeError("aten.add.Tensor has no kernel for layout 3 in the café")
E   RuntimeError: aten.add.Tensor has no kernel for layout 3 in the café</failure></testcase><testcase classname="test_suite" name="test_kernel[a::b]" time="0.005"><properties><property name="rockskip.platform" value="os=linux,backend=rocm,gpu=gfx942,torch=2.13.0+cpu,python=3.11.7" /><property name="rockskip.nodeid" value="test_suite.py::test_kernel[a::b]" /></properties><failure message="RuntimeError: aten.add.Tensor has no kernel for layout 3 in the café">test_suite.py:23: in test_kernel
    launch()
test_suite.py:9: in launch
    raise RuntimeError("aten.add.Tensor has no kernel for layout 3 in the café")
E   RuntimeError: aten.add.Tensor has no kernel for layout 3 in the café</failure></testcase><testcase classname="test_suite" name="test_rounding" time="0.002"><properties><property name="rockskip.platform" value="os=linux,backend=rocm,gpu=gfx942,torch=2.13.0+cpu,python=3.11.7" /><property name="rockskip.nodeid" value="test_suite.py::test_rounding" /></properties><failure message="AssertionError: Tensor-likes are not close!&#10;&#10;Greatest absolute difference: 0.002 at index (1,)">test_suite.py:27: in test_rounding
    raise AssertionError("Tensor-likes are not close!\n\nGreatest absolute difference: 0.002 at index (1,)")
E   AssertionError: Tensor-likes are not close!
E   
E   Greatest absolute difference: 0.002 at index (1,)</failure></testcase><testcase classname="test_suite" name="test_teardown" time="0.001"><properties><property name="rockskip.platform" value="os=linux,backend=rocm,gpu=gfx942,torch=2.13.0+cpu,python=3.11.7" /><property name="rockskip.nodeid" value="test_suite.py::test_teardown" /></properties><error message="failed on teardown with &quot;OSError: the stream leaked&quot;">test_suite.py:15: in leak
    raise OSError("the stream leaked")
E   OSError: the stream leaked</error></testcase><testcase classname="test_suite" name="test_wrapped" time="0.001"><properties><property name="rockskip.platform" value="os=linux,backend=rocm,gpu=gfx942,torch=2.13.0+cpu,python=3.11.7" /><property name="rockskip.nodeid" value="test_suite.py::test_wrapped" /></properties><failure message="LookupError: the worker gave up">test_suite.py:35: in test_wrapped
    launch()
test_suite.py:9: in launch
    raise RuntimeError("aten.add.Tensor has no kernel for layout 3 in the café")
E   RuntimeError: aten.add.Tensor has no kernel for layout 3 in the café

The above exception was the direct cause of the following exception:
test_suite.py:37: in test_wrapped
    raise LookupError("the worker gave up") from error
E   LookupError: the worker gave up</failure></testcase><testcase classname="test_suite" name="test_regex" time="0.001"><properties><property name="rockskip.platform" value="os=linux,backend=rocm,gpu=gfx942,torch=2.13.0+cpu,python=3.11.7" /><property name="rockskip.nodeid" value="test_suite.py::test_regex" /></properties><failure message="AssertionError: Regex pattern did not match.&#10;  Expected regex: 'bad shape'&#10;  Actual message: 'aten.add.Tensor has no kernel for layout 3 in the café'">test_suite.py:41: in test_regex
    with pytest.raises(RuntimeError, match="bad shape"):
E   AssertionError: Regex pattern did not match.
E     Expected regex: 'bad shape'
E     Actual message: 'aten.add.Tensor has no kernel for layout 3 in the café'</failure></testcase><testcase classname="test_suite.TestUnit" name="test_regex" time="0.001"><properties><property name="rockskip.platform" value="os=linux,backend=rocm,gpu=gfx942,torch=2.13.0+cpu,python=3.11.7" /><property name="rockskip.nodeid" value="test_suite.py::TestUnit::test_regex" /></properties><failure message="AssertionError: &quot;bad shape&quot; does not match &quot;aten.add.Tensor has no kernel for layout 3 in the café&quot;">RuntimeError: aten.add.Tensor has no kernel for layout 3 in the café

During handling of the above exception, another exception occurred:
test_suite.py:47: in test_regex
    with self.assertRaisesRegex(RuntimeError, "bad shape"):
E   AssertionError: "bad shape" does not match "aten.add.Tensor has no kernel for layout 3 in the café"</failure></testcase></testsuite></testsuites>