"""What a model needs to run on the meta device, whose tensors have shapes and no values."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from ksweep._worker.protocol import Message, Refusal, users_traceback
from ksweep._worker.structures import map_tensors, tensors_in
from ksweep._worker.tensors import Tensor, is_inexact

MOST_ELEMENTS = 2**24


class KnownValues:
    """The CPU's copies of integer and boolean meta tensors, where no weight had a part in them.

    Models branch on their masks and positions, and indices have a range.
    """

    def __init__(self) -> None:
        self._copies = WeakTensorKeyDictionary()

    def values_of(self, tensor: Tensor) -> Tensor | None:
        return self._copies.get(tensor) if tensor.is_meta else tensor

    def call(self, function: Any, args: Any, kwargs: Message) -> Any:
        is_known = all(self.values_of(t) is not None for t in tensors_in((args, kwargs)))
        try:
            result = function(*args, **kwargs)
        except (RuntimeError, NotImplementedError) as error:
            if is_known:
                return map_tensors(self._to_meta, self._on_the_cpu(function, args, kwargs))
            if "meta" not in str(error).lower() and "data" not in str(error):
                raise
            raise Refusal(
                f"{function.name()} cannot run on meta tensors, which have no values; capture "
                f"with --device cpu or cuda\n{users_traceback(error)}"
            ) from error
        made = tensors_in(result)
        is_small = all(t.is_meta and not is_inexact(t) and t.numel() <= MOST_ELEMENTS for t in made)
        if is_known and made and is_small and "empty" not in function.name():
            for tensor, copy in zip(made, tensors_in(self._on_the_cpu(function, args, kwargs))):
                self._copies[tensor] = copy
        elif function._schema.is_mutable:
            self._forget(made)
        return result

    def _on_the_cpu(self, function: Any, args: Any, kwargs: Message) -> Any:
        args, kwargs = map_tensors(self.values_of, (args, kwargs))
        return function(*args, **kwargs | ({"device": "cpu"} if kwargs.get("device") else {}))

    def _to_meta(self, copy: Tensor) -> Tensor:
        tensor = copy.to("meta")
        self._copies[tensor] = copy
        return tensor

    def _forget(self, written: list[Tensor]) -> None:
        """With every view of their memory."""
        stale = {self._copies[t].untyped_storage().data_ptr() for t in written if t in self._copies}
        for tensor, copy in list(self._copies.items()) if stale else ():
            if copy.untyped_storage().data_ptr() in stale:
                del self._copies[tensor]


class Literals(TorchFunctionMode):
    """`torch.tensor` would lose its values. A lone number, as an optimizer's step, stays put."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Message | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is not torch.tensor or tensors_in(args) or kwargs.get("requires_grad"):
            return function(*args, **kwargs)
        made = function(*args, **kwargs | {"device": "cpu"})
        return made.to(kwargs.get("device") or ("meta" if made.dim() else "cpu"))


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    aten, given = torch.ops.aten, (query, key, value)
    if query.dim() != 4 or query.size(-1) != value.size(-1):
        options = {"scale": scale} | ({"enable_gqa": True} if enable_gqa else {})
        plain = aten._scaled_dot_product_attention_math
        return plain(*given, attn_mask, dropout_p, is_causal, **options)[0]
    fused = aten._scaled_dot_product_flash_attention_for_cpu
    return fused(*given, dropout_p, is_causal, attn_mask=attn_mask, scale=scale)[0]


@contextlib.contextmanager
def fused_attention() -> Iterator[None]:
    """On meta, PyTorch would take attention apart into products, as no real device does."""
    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        library.impl("scaled_dot_product_attention", _attention, "AutogradMeta")
    try:
        yield
    finally:
        library._destroy()
