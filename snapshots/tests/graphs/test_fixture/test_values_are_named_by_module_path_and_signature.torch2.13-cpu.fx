# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: dynamo
ops in dynamo:
    operator.add: 1
    operator.mul: 1
    torch._C._nn.linear: 1
facts:
    compiled: models or blocks = 1
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg1.x.0: "f32[10]" = input(requires_grad=True)
    arg2: "f32[2]" = input()
    self.body.0.bias: "f32[2]" = parameter(requires_grad=True)
    self.body.0.weight: "f32[2, 10]" = parameter(requires_grad=True)
    self.shift: "f32[2]" = buffer()
    body.0/linear_0: "f32[2]" = torch._C._nn.linear(arg1.x.0, self.body.0.weight, self.body.0.bias)
    add_0: "f32[2]" = operator.add(body.0/linear_0, self.shift)
    mul_0: "f32[2]" = operator.mul(add_0, arg2)
    return (mul_0,)

# end
