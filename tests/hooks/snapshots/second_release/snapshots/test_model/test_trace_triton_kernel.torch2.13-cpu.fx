# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: summary
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: fx
ops in fx:
    triton.scale: 1
facts:
    Triton kernel: code of scale = d5a5d7c6403c6ba6
    Triton kernel: scale(factor) = 2.5

# end
