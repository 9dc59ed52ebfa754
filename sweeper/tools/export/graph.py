"""From a torch model to an ONNX graph with a dynamic batch axis."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import onnx
import torch
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.rules.common import remove_optional_bias_from_conv_rule
from torch import Tensor, nn

from sweeper.base.errors import SweeperError

_OPSET = 18
# The optimiser's time is quadratic in a graph's nodes, and onnxruntime optimises on loading too.
_MOST_OPTIMISED_NODES = 5000
_QUIET_LOGGERS = ("torch.onnx", "torch.export", "onnxscript", "onnx_ir")

LastSteps = Callable[[Any], dict[str, Tensor]]


class _WithLastSteps(nn.Module):
    def __init__(self, network: nn.Module, last_steps: LastSteps) -> None:
        super().__init__()
        self.network, self._last_steps = network, last_steps

    def forward(self, batch: Tensor) -> tuple[Tensor, ...]:
        return tuple(self._last_steps(self.network(batch)).values())


def to_onnx(
    network: nn.Module, last_steps: LastSteps, example: Tensor, input_name: str
) -> onnx.ModelProto:
    """Export a network and the steps after it. `example` has several samples, as torch would take
    a batch of one for a constant."""
    for name in _QUIET_LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        names = [*last_steps(network(example))]
        try:
            program = torch.onnx.export(
                _WithLastSteps(network, last_steps).eval(),
                (example,),
                input_names=[input_name],
                output_names=names,
                opset_version=_OPSET,
                dynamic_shapes=({0: "batch"},),
                dynamo=True,
                optimize=False,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise SweeperError(f"torch cannot export this model to ONNX: {cause}") from None
    assert program is not None
    _optimise(program)
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]  # stack traces, with the paths of this machine
    return model


def _optimise(program: torch.onnx.ONNXProgram) -> None:
    """Simplify the graph in place; a large one only as far as it must be to load."""
    if len(program.model.graph) <= _MOST_OPTIMISED_NODES:
        program.optimize()
        return
    # The exporter gives a Conv3d without a bias one of zeros, in a shape that onnxruntime refuses.
    optimizer.fold_constants(program.model)
    rewriter.rewrite(program.model, [remove_optional_bias_from_conv_rule])


def with_tail(model: onnx.ModelProto, text: str) -> onnx.ModelProto:
    """Feed a model's outputs to a graph in ONNX's text form. They stay outputs too."""
    graph = onnx.compose.add_prefix_graph(
        onnx.parser.parse_graph(text), "tail_", rename_inputs=False, rename_outputs=False
    )
    tail = onnx.helper.make_model(
        graph, ir_version=model.ir_version, opset_imports=model.opset_import
    )
    own = [output.name for output in model.graph.output]
    links = list(zip(own, (port.name for port in graph.input), strict=True))
    merged = onnx.compose.merge_models(model, tail, links)
    merged.graph.output.extend(model.graph.output)
    return merged
