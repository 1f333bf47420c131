# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: dynamo, joint, forward, backward
saved for backward: 0 tensors, 0 bytes
ops in dynamo:
    torch.exp: 1
ops in forward:
    aten.exp.default: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3, 3]" = input()
    exp_0: "f32[3, 3]" = torch.exp(arg0)
    return (exp_0,)

## graph 1: forward
def forward():
    arg0: "f32[3, 3]" = input()
    exp_0: "f32[3, 3]" = aten.exp.default(arg0)
    return (exp_0,)

# end
