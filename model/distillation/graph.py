"""A student as an ONNX graph, which answers one session in each call."""

from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray

from mgmi.features.dataset.csr import Csr, offsets_of
from mgmi.model.distillation.lessons import CLICKS
from mgmi.model.distillation.student import AGES, BIAS_SCALE, SCALE, Student

GRAPH = """
<ir_version: 8, opset_import: ["": 18], producer_name: "mgmi">
recommend (int64[clicks] items, int64[excluded] exclude, int64[1] k)
    => (int64[found] best, float[found] scores)
{{
    is_known = GreaterOrEqual(items, zero)
    known = Compress(items, is_known)
    count = Shape(known)
    informed = Greater(count, zero)
    every = If(informed) <
        then_branch = answer () => (float[catalogue] logits) {{ {student} }},
        else_branch = fall_back () => (float[catalogue] selling) {{
            selling = Identity(bestsellers)
        }}
    >
    unwanted = Concat<axis = 0>({unwanted})
    is_item = GreaterOrEqual(unwanted, zero)
    ruled_out = Compress(unwanted, is_item)
    ruled_out_count = Shape(ruled_out)
    nevers = Expand(never, ruled_out_count)
    allowed = ScatterElements(every, ruled_out, nevers)
    depth = Min(k, item_count)
    top_scores, top = TopK(allowed, depth)
    passes = Greater(top_scores, never)
    best = Compress(top, passes)
    scores = Compress(top_scores, passes)
}}
"""

STUDENT = """
    {context}
    length = Shape(context)
    bytes = Gather(click_bytes, context)
    steps = Gather(click_steps, context)
    numbers = Cast<to = 1>(bytes)
    clicks = Mul(numbers, steps)
    mean = ReduceMean(clicks, zero)
    last = {last}
    like_last = Mul(clicks, last)
    like_mean = Mul(clicks, mean)
    inputs = Concat<axis = 1>(clicks, like_last, like_mean)

    band = Min(length, most_ages)
    of_band = Gather(by_place, band)
    of_ages = Squeeze(of_band, zero)
    start = Neg(length)
    by_age = {by_age}
    sums = Gemm(inputs, from_click, by_age)
    hidden = Relu(sums)
    weight_logits = MatMul(hidden, to_weight)
    weights = Sigmoid(weight_logits)
    boosts = MatMul(hidden, to_boost)
    total = MatMul(weights, clicks)
    direction = LpNormalization(total)

    query, query_step, query_zero = DynamicQuantizeLinear(direction)
    products = MatMulInteger(query, key_bytes, query_zero)
    counted = Cast<to = 1>(products)
    scale = Gather(scales, band)
    query_scale = Mul(query_step, scale)
    scaled = Mul(counted, query_scale)
    matched = Mul(scaled, key_steps)
    biased = Add(matched, bias)
    logits = ScatterElements<reduction = "add">(biased, context, boosts)
"""

FOR_CLICKS = {
    "context": "context = Slice(known, earliest, end)",
    "last": "Gather(clicks, minus_one)",
    "by_age": "Slice(of_ages, start, end)",
}
FOR_BASKETS = {
    "context": "context = Unique(known)",
    "last": "Identity(mean)",
    "by_age": "Gather(of_ages, minus_one)",
}

KEY_LEVELS = 63
"""AVX2 adds two products of bytes in 16 bits, which keys of the full 8 bits would overflow."""


@torch.no_grad()
def to_onnx(
    student: Student, bestsellers: NDArray[np.float32], order: NDArray[np.int64]
) -> onnx.ModelProto:
    """Write `Student.forward`, the scores of all items and the choice of the best as one graph.

    Its item `n` is the student's `order[n]`. The item tables become bytes, since reading the keys
    is most of an answer's time.
    """
    baskets, width = student.history.baskets, student.width
    text = GRAPH.format(
        student=STUDENT.format(**FOR_BASKETS if baskets else FOR_CLICKS),
        unwanted="exclude, items" if baskets else "exclude",
    )
    keys, bias = student.keys[order, :-1], student.keys[order, -1] * BIAS_SCALE
    key_bytes, key_steps = quantised(keys, KEY_LEVELS)
    click_bytes, click_steps = quantised(keys + student.as_click[order], 127)
    from_click = student.from_click.weight.T.clone()
    from_click[width:] *= SCALE
    # These two are read by a session's length, from 1, and the ages then run oldest first.
    bands = (torch.arange(AGES + 1) - 1).clamp(min=0)
    ages = torch.arange(CLICKS).flip(0).clamp(max=AGES - 1)
    constants: dict[str, Any] = {
        "key_bytes": key_bytes.T,
        "key_steps": key_steps[:, 0],
        "bias": bias,
        "click_bytes": click_bytes,
        "click_steps": click_steps,
        "from_click": from_click,
        "by_place": student.by_place.view(AGES, AGES, -1)[bands][:, ages],
        "to_weight": student.terms.weight[0],
        "to_boost": student.terms.weight[1],
        "scales": SCALE * student.log_scales.exp()[bands],
        "bestsellers": bestsellers[order],
        "never": np.float32(-np.inf),
        "item_count": [len(keys)],
        "most_ages": [AGES],
        "zero": [0],
        "minus_one": [-1],
    }
    if not baskets:
        constants |= {"earliest": [-CLICKS], "end": [np.iinfo(np.int64).max]}
    model = onnx.parser.parse_model(text)
    for name, values in constants.items():
        array = values.detach().numpy() if isinstance(values, torch.Tensor) else np.asarray(values)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def quantised(table: torch.Tensor, levels: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return bytes from -`levels` to `levels`, and what 1 stands for in each row."""
    steps = table.abs().amax(1, keepdim=True).clamp(min=1e-12) / levels
    return (table / steps).round().to(torch.int8), steps


def best_items(model: bytes, order: NDArray[np.int64], sessions: Csr, k: int) -> Csr:
    """Ask a graph for each session's list. Both are in the numbers that `order` holds."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    network, numbers = onnxruntime.InferenceSession(model, options), np.argsort(order)
    rules = {"exclude": np.empty(0, np.int64), "k": np.array([k])}
    lists = [
        network.run(["best"], {"items": numbers[sessions.row(row)], **rules})[0]
        for row in range(sessions.rows)
    ]
    offsets = offsets_of(np.array([len(each) for each in lists]))
    return Csr(offsets, order[np.concatenate(lists)].astype(np.int32))
