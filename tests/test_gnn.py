import torch

from damsl_plugins.heads import GnnOptions
from damsl_plugins.heads.gnn import Gnn
from damsl_registry.conformance.toys import scored_task, toy_labels


def transcription(head, task):
    """The paper's equations, one node and one pair at a time."""
    scores = torch.cat([task.support_scores, task.query_scores], 1)[0]
    scores = (scores - scores.mean(0)) / (scores.var(0, correction=0) + 1e-5).sqrt()
    slots = [*task.one_hot[0], *[torch.full([3], 1 / 3)] * task.query_scores.shape[1]]
    projected = head.project[0](scores[None])[0]
    nodes = [torch.cat([*row, slot]) for row, slot in zip(projected, slots, strict=True)]

    def convolution(layer):
        outputs = []
        for i, node in enumerate(nodes):
            others = nodes[:i] + nodes[i + 1 :]
            edges = torch.cat(
                [layer.edge((node - other).abs()[None])[0] for other in others]
            )  # (2)
            neighbours = sum(a * other for a, other in zip(edges.softmax(0), others, strict=True))
            own, rest = layer.convolve.lin_root, layer.convolve.lin_rel
            outputs.append(own.weight @ node + rest.weight @ neighbours + rest.bias)  # (1)
        return torch.stack(outputs)

    for layer, norm, activation in head.hidden:
        added = activation(norm(convolution(layer)[None])[0])
        nodes = [torch.cat(pair) for pair in zip(nodes, added, strict=True)]
    return convolution(head.last)[task.n_support :]


def test_the_gnn_equals_the_papers_equations(monkeypatch):
    monkeypatch.setattr("damsl_plugins.heads.gnn.PAIRS_AT_ONCE", 7)
    torch.manual_seed(0)
    task = scored_task(*toy_labels(3, 2, 4), n_source=2, features=False)
    head = Gnn(GnnOptions(), task.layout)
    with torch.no_grad():
        for _ in range(40):  # Moves the batch-norm statistics off their start.
            head(task)
        head.eval()
        assert head.last.adjacency(torch.randn(1, 10, 99))[0, 0, 1:].std() > 0.01
        torch.testing.assert_close(head(task)[0], transcription(head, task), rtol=1e-4, atol=1e-4)
