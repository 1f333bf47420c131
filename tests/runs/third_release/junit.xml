<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="3" skipped="3" tests="9" time="0.729" timestamp="2026-12-31T04:23:48.157499+00:00" hostname="vm"><properties><property name="rockskip.platform" value="os=linux,backend=rocm,gpu=gfx942,torch=2.13.0+cpu,python=3.11.7,machine=x86_64" /><property name="rockskip.commit" value="4f1c9e2" /></properties><testcase classname="test_suite" name="test_passes" time="0.019" /><testcase classname="test_suite" name="test_skipped_by_the_source" time="0.000"><skipped type="pytest.skip" message="to be written">/project/test_suite.py:12: to be written</skipped></testcase><testcase classname="test_suite" name="test_fixed" time="0.184"><skipped type="pytest.skip" message="Kernels that are missing - rockskip.toml:3">/project/test_suite.py:16: Kernels that are missing - rockskip.toml:3</skipped></testcase><testcase classname="test_suite" name="test_still_fails" time="0.001"><skipped type="pytest.skip" message="Kernels that are missing - rockskip.toml:3">/project/test_suite.py:20: Kernels that are missing - rockskip.toml:3</skipped></testcase><testcase classname="test_suite" name="test_kernel" time="0.001"><properties><property name="rockskip.platform" value="os=linux,backend=rocm,gpu=gfx942,torch=2.13.0+cpu,python=3.11.7,machine=x86_64" /><property name="rockskip.nodeid" value="test_suite.py::test_kernel" /><property name="rockskip.errors" value="[{&quot;text&quot;: &quot;NotImplementedError: no kernel for float16 in the caf\u00e9&quot;, &quot;statements&quot;: [&quot;raise NotImplementedError(\&quot;no kernel for float16 in the caf\u00e9\&quot;)&quot;]}]" /></properties><failure message="NotImplementedError: no kernel for float16 in the café">def test_kernel():
&gt;       raise NotImplementedError("no kernel for float16 in the café")
E       NotImplementedError: no kernel for float16 in the café

test_suite.py:25: NotImplementedError</failure></testcase><testcase classname="test_suite" name="test_mismatch" time="0.006"><properties><property name="rockskip.platform" value="os=linux,backend=rocm,gpu=gfx942,torch=2.13.0+cpu,python=3.11.7,machine=x86_64" /><property name="rockskip.nodeid" value="test_suite.py::test_mismatch" /><property name="rockskip.errors" value="[{&quot;text&quot;: &quot;AssertionError: assert 1.002 == 1.0 \u00b1 1.0e-06\n  \n  comparison failed\n  Obtained: 1.002\n  Expected: 1.0 \u00b1 1.0e-06&quot;, &quot;statements&quot;: [&quot;assert 1.002 == pytest.approx(1.0)&quot;], &quot;assertion&quot;: true}]" /></properties><failure message="assert 1.002 == 1.0 ± 1.0e-06&#10;  &#10;  comparison failed&#10;  Obtained: 1.002&#10;  Expected: 1.0 ± 1.0e-06">def test_mismatch():
&gt;       assert 1.002 == pytest.approx(1.0)
E       assert 1.002 == 1.0 ± 1.0e-06
E         
E         comparison failed
E         Obtained: 1.002
E         Expected: 1.0 ± 1.0e-06

test_suite.py:29: AssertionError</failure></testcase><testcase classname="test_suite.TestUnit" name="test_subtests" time="0.017"><properties><property name="rockskip.platform" value="os=linux,backend=rocm,gpu=gfx942,torch=2.13.0+cpu,python=3.11.7,machine=x86_64" /><property name="rockskip.nodeid" value="test_suite.py::TestUnit::test_subtests" /><property name="rockskip.errors" value="[{&quot;text&quot;: &quot;AssertionError: 'f16' != 'f32'\n- f16\n+ f32\n&quot;, &quot;statements&quot;: [&quot;self.assertEqual(dtype, \&quot;f32\&quot;)&quot;], &quot;subtest&quot;: &quot;dtype='f16'&quot;, &quot;assertion&quot;: true}]" /></properties><failure message="AssertionError: 'f16' != 'f32'&#10;- f16&#10;+ f32">self = &lt;test_suite.TestUnit testMethod=test_subtests&gt;

    def test_subtests(self):
        for dtype in ("f32", "f16"):
            with self.subTest(dtype=dtype):
&gt;               self.assertEqual(dtype, "f32")
E               AssertionError: 'f16' != 'f32'
E               - f16
E               + f32

test_suite.py:36: AssertionError</failure></testcase></testsuite></testsuites>