"""Folds that nobody marked, in LibTorch C++: the examples, with their marks switched off."""

from support.device import DEVICE
from support.paths import EXAMPLES, SHIM, program
from support.tracking import Report, execute, line_of, new_folder


def unmarked(name, *arguments):
    folder = new_folder()
    preload = f"{program('tests/libno_marks.so')}:{SHIM}"
    environment = {"LD_PRELOAD": preload, "VRAMTRACE_OUTPUT": str(folder)}
    done = execute([program(f"examples/{name}"), *arguments], environment)
    assert done.returncode == 0, done.stderr
    return Report("report", folder), done.stderr


def test_a_vector_in_main_is_named_although_it_is_gone_at_exit():
    report, stderr = unmarked("kfold")
    boundary = f"Net is built at kfold.cc:{line_of(EXAMPLES / 'kfold.cc', 'Net net;')}"
    assert [fold["boundary"] for fold in report.process["folds"]] == [boundary] * 5, report.text
    (finding,) = report.findings(DEVICE)
    assert "fold_losses" in finding["holders"][0][0]
    assert finding["bytes"] == 4 * finding["bytes_per_fold"] > 0
    assert any("as fold 3 ended" in note for note in report.process["notes"])
    assert "each fold leaves" in stderr


def test_the_fixed_program_leaves_nothing():
    report, stderr = unmarked("kfold", "--fixed")
    assert (len(report.process["folds"]), report.findings(DEVICE)) == (5, []), report.text
    assert "each fold leaves" not in stderr


def test_a_cycle_is_leaked_in_every_fold():
    report, _ = unmarked("cycle")
    (finding,) = report.findings(DEVICE)
    assert (finding["verdict"], finding["folds"]) == ("leaked", [0, 1, 2]), report.text
    assert finding["bytes"] == 3 * finding["bytes_per_fold"]
