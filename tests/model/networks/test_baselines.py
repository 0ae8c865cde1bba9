"""Each network, on a flat batch, against its equations written densely for one prefix."""

from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from torch import cat, sigmoid, softmax, stack, tanh
from torch.testing import assert_close

SESSIONS = [[3, 4, 3, 5, 5, 4, 3, 4, 9, 1, 2], [7, 8], [2, 2, 6, 1, 6, 0]]


def gru_step(gru, value, state):
    size = len(state)
    cell = torch.nn.GRUCell(len(value), size)
    cell.weight_ih, cell.bias_ih = gru.from_input.weight, gru.from_input.bias
    cell.weight_hh, cell.bias_hh.data = gru.from_state.weight, torch.zeros(3 * size)
    return cell(value, state)


def gru_states(gru, values):
    """From the state of zeros before the first value."""
    states = [torch.zeros(gru.from_state.in_features)]
    for value in values:
        states.append(gru_step(gru, value, states[-1]))
    return stack(states)


def additive(layer, rows, guide):
    return layer.importance(sigmoid(layer.from_row(rows) + layer.from_guide(guide)))[:, 0]


def self_attention(layer, rows, heads):
    parts = (part.view(len(rows), heads, -1).transpose(0, 1) for part in layer(rows).chunk(3, 1))
    return F.scaled_dot_product_attention(*parts, is_causal=True).transpose(0, 1).flatten(1)


def soft_attention(layer, rows):
    ages = layer.position.weight[: len(rows)].flip(0)
    fused = tanh(layer.from_click(rows) + layer.from_position(ages))
    gates = sigmoid(layer.gate_from_click(fused) + layer.gate_from_guide(rows.mean(0)))
    return layer.importance(gates)[:, 0] @ fused


def propagation(history):
    """D^-1 H B^-1 H^T, where an item in no hyperedge keeps its own vector."""
    incidence = torch.zeros(history.item_count, history.sessions.rows)
    incidence[history.sessions.indices.tolist(), history.sessions.owners()] = 1
    degree = incidence.sum(1)
    spread = incidence / incidence.sum(0) @ incidence.T
    return spread / degree.clamp(min=1)[:, None] + torch.diag(degree == 0)


def cell(layer, value):
    return tanh(layer.weight @ value + layer.bias)


def stmo(model, table, prefix):
    return table @ cell(model.current, table[prefix[-1]])


def stmp(model, table, prefix):
    return table @ (
        cell(model.general, table[prefix].mean(0)) * cell(model.current, table[prefix[-1]])
    )


def stamp(model, table, prefix):
    clicks, settings = table[prefix], model.settings
    mean, last = clicks.mean(0), clicks[-1]
    guide = {"general": mean, "last": last, "mixed": cat([mean, last])}[settings.attention]
    general = cell(model.general, mean + additive(model.attention, clicks, guide) @ clicks)
    return table @ (general * cell(model.current, last) if settings.last_click else general)


def gru4rec(model, table, prefix):
    return table @ gru_states(model.gru, table[prefix])[-1]


def narm(model, table, prefix):
    states = gru_states(model.gru, table[prefix])[1:]
    purpose = additive(model.attention, states, states[-1]) @ states
    return table @ model.decoder(cat([states[-1], purpose]))


def sr_gnn(model, table, prefix):
    items = sorted(set(prefix))
    path, nodes = [items.index(item) for item in prefix], table[items]
    edges = torch.zeros(len(items), len(items))
    for source, destination in pairwise(path):
        edges[source, destination] += 1
    incoming, outgoing = F.normalize(edges.T, p=1), F.normalize(edges, p=1)
    for _ in range(model.settings.layers):
        messages = cat([incoming @ model.along(nodes), outgoing @ model.against(nodes)], 1)
        nodes = stack([gru_step(model.gru, *pair) for pair in zip(messages, nodes, strict=True)])
    clicks = nodes[path]
    whole = additive(model.attention, clicks, clicks[-1]) @ clicks
    return table @ model.hybrid(cat([clicks[-1], whole]))


def lessr(model, table, prefix):
    items = sorted(set(prefix))
    path, nodes = [items.index(item) for item in prefix], table[items]

    def edge_order(layer, read, node):
        sources = [source for source, destination in pairwise(path) if destination == node]
        state = gru_states(layer.gru, read[sources])[-1]
        return layer.from_self(read[node]) + layer.from_predecessors(state)

    def shortcut(layer, read, node):
        earlier = read[list({source for at, source in enumerate(path) if node in path[at:]})]
        return softmax(additive(layer.attention, earlier, read[node]), 0) @ layer.value(earlier)

    for depth, layer in enumerate(model.layers):
        read, formula = model.norms[depth](nodes), shortcut if depth % 2 else edge_order
        added = stack([formula(layer, read, node) for node in range(len(items))])
        nodes = cat([model.activations[depth](added), nodes], 1)
    read = model.norms[-2](nodes)
    whole = model.from_whole(softmax(additive(model.attention, read, read[path[-1]]), 0) @ read)
    return table @ model.hybrid(model.norms[-1](cat([nodes[path[-1]], whole])))


def sasrec(model, table, prefix):
    clicks = table[prefix] * table.shape[1] ** 0.5 + model.position.weight[: len(prefix)]
    for block in model.blocks:
        clicks = clicks + self_attention(block.query_key_value, clicks, model.settings.heads)
        clicks = clicks + block.feed_forward(clicks)
    return table @ model.norm(clicks[-1])


def dhcn(model, table, prefix):
    step = propagation(model.history)
    layers = [step.matrix_power(depth) @ table for depth in range(model.settings.layers + 1)]
    table = stack(layers).mean(0)
    return table @ soft_attention(model.attention, table[prefix])


def cohhn(model, items, prefix):
    def membership(name):
        values = model.history.item_features[name]
        firsts = [[*values.row(item).tolist(), -1][0] + 1 for item in range(values.rows)]
        return F.one_hot(torch.tensor(firsts)).float()

    def gate(layer, own, first, second):
        weight = sigmoid(layer.gate(cat([own, first, second], 1)))
        return own + weight * first + (1 - weight) * second

    def pool(layer, links, table):
        return F.normalize((links > 0) * (table @ layer.importance).exp(), p=1) @ table

    level, category = membership("price_level"), membership("category")
    levels, categories = model.level_embedding.weight, model.category_embedding.weight
    for _ in range(model.settings.layers):
        around = propagation(model.history) @ items
        to_level = (
            pool(model.level_items, level.T, items),
            pool(model.level_categories, level.T @ category, categories),
        )
        to_category = (
            pool(model.category_levels, category.T @ level, levels),
            pool(model.category_items, category.T, items),
        )
        items = gate(model.item_gate, items, level @ levels, category @ categories) + around
        levels = gate(model.level_gate, levels, *to_level)
        categories = gate(model.category_gate, categories, *to_category)
    levels, guide = level @ levels, model.co_guide
    p = self_attention(model.query_key_value, levels[prefix], model.settings.heads)[-1]
    q = soft_attention(model.attention, items[prefix])
    c, j = tanh(guide.from_product(p * q)), tanh(guide.from_sum(p + q))
    r_p, r_q = sigmoid(guide.gates(cat([c, j]))).chunk(2)
    m_p = tanh(guide.for_price(cat([r_p * p, (1 - r_p) * q])))
    m_q = tanh(guide.for_interest(cat([r_q * q, (1 - r_q) * p])))
    return items @ ((q + m_p) * m_q) + levels @ ((p + m_q) * m_p)


@pytest.mark.parametrize(
    ("formula", "changes"),
    [
        (stmo, {}),
        (stmp, {}),
        (stamp, {}),
        (stamp, {"attention": "general"}),
        (stamp, {"attention": "last", "last_click": False}),
        (gru4rec, {}),
        (narm, {"hidden": 6}),
        (sr_gnn, {"layers": 2}),
        (lessr, {"layers": 4}),
        (sasrec, {"heads": 2}),
        (dhcn, {}),
        (dhcn, {"negatives": 5}),
        (cohhn, {}),
        (cohhn, {"negatives": 5}),
    ],
)
@torch.no_grad()
def test_a_network_follows_its_equations(made_up, formula, changes):
    history = made_up.history(made_up.sessions(30))
    model = made_up.model(formula.__name__.replace("_", "-"), history, "paper", **changes)
    for weights in model.parameters():  # No zero start may hide a term.
        weights.normal_(std=0.4)
    model.freeze()
    targets, clicked = made_up.every_prefix(SESSIONS), history.clicks_per_item > 0
    prefixes = [session[:stop] for session in SESSIONS for stop in range(1, len(session))]
    expected = stack([formula(model, model.item_embedding.rows(None), each) for each in prefixes])
    scores = made_up.scores(model, targets)
    assert_close(scores[:, clicked], expected[:, clicked], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("name", "layers"), [("dhcn", 2), ("cohhn", 1), ("cohhn", 2)])
@torch.no_grad()
def test_a_sample_of_items_is_embedded_as_all_are(made_up, name, layers):
    model = made_up.model(name, made_up.history(made_up.sessions(30)), layers=layers)
    model.freeze()
    items = torch.tensor([1, 5, 17])
    assert_close(model.embed(items), model.embed(None)[items])
