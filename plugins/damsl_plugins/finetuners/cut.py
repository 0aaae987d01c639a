"""Cuts a network in two at a named submodule."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

from torch import Tensor, fx, nn

from damsl_registry import UserError
from damsl_registry.contracts import Backbone

ADVICE = "Use the fine-tuner `full`, `linear` or `ridge` with this backbone."


@dataclass(frozen=True)
class Cut:
    """Two graphs that, run one after the other on the network or a copy, equal its `forward`."""

    trunk: fx.Graph
    tail: fx.Graph

    def tail_parts(self, network: nn.Module) -> tuple[list[nn.Module], list[nn.Parameter]]:
        """The modules that the tail calls, and all the parameters that it uses."""
        called = [n.target for n in self.tail.nodes if n.op == "call_module"]
        modules = [network.get_submodule(str(name)) for name in called]
        read = {n.target for n in self.tail.nodes if n.op == "get_attr"}
        inside = {id(p) for module in modules for p in module.parameters()}
        named = network.named_parameters()
        return modules, [p for name, p in named if name in read or id(p) in inside]


_cuts: WeakKeyDictionary[Backbone, Cut] = WeakKeyDictionary()


class Runner(fx.Interpreter):
    """Runs a graph on a network's own modules. Slow to make, so keep it."""

    def __init__(self, graph: fx.Graph, network: nn.Module) -> None:
        super().__init__(network, graph=graph)
        self.extra_traceback = False

    def __call__(self, inputs: Tensor) -> Tensor:
        output = self.run(inputs, enable_io_processing=False)
        self.env.clear()
        return output


def cut(backbone: Backbone) -> Cut:
    if backbone not in _cuts:
        _cuts[backbone] = _cut(backbone, backbone.tail_start or "")
    return _cuts[backbone]


class _ShallowTracer(fx.Tracer):
    """Looks only inside the modules that contain the start of the tail."""

    def __init__(self, start: str) -> None:
        super().__init__()
        self.start = start

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return not self.start.startswith(f"{module_qualified_name}.")


def _cut(backbone: Backbone, start: str) -> Cut:
    training = backbone.training
    try:
        nodes = list(_ShallowTracer(start).trace(backbone.eval()).nodes)
    except Exception as error:
        raise UserError(f"The backbone cannot be cut at '{start}': {error!r}. {ADVICE}") from error
    finally:
        backbone.train(training)
    inside = [
        index
        for index, node in enumerate(nodes)
        if node.op == "call_module" and f"{node.target}.".startswith(f"{start}.")
    ]
    at = inside[0] if inside else 1
    before, after = nodes[:at], nodes[at:]
    crossing = {source for node in after for source in node.all_input_nodes} - set(after)
    if len(crossing) != 1 or (start and not inside):
        raise UserError(f"No single tensor enters the backbone's tail at '{start}'. {ADVICE}")
    (hidden,) = crossing
    trunk, tail = fx.Graph(), fx.Graph()
    copies: dict[fx.Node, fx.Node] = {}
    for node in before:
        copies[node] = trunk.node_copy(node, copies.__getitem__)
    trunk.output(copies[hidden])
    copies = {hidden: tail.placeholder("hidden")}
    for node in after:
        copies[node] = tail.node_copy(node, copies.__getitem__)
    return Cut(trunk, tail)
