"""A `cuda:0` without a GPU. Its tensors have shapes and dtypes but no values, and all read as one.

Tensors on the CPU stay real, so data is loaded as usual. `install` cannot be undone: call it in
a process of its own.
"""

import traceback
from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode, unset_fake_temporarily
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
# Beside those that torch tags as depending on their data.
_WAITING = {"aten::bincount", "aten::masked_scatter", "aten::_unique2", "torchvision::nms"}


class WaitError(BaseException):
    """The host would have waited for the device. No `except Exception` may hide it."""


class Card(TorchDispatchMode):
    """Sends operators to the CPU or to the fake device, and notes where the host would wait."""

    def __init__(self):
        super().__init__()
        self.has_bf16, self.waits, self._may_wait = True, [], True

    @contextmanager
    def refusing_waits(self):
        self._may_wait = False
        try:
            yield
        finally:
            self._may_wait = True

    def wait(self, why):
        if not self._may_wait:
            raise WaitError(why)
        frames = [it for it in traceback.extract_stack() if "/torch/" not in it.filename]
        caller = [it for it in frames if it.filename != __file__][-1]
        self.waits.append(f"{why} in {caller.name}")

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        has_fakes = any(isinstance(it, FakeTensor) for it in tree_leaves((args, kwargs)))
        target = torch.device(kwargs.get("device") or "meta").type
        if not has_fakes and target != "cuda":
            with unset_fake_temporarily():
                return func(*args, **kwargs)
        if func is aten._to_copy.default and target == "cpu":
            self.wait("a copy to the host")  # or, if it does not block, a read that comes too early
            return _on_ones(func, args, kwargs)
        if func is aten._to_copy.default and not has_fakes:
            if not kwargs.get("non_blocking"):
                self.wait("a blocking copy to the device")
            with unset_fake_temporarily():
                like = func(args[0], **kwargs | {"device": torch.device("meta")})
            return _fake_like(like)
        if func is aten.copy_.default and args[0].device != args[1].device:
            if args[0].is_cpu or not (args[2:] and args[2]):
                self.wait("a blocking copy")
            return args[0]
        if func is aten._local_scalar_dense.default:
            self.wait("reading a number")
            return _on_ones(func, args, kwargs)
        if why := _hidden_wait(func, args):
            self.wait(why)
            if not func._schema.is_mutable:  # the result's shape may depend on values
                return tree_map_only(torch.Tensor, _fake_like, _on_ones(func, args, kwargs))
        if func._schema.name.startswith("aten::_fused_"):  # not all optimizers have a fake kernel
            assert all(it.is_cuda for it in tree_leaves(args) if isinstance(it, torch.Tensor))
            return None
        return func(*args, **kwargs)


def _fake_like(tensor):
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cuda:0")


def _on_ones(func, args, kwargs):
    """Run an operator on the CPU, with ones in place of the device's tensors."""
    with unset_fake_temporarily():
        args, kwargs = tree_map_only(
            FakeTensor, lambda it: torch.ones(it.shape, dtype=it.dtype), (args, kwargs)
        )
        return func(*args, **kwargs)


def _hidden_wait(func, args):
    """Why an operator's CUDA kernel makes the host wait, if it does."""
    name = func._schema.name
    if name in ("aten::index", "aten::index_put", "aten::index_put_", "aten::_index_put_impl_"):
        indices = [it for it in args[1] if it is not None]
        if any(it.is_cpu and it.ndim for it in indices):
            return "indices from the host"
        is_fill = name != "aten::index" and args[2].is_cpu and args[2].numel() == 1
        is_masked = any(it.dtype == torch.bool for it in indices)
        return "a boolean mask" if is_masked and not is_fill else None
    tags = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
    return name if name in _WAITING or tags & set(func.tags) else None


def _backward(loss):
    """Autograd's engine needs a driver. This gives a gradient to whatever the loss depends on."""
    pending, seen = [loss.grad_fn], {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
            if hasattr(node, "variable"):
                node.variable.grad = torch.empty_like(node.variable)


def install():
    """Give this process the device, and return its `Card`."""
    card = Card()

    class Marker:
        """An event or a stream, of a device that is always done."""

        def __init__(self, *args, **kwargs):
            pass

        record = wait = wait_event = wait_stream = __init__

        def query(self):
            return True

        def elapsed_time(self, end):
            return 0.0

        def synchronize(self):
            card.wait("synchronize")

    def no_numpy(tensor):
        raise TypeError("can't convert cuda:0 device type tensor to numpy.")

    properties = SimpleNamespace(name="Fake", major=8, minor=0, total_memory=2**34)
    vars(torch.cuda).update(
        Event=Marker,
        Stream=Marker,
        current_stream=Marker,
        synchronize=lambda device=None: card.wait("synchronize"),
        is_available=lambda: True,
        is_bf16_supported=lambda including_emulation=True: card.has_bf16,
        is_current_stream_capturing=lambda: False,
        current_device=lambda: 0,
        device_count=lambda: 1,
        get_device_properties=lambda device=None: properties,
        get_device_capability=lambda device=None: (8 if card.has_bf16 else 7, 0),
        _lazy_init=lambda: None,
    )
    torch.accelerator.is_available = lambda: True
    torch.Tensor.pin_memory = lambda tensor: tensor.clone()
    FakeTensor.tolist = lambda tensor: tensor.cpu().tolist()
    FakeTensor.numpy = no_numpy
    FakeTensorMode.avoid_device_init = True  # which it would conclude from `is_available`
    FakeTensorMode(allow_non_fake_inputs=True, allow_fallback_kernels=False).__enter__()
    torch.Tensor.backward = _backward
    return card.__enter__()
