import pytest

from crashes.full_disk import CASES, DISK_BYTES
from crashes.observing import run_module


@pytest.mark.parametrize("case", CASES)
def test_a_full_disk_refuses_the_step_and_can_be_cleared(tmp_path, case):
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", DISK_BYTES, "--tmpfs", tmp_path, "--die-with-parent"]
    assert run_module("full_disk", tmp_path, case, prefix=small_disk) == "sound\n"
