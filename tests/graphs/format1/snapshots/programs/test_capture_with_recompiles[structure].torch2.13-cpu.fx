# rockskip graph snapshot, format 1
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: structure
graphs: 4
breaks: 2
recompiles: 2

# end
