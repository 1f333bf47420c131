# rockskip graph snapshot, format 1
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: full
graphs: 1
breaks: 0
recompiles: 0
order: graph
stages: forward
saved for backward: 0 tensors, 0 bytes
ops in forward:
    aten.tanh.default: 1

## graph 1: forward
def forward():
    arg0: "f32[4]" = input()
    tanh_0: "f32[4]" = aten.tanh.default(arg0)
    return (tanh_0,)

# end
