"""Many ranks write into one folder, and one report merges them."""

import json
import shutil
import sys

import pytest

from support.jobs import finish, stand_in_job, start, start_ranks
from support.paths import CLI
from support.tracking import MIB, Report, execute, new_folder, python, refusal, track, vramtrace

TRAINER = """
    import os, torch, torch.distributed as dist
    from torch.utils.data import DataLoader

    dist.init_process_group("gloo")
    samples = [[float(i)] * 64 for i in range(8)]
    history = []

    def train_fold():
        net = torch.nn.Linear(64, 8)
        for batch in DataLoader(samples, 4, num_workers=1, collate_fn=torch.tensor):
            net(batch).sum().backward()
            dist.all_reduce(net.weight.grad)
        if dist.get_rank() == 1:
            history.append(torch.empty(4 << 20, dtype=torch.uint8))

    for _ in range(3):
        train_fold()
    dist.destroy_process_group()
"""


def differences(report):
    return [(one["kind"], one["ranks"]) for one in report.json["merged"]["differences"]]


def test_torchrun_with_one_leaking_rank(tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    run = [CLI, "run", "--fold", "train_fold", "--", *python(TRAINER)]
    done = execute([*launch, *run], {"GLOO_SOCKET_IFNAME": "lo"}, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("2 ranks: rank 1 grows by 4.0 MiB each fold.") == 1, done.stderr

    (folder,) = tmp_path.iterdir()
    report = Report("report", folder)
    assert len(list(folder.glob("*/events.vrt"))) == 2 + 2 * 3  # The workers were recorded.
    assert [(p["rank"], len(p["folds"])) for p in report.json["processes"]] == [(0, 3), (1, 3)]
    assert differences(report) == [("leaks_alone", [1])]
    leak = report.json["merged"]["findings"][0]
    assert (leak["ranks"], leak["bytes_per_fold"]) == ([1], [4 * MIB])
    assert leak["holders"][0][0] == "__main__.history"


@pytest.fixture(scope="module")
def job():
    """Five of six ranks, on three cards. All leak, rank 2 the most, and rank 4 is killed."""
    folder = new_folder() / "run"
    commands = [stand_in_job(leak=8 if rank == 2 else 1, device=rank % 3) for rank in range(4)]
    commands.append(stand_in_job(leak=1, device=1, stop="kill"))
    return folder, finish(start_ranks(folder, commands, world_size=6))


def test_a_finding_is_merged_whatever_the_card(job):
    report = Report("report", job[0])
    assert [process["rank"] for process in report.json["processes"]] == [0, 1, 2, 3, 4]
    (leak,) = report.json["merged"]["findings"]
    assert {p["findings"][0]["id"] for p in report.json["processes"]} == {leak["id"]}
    assert leak["bytes"] == [3 * MIB, 3 * MIB, 24 * MIB, 3 * MIB, 2 * MIB]
    assert differences(report) == [("leaks_more", [2]), ("killed", [4]), ("missing", [5])]
    assert "+8.0 MiB a fold, against a median of +1.0 MiB" in report.text
    assert len(report.text.splitlines()) <= 40, report.text


def test_only_one_run_prints_the_jobs_report(job):
    assert job[1].count("5 of 6 ranks:") == 1, job[1]


def test_one_rank_can_be_asked_for(job):
    assert Report("report", job[0], "--rank", "2").text.startswith("Leak: cuda:2 gains 8.0 MiB")
    assert "no rank 5" in refusal("report", job[0], "--rank", "5")
    assert vramtrace("report", job[0], "--all").stdout.count("== process") == 5


@pytest.mark.parametrize("pattern", ["*.vrt", "fold-0002.vrt"])
def test_one_ranks_damage_does_not_hide_the_others(job, pattern, tmp_path):
    folder = shutil.copytree(job[0], tmp_path / "run")
    pid = Report("report", folder, "--rank", "1").process["pid"]
    paths = sorted(folder.glob(f"*-{pid}/{pattern}"))
    for path in paths:
        data = path.read_bytes()
        path.write_bytes(data[:-40] + bytes([data[-40] ^ 1]) + data[-39:])
    done = vramtrace("report", folder, "--json")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert str(paths[0]) in done.stderr
    report = json.loads(done.stdout)
    assert [process["rank"] for process in report["processes"]] == [0, 2, 3, 4]
    assert [process["rank"] for process in report["unreadable"]] == [1]
    assert "left out:" in vramtrace("report", folder).stdout


def test_the_rank_that_ran_out_of_memory_is_named_with_its_cause(tmp_path):
    ranks = [["env", "VRAMTRACE_BUDGET=60m", *stand_in_job(leak=leak)] for leak in (0, 20, 0)]
    finish(start_ranks(tmp_path, ranks))
    report = Report("report", tmp_path)
    assert differences(report)[:2] == [("out_of_memory", [1]), ("leaks_alone", [1])]
    assert "In rank 1:" in report.text
    assert "out of memory:" in vramtrace("watch", tmp_path).stdout
    assert len(report.text.splitlines()) <= 45, report.text


LAUNCHERS = {
    "slurm": ("SLURM_PROCID", {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_NTASKS": 2}),
    "open_mpi": ("OMPI_COMM_WORLD_RANK", {"OMPI_COMM_WORLD_SIZE": 2, "PMIX_NAMESPACE": "a/b@1"}),
    "mpich": ("PMI_RANK", {"PMI_SIZE": 2}),
}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_a_job_shares_its_default_folder_with_no_later_job(launcher, tmp_path):
    variable, env = LAUNCHERS[launcher]
    command = [CLI, "run", "--", *stand_in_job(folds=1)]
    for count in (1, 2):
        finish([start(command, {**env, variable: rank}, tmp_path) for rank in range(2)])
        assert len(list(tmp_path.iterdir())) == count
    for folder in tmp_path.iterdir():
        assert Report("report", folder).json["merged"]["ranks"] == [0, 1]


@pytest.mark.parametrize(
    "env",
    [{}, {"RANK": 0, "WORLD_SIZE": 6}, {"RANK": 5, "WORLD_SIZE": 6, "SLURM_JOB_ID": 8}],
    ids=["no_job", "same_name", "other_name"],
)
def test_an_earlier_jobs_folder_is_refused_and_untouched(job, env):
    before = sorted(job[0].rglob("*"))
    process = start([CLI, "run", "-o", job[0], "--", "true"], env)
    assert "so that nothing is overwritten" in finish([process])
    assert (process.returncode, sorted(job[0].rglob("*"))) == (2, before)


def test_runs_with_no_rank_share_a_folder_by_a_name_of_the_users(tmp_path):
    command = [CLI, "run", "-o", tmp_path, "--", *stand_in_job(folds=1)]
    finish([start(command, {"VRAMTRACE_JOB": "sweep"}) for _ in range(2)])
    assert len(Report("report", tmp_path).json["processes"]) == 2


def test_the_first_rank_to_fail_reports_before_the_others_end(tmp_path):
    other = start_ranks(tmp_path, [stand_in_job(folds=1, stop="wait")], world_size=2)[0]
    assert other.stdout.readline() == "waiting\n"
    command = [CLI, "run", "-o", tmp_path, "--", *stand_in_job(leak=2, stop="fail")]
    said = finish([start(command, {"RANK": 1, "WORLD_SIZE": 2})])
    assert "rank 1 was the first to fail" in said
    assert "cuda:0 gains " in said
    assert "2 ranks:" in finish([other])


def test_with_no_folds_only_children_with_memory_of_their_own_are_shown():
    source = """
        import json, os, torch
        from torch.utils.data import DataLoader

        class Samples:
            def __len__(self):
                return 2
            def __getitem__(self, i):
                self.last = torch.empty(2 << 20, dtype=torch.uint8)
                return i

        own = torch.empty(2 << 20, dtype=torch.uint8)
        list(DataLoader(Samples(), num_workers=2))
        for size in (100, 8 << 20):
            child = os.fork()
            if child == 0:
                kept = torch.empty(size, dtype=torch.uint8)
                os._exit(0)
            os.waitpid(child, 0)
        print(json.dumps([os.getpid(), child]))
    """
    run = track(source, env={"RANK": "0", "WORLD_SIZE": "2"})
    assert [process["pid"] for process in run.report.json["processes"]] == run.printed
    assert run.report.json["merged"]["ranks"] == [0]
