"""PyTorch computes the same bits under the tracker. tests/gpu has the rest of the scenarios."""

from support.torch_scenarios import check_scenarios


def test_results_on_the_cpu_are_unchanged():
    names = ["training", "mixed_precision", "checkpointing", "data_loader", "ddp", "profiler"]
    check_scenarios("cpu", [*names, "shared_between_processes"])
