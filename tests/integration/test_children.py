"""Child processes inherit the shim. Each keeps to its own files, or has none."""

from support.tracking import MIB, track


def test_a_child_that_never_allocates_leaves_no_files():
    source = """
        import os, subprocess, sys, torch

        tensor = torch.empty(1 << 20)
        subprocess.run("true | cat", shell=True, check=True)
        subprocess.run([sys.executable, "-c", "pass"], check=True)
        if os.fork() == 0:
            os._exit(0)
        os.wait()
        print(os.getpid())
    """
    run = track(source)
    assert [process["pid"] for process in run.report.json["processes"]] == [run.printed]
    assert len([path for path in run.folder.iterdir() if path.is_dir()]) == 1


def test_a_forked_child_does_not_disturb_its_parents_record():
    source = """
        import json, os, sys, torch

        kept, children = [], []
        def train_fold():
            kept.append(torch.empty(1 << 20, dtype=torch.uint8))
            child = os.fork()
            if child == 0:
                kept[:] = [torch.empty(7 << 20, dtype=torch.uint8)]
                sys.exit(0)  # Unwinds through the fold, and runs the exit handlers.
            assert os.waitpid(child, 0)[1] == 0
            children.append(child)

        for _ in range(2):
            train_fold()
        print(json.dumps({"parent": os.getpid(), "children": children}))
    """
    run = track(source, fold="train_fold")
    # Folders are named HOST-PID.
    writers = {int(path.name.split("-")[-1]) for path in run.folder.iterdir() if path.is_dir()}
    assert writers == {run.printed["parent"], *run.printed["children"]}

    parent = run.report.process
    assert parent["pid"] == run.printed["parent"]
    assert parent["complete"]
    assert len(parent["folds"]) == 2
    assert [(f["bytes"], f["bytes_per_fold"]) for f in parent["findings"]] == [(2 * MIB, MIB)]


def test_data_loader_workers_work_and_add_nothing_to_the_trainer():
    source = """
        import torch
        from torch.utils.data import DataLoader, TensorDataset

        data = TensorDataset(torch.arange(1000))
        kept = []
        def train_fold():
            kept.append(torch.empty(1 << 20, dtype=torch.uint8))
            print(sum(int(batch.sum()) for batch, in DataLoader(data, 100, num_workers=2)))

        for _ in range(3):
            train_fold()
    """
    run = track(source, fold="train_fold")
    assert run.stdout == "499500\n" * 3
    report = run.report
    assert len(report.process["folds"]) == 3
    assert (report.surviving("cpu"), report.growth("cpu")) == (3 * MIB, MIB), report.text
