from crashes.observing import run_module


def test_a_short_soak_loses_nothing(tmp_path):
    summary = run_module("soak", 25, TMPDIR=str(tmp_path))
    assert summary.startswith("25 kills") and summary.endswith("Nothing was lost or torn.\n")
