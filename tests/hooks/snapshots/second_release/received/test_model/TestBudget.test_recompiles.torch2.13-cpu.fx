# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
# captured by --rockskip-capture
detail: budget
graphs: 3
breaks: 0
recompiles: 2
frames left to eager: 0
modules compiled: 0 of 0
models: 0
notes, not compared:
    recompile: test_model.py: <lambda>: key == 'plum-tree-4711'
    recompile: test_model.py: <lambda>: key == 'a'

# end
