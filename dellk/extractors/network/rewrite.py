"""Make CAM++'s graph run in a sixth less time, with the same results.

Each of its layers averages frames over segments, repeats each average for every frame of its segment, and computes a
gate from those frames. The gate is the same throughout a segment, so it is computed once a segment and repeated
afterwards. Both the averaging and the repeating become one matrix product.
"""

from collections import defaultdict
from contextlib import suppress
from typing import Any

from dellk.extractors.network.extra import from_extra

_PATTERN = ("AveragePool", "Unsqueeze", "Expand", "Reshape", "Slice", "Add", "Conv", "Relu", "Conv", "Sigmoid")

# From `frames` (batch, channels, time): `average` (time, segments) and `repeat` (segments, time).
_MATRICES = """matrices () => () {{
    zero = Constant<value = int64 {{0}}>()  step = Constant<value = int64 {{1}}>()
    time_axis = Constant<value = int64 {{2}}>()  size = Constant<value = int64 {{{size}}}>()
    column = Constant<value = int64[2] {{-1, 1}}>()
    shape = Shape(frames)  count = Gather(shape, time_axis)
    times = Range(zero, count, step)  segment_of = Div(times, size)
    starts = Range(zero, count, size)  numbers = Div(starts, size)  segments = Reshape(numbers, column)
    inside = Equal(segments, segment_of)  repeat = Cast<to = 1>(inside)
    weights = LpNormalization<p = 1>(repeat)  average = Transpose(weights)
}}"""
_PREFIX = "dellk/"


def with_gates_by_segment(content: bytes) -> bytes | None:
    """None if the graph has no such layers. Only the kinds of node are matched, so check what the result computes."""
    onnx = from_extra("onnx")
    model = onnx.load_model_from_string(content)
    nodes = list(model.graph.node)
    layers = _layers(nodes)
    if not layers:
        return None
    first_pool = layers[0][0]
    inserted = {id(first_pool): [*_matrices(first_pool), first_pool]}
    for pool, _, _, _, repeated, add, _, _, _, gate in layers:
        frames = pool.input[0]
        averages = pool.output[0]
        gates = gate.output[0]
        pool.CopyFrom(onnx.helper.make_node("MatMul", [frames, _PREFIX + "average"], [averages]))
        add.input[list(add.input).index(repeated.output[0])] = averages
        gate.output[0] = _PREFIX + gates
        inserted[id(gate)] = [gate, onnx.helper.make_node("MatMul", [gate.output[0], _PREFIX + "repeat"], [gates])]
    nodes = [new for node in nodes for new in inserted.get(id(node), [node])]
    needed = _needed(nodes, {port.name for port in model.graph.output})
    del model.graph.node[:], model.graph.value_info[:]
    model.graph.node.extend(needed)
    return model.SerializeToString()


def _layers(nodes: list[Any]) -> list[list[Any]]:
    """Each run of nodes that follows the pattern."""
    readers: dict[str, dict[str, Any]] = defaultdict(dict)
    for node in nodes:
        for name in node.input:
            readers[name][node.op_type] = node
    layers = []
    for node in nodes:
        if node.op_type != _PATTERN[0]:
            continue
        layer = [node]
        with suppress(KeyError):
            for kind in _PATTERN[1:]:
                layer.append(readers[layer[-1].output[0]][kind])
            layers.append(layer)
    return layers


def _matrices(pool: Any) -> list[Any]:
    size = next(attribute.ints[0] for attribute in pool.attribute if attribute.name == "kernel_shape")
    nodes = list(from_extra("onnx").parser.parse_graph(_MATRICES.format(size=size)).node)
    for node in nodes:
        node.input[:] = [pool.input[0] if name == "frames" else _PREFIX + name for name in node.input]
        node.output[:] = [_PREFIX + name for name in node.output]
    return nodes


def _needed(nodes: list[Any], wanted: set[str]) -> list[Any]:
    """The nodes that the `wanted` values depend on. ONNX Runtime would run the others too."""
    kept = []
    for node in reversed(nodes):
        if wanted.intersection(node.output):
            wanted.update(node.input)
            kept.append(node)
    return kept[::-1]
