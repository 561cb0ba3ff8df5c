from python import test_conformance as isolate
from workstead.backends import Kernel


class TestKernel(isolate.TestPython):
    def make_backend(self, **options):
        return Kernel(**options)

    def test_one_run_does_not_hold_up_another(self, ws):
        """Cells share variables, so one kernel's take turns. Another kernel's do not wait for them."""
        slow = self._start_spinning(ws)
        assert self._run(ws, self.printing("other"), backend="reader").stdout == "other"
        waiting = [ws.runtime.exec(self.writing(f"f{n}", str(n)), backend="tested") for n in range(8)]
        assert not slow.done and ws.fs.listdir() == []
        slow.kill()
        for n, run in enumerate(waiting):
            assert (run.result(30).changes, run.result().notices) == ([(f"/workspace/f{n}", "added")], [])
