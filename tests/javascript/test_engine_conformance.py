from json import dumps

from workstead.backends import JavaScript
from workstead.testing import BackendSuite

FS = "(await import('node:fs'))"


class TestJavaScript(BackendSuite):
    def make_backend(self, **options):
        return JavaScript(**options)

    def printing(self, text, *, to_stderr=False):
        return f"process.{'stderr' if to_stderr else 'stdout'}.write({dumps(text)});"

    def printing_file(self, path):
        return f"process.stdout.write({FS}.readFileSync({dumps(path)}));"

    def printing_input(self):
        return "for await (const chunk of process.stdin) process.stdout.write(chunk);"

    def printing_variable(self, name):
        return f"process.stdout.write(process.env.{name} ?? '');"

    def writing(self, path, text):
        return f"{FS}.writeFileSync({dumps(path)}, {dumps(text)});"

    def copying(self, source, destination):
        return f"{FS}.writeFileSync({dumps(destination)}, {FS}.readFileSync({dumps(source)}));"

    def removing(self, path):
        return f"{FS}.unlinkSync({dumps(path)});"

    def exiting(self, code):
        return f"process.exit({code});"

    def spinning(self):
        return "for (;;);"
