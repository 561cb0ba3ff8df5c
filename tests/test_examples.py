import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("backend", "expected"),
    [
        ("shell", ["2 /checkout 500", "It ran on shell", "After undo: ['access.log']. Container time: 0.0 s."]),
        ("javascript", ["1.json 3570", "It returned {'total': 4120}"]),
        ("container", ["168 primes", "It ran on container, and added /workspace/primes.db", "refused example.com"]),
    ],
)
def test_each_backends_example(tmp_path, home, backend, expected):
    script = EXAMPLES / f"{backend}_backend.py"
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [text for text in expected if text not in done.stdout] == []
    assert not home.exists()
