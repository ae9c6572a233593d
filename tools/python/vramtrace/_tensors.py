"""Finds the memory of tensors, models and optimizers, without importing torch."""

import sys
from collections import deque
from typing import Any

_INNER_TENSORS = {
    "torch.sparse_coo": ("_indices", "_values"),
    "torch.sparse_csr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_bsr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_csc": ("ccol_indices", "row_indices", "values"),
    "torch.sparse_bsc": ("ccol_indices", "row_indices", "values"),
}


def _start_of(tensor: Any) -> int:
    """Asking for its storage would leave a new Python object in the graph."""
    try:
        return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())
    except (RuntimeError, TypeError):  # It has no memory of its own.
        return 0


def addresses_of(subject: object) -> list[int]:
    """Where the blocks start of a tensor, module or optimizer, or of those in a container."""
    torch = sys.modules.get("torch")
    if torch is None:
        return []
    found: set[int] = set()
    seen: dict[int, object] = {}  # It keeps them alive, so that no id is used twice.
    work: list[Any] = [subject]
    while work:
        item = work.pop()
        if id(item) in seen:
            continue
        seen[id(item)] = item
        if isinstance(item, torch.Tensor):
            if names := _INNER_TENSORS.get(str(item.layout)):
                work += [getattr(item, name)() for name in names]
            elif hasattr(item, "__tensor_flatten__"):
                work += [getattr(item, name) for name in item.__tensor_flatten__()[0]]
            else:
                found.add(_start_of(item))
        elif isinstance(item, torch.nn.Module):
            work += [*item.parameters(), *item.buffers()]
        elif isinstance(item, torch.optim.Optimizer):
            work += item.state.values()
        elif isinstance(item, dict):
            work += item.values()
        elif isinstance(item, list | tuple | set | deque):
            work += item
    return sorted(address for address in found if address > 0)
