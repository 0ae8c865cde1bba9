"""MGMI-CEHCN equation by equation, in float32, with padding and an item-item matrix.

It reads the weights of the tuned network. Tests hold that network to it, and `paper_step.py`
times the two.
"""

import numpy as np
import torch
import torch.nn.functional as F

from mgmi.features.dataset.targets import CONTEXT
from mgmi.features.ranking.neighbours import Search, find_neighbours


def sparse(rows, columns, values, shape):
    places = torch.tensor(np.stack([rows, columns]))
    values = torch.tensor(values, dtype=torch.float32)
    return torch.sparse_coo_tensor(places, values, shape, check_invariants=True).coalesce()


def padded(rows):
    """(rows, longest) entries, and which of them are real."""
    real = torch.arange(int(rows.lengths.max())) < torch.tensor(rows.lengths)[:, None]
    entries = torch.zeros(real.shape, dtype=torch.long)
    entries[real] = torch.tensor(rows.indices).long()
    return entries, real


def item_matrix(history):
    """D^-1 H B^-1 H^T. An item in no hyperedge keeps its own vector."""
    edges, count = history.session_items, history.item_count
    degree, owners = np.bincount(edges.indices, minlength=count), edges.owners()
    left = sparse(edges.indices, owners, 1 / degree[edges.indices], (count, edges.rows))
    right = sparse(owners, edges.indices, 1 / edges.lengths[owners], (edges.rows, count))
    alone = np.flatnonzero(degree == 0)
    identity = sparse(alone, alone, np.ones(len(alone)), (count, count))
    return (torch.sparse.mm(left, right) + identity).coalesce()


class PlainMgmi:
    def __init__(self, network):
        self.weights, self.settings = dict(network.named_parameters()), network.settings
        self.history = history = network.graph_history
        self.matrix = item_matrix(history)
        self.features = []
        for name in ("price_level", "category"):
            values, real = padded(history.item_features[name])
            nodes = (values + 1) * real  # Node 0 is "unknown".
            real[:, 0] = True
            self.features.append((nodes, real))

        # The stored sessions: the mean over each one's latest clicks, and its earlier neighbours.
        sessions, numbers = history.sessions, np.arange(history.sessions.rows)
        from_end = sessions.offsets[1:][sessions.owners()] - np.arange(len(sessions.indices))
        latest = sessions.keep(from_end <= CONTEXT)
        owners, shape = latest.owners(), (sessions.rows, history.item_count)
        self.session_means = sparse(owners, latest.indices, 1 / latest.lengths[owners], shape)
        self.stored_links = self.links(latest, numbers)
        self.refresh()

    def links(self, prefixes, before):
        """Rows of the line graph's A, and of its D with the self loop."""
        count = self.settings.neighbours
        search = Search(count, recent=10 * count, jaccard=True)
        sessions, weights = find_neighbours(self.history, prefixes, before, search)
        rows = np.repeat(np.arange(prefixes.rows), count)
        shape = (prefixes.rows, self.history.sessions.rows)
        degree = torch.tensor(1 + weights.sum(1, keepdims=True))
        return sparse(rows, sessions.ravel(), weights.ravel(), shape), degree

    @torch.no_grad()
    def refresh(self):
        """Layers 1 and up of the stored sessions are a cache, with no gradient."""
        links, degree = self.stored_links
        layer, self.cached_layers = torch.sparse.mm(self.session_means, self.gamma()), []
        for _ in range(self.settings.line_layers - 1):
            layer = (layer + torch.sparse.mm(links, layer)) / degree
            self.cached_layers.append(layer)

    def gamma(self):
        w, views = self.weights, []
        own = w["item_embedding.weight"]
        for number, (nodes, real) in enumerate(self.features):
            vectors = w[f"granularity.views.{number}.embedding.weight"][nodes]
            logits = vectors @ w[f"granularity.views.{number}.attention.weight"][0]
            alpha = logits.masked_fill(~real, -torch.inf).softmax(1)  # Eq. 8
            views.append((alpha[..., None] * vectors).sum(1))  # Eq. 7
        price, category = views
        names = ("item_gate", "view_gates.0", "view_gates.1")
        gate = torch.cat([w[f"granularity.{name}.weight"] for name in names], 1)
        omega = torch.sigmoid(torch.cat([own, price, category], 1) @ gate.T)  # Eq. 9
        blended = own + omega * price + (1 - omega) * category  # Eq. 10
        return blended + torch.sparse.mm(self.matrix, own)

    def convolve(self, gamma):
        layers = [gamma]
        for _ in range(self.settings.layers):
            layers.append(torch.sparse.mm(self.matrix, layers[-1]))  # Eq. 11
        return sum(layers) / len(layers)

    def interests(self, clicks, real):
        w, (count, length, dim) = self.weights, clicks.shape
        size, channels = dim // self.settings.heads, []
        so_far = torch.ones(length, length, dtype=torch.bool).tril()
        projections = w["interests.query_key_value.weight"].view(3, -1, size, dim)
        for head in range(self.settings.heads):
            query, key, value = (clicks @ matrix.T for matrix in projections[:, head])
            logits = (query @ key.mT / size**0.5).masked_fill(~so_far, -torch.inf)
            attended = logits.softmax(2) @ value  # Eq. 13
            of_state = [
                w[f"interests.gru.{name}_from_state"][head] for name in ("gates", "proposal")
            ]
            stacked = torch.cat([w["interests.gru.from_input"][head], torch.cat(of_state, 1)])
            for_reset, for_update, for_proposal = stacked.chunk(3, 1)
            state = torch.zeros(count, size)
            for step in range(length):
                now = attended[:, step]
                reset = torch.sigmoid(torch.cat([now, state], 1) @ for_reset)  # Eq. 15
                update = torch.sigmoid(torch.cat([now, state], 1) @ for_update)  # Eq. 16
                proposal = torch.tanh(torch.cat([now, state * reset], 1) @ for_proposal)  # Eq. 17
                following = (1 - update) * state + update * proposal  # Eq. 18
                state = torch.where(real[:, step, None], following, state)
            channels.append(state)
        states = torch.stack(channels, 1)
        hidden = torch.tanh(self.linear("interests.importance_hidden", states))
        beta = self.linear("interests.importance", hidden).softmax(1)  # Eq. 19-20
        return self.linear("interests.project", (beta * states).sum(1))

    def global_embedding(self, clicks, real, interest):
        reversed_positions = (real.sum(1, keepdim=True) - 1 - torch.arange(real.shape[1])) * real
        positions = self.weights["attention.position.weight"][reversed_positions]
        fused = torch.tanh(
            self.linear("attention.from_click", clicks)
            + self.linear("attention.from_position", positions)
        )
        gates = torch.sigmoid(
            self.linear("attention.gate_from_click", fused)
            + self.linear("attention.gate_from_guide", interest)[:, None]
        )
        shares = self.linear("attention.importance", gates) * real[..., None]  # Eq. 21
        return (shares * fused).sum(1)  # Eq. 22

    def local_embedding(self, gamma, items, real, targets):
        links, degree = self.links(targets.prefixes(), targets.sessions)
        layers = [(gamma[items] * real[..., None]).sum(1) / real.sum(1, keepdim=True)]
        linked = [torch.sparse.mm(torch.sparse.mm(links, self.session_means), gamma)]
        linked += [torch.sparse.mm(links, layer) for layer in self.cached_layers]
        for neighbours in linked:
            layers.append((layers[-1] + neighbours) / degree)
        return sum(layers) / len(layers)

    def linear(self, name, values):
        return F.linear(values, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def forward(self, targets):
        """Scores, and the global and local session embeddings."""
        items, real = padded(targets.prefixes())
        gamma = self.gamma()
        table = self.convolve(gamma)
        whole = self.global_embedding(table[items], real, self.interests(table[items], real))
        local = self.local_embedding(gamma, items, real, targets)
        return (whole + local) @ table.T, whole, local  # Eq. 23

    def loss(self, targets):
        scores, whole, local = self.forward(targets)
        shuffled = whole[torch.randperm(whole.shape[0])][:, torch.randperm(whole.shape[1])]
        agreement, chance = (whole * local).sum(1), (shuffled * local).sum(1)
        contrast = -F.logsigmoid(agreement) - F.logsigmoid(-chance)  # Eq. 25
        recommendation = F.cross_entropy(scores, torch.tensor(targets.items).long())  # Eq. 24
        return recommendation + self.settings.kappa * contrast.mean()
