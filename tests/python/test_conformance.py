from workstead.backends import Python
from workstead.testing import BackendSuite


class TestPython(BackendSuite):
    def make_backend(self, **options):
        return Python(**options)

    def printing(self, text, *, to_stderr=False):
        return f"import sys\nprint({text!r}, end='', file=sys.{'stderr' if to_stderr else 'stdout'})"

    def printing_file(self, path):
        return f"import sys\nsys.stdout.buffer.write(open({path!r}, 'rb').read())"

    def printing_input(self):
        return "import sys\nsys.stdout.buffer.write(sys.stdin.buffer.read())"

    def printing_variable(self, name):
        return f"import os\nprint(os.environ.get({name!r}, ''), end='')"

    def writing(self, path, text):
        return f"open({path!r}, 'w').write({text!r})"

    def copying(self, source, destination):
        return f"open({destination!r}, 'wb').write(open({source!r}, 'rb').read())"

    def removing(self, path):
        return f"import os\nos.remove({path!r})"

    def exiting(self, code):
        return f"import sys\nsys.exit({code})"

    def spinning(self):
        return "while True: pass"
