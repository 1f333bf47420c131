# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
# captured by --rockskip-capture
detail: budget
graphs: 0
breaks: 0
recompiles: 0
frames left to eager: 0
modules compiled: 0 of 0
models: 0

# end
