# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
# captured by --rockskip-capture
holds: graphs 2, breaks 1, recompiles 1, fallbacks 1, modules 2, fixtures 1, function 1, disabled 1, next calls 1
detail: budget
graphs: 2
breaks: 0
recompiles: 0
frames left to eager: 0
modules compiled: 0 of 0
models: 0
facts:
    function: test_later.py::Counting.count = compiled, breaks 0
    function: test_later.py::Counting.step = compiled, breaks 0
    next calls: would compile again = 1
notes, not compared:
    next call: test_later.py: count: not ___dict_contains('calls', self.__dict__)

# end
