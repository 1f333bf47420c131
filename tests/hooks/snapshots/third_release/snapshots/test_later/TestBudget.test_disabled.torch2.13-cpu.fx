# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
# captured by --rockskip-capture
holds: graphs 2, breaks 1, recompiles 1, fallbacks 1, modules 2, fixtures 1, function 1, disabled 1, next calls 1
detail: budget
graphs: 2
breaks: 1
recompiles: 0
frames left to eager: 0
modules compiled: 0 of 0
models: 0
facts:
    disabled: calls that return tensors = 1
    function: test_later.py::TestBudget.test_disabled.<lambda CHANGED never_compiled sin> = compiled, breaks 0
    function: test_later.py::TestBudget.test_disabled.<lambda never_compiled exp> = compiled, breaks 1
notes, not compared:
    break: test_later.py: <lambda>: Skip calling `torch.compiler.disable()`d function: Skip calling function `<function never_compiled>` since it was wrapped with `torch.compiler.disable` (reason: None)
    disabled: test_later.py: <lambda>: Skip calling `torch.compiler.disable()`d function: Skip calling function `<function never_compiled>` since it was wrapped with `torch.compiler.disable` (reason: None)

# end
