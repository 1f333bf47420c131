# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
# captured by --rockskip-capture
holds: graphs 2, breaks 1, recompiles 1, fallbacks 1, modules 2, fixtures 1, function 1, disabled 1, next calls 1, kept 1, kernels 1, allocated 1
detail: cost
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
modules compiled: 0 of 0
models: 0
facts:
    allocated: <lambda> = 128
    function: test_later.py::TestCost.test_allocated.<lambda CHANGED 4> = compiled, breaks 0
    kept: <lambda> = 0
    kernels: <lambda> = 1
notes, not compared:
    allocated: : <lambda>: 1 x float32[4, 8] for mm
    kernels: : <lambda>: 1 x mm

# end
