# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
# captured by --rockskip-capture
detail: structure
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
facts:
    compiled: models or blocks = 1
    next call: the same call = compiles again
notes, not compared:
    next call: test_model.py: forward: self.calls == 0

# end
