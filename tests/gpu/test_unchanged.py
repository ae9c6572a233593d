"""On a card, each part of PyTorch has the same results and the same memory under the tracker.

The tracker's totals equal the allocator's afterwards, and it calls nothing leaked that is not.
"""

import pytest

from support.torch_scenarios import check_scenarios

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    "scenario",
    [
        "compiled",
        "compiled_with_graphs",
        "shared_between_processes",
        "graph_capture",
        "ddp",
        "fully_shard",
        "mixed_precision checkpointing data_loader",
        "mem_pool mem_pool_with_own_allocator",
        "pluggable_allocator",
        "memory_history profiler",
    ],
)
def test_pytorch_is_unchanged(scenario):
    check_scenarios("cuda:0", scenario.split())


def test_fsdp_is_unchanged_and_leaves_its_flat_parameter_in_a_cycle():
    check_scenarios("cuda:0", ["fsdp"], also="leaked")


@pytest.mark.parametrize("setting", ["expandable_segments:True", "backend:cudaMallocAsync"])
def test_a_capture_is_unchanged_under_the_other_allocators(setting):
    check_scenarios("cuda:0", ["graph_capture"], PYTORCH_CUDA_ALLOC_CONF=setting)


@pytest.mark.parametrize("library", ["cupy", "jax"])
def test_sharing_tensors_with_another_library(library, require):
    require(library)
    check_scenarios("cuda:0", [library], also="unknown")  # Their pools do not show who has what.
