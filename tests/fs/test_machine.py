import pytest
from hypothesis.stateful import run_state_machine_as_test

from fs.machine import SETTINGS, FilesMachine


@pytest.mark.parametrize("tree", ["/workspace", "/tmp"])
def test_files_behave_like_a_real_directory(tree):
    run_state_machine_as_test(type("Machine", (FilesMachine,), {"tree": tree}), settings=SETTINGS)
