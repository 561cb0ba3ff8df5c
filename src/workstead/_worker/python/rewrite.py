"""Turn a script into one that Monty runs as CPython would, or else refuses. The calls added lead to `guest/`."""

import ast
from collections.abc import Collection
from typing import Any

from workstead._worker.python.limits import UnsupportedError
from workstead._worker.python.tracebacks import traced

BUNDLED = {
    *("__future__", "asyncio", "base64", "binascii", "bisect", "collections", "colorsys", "copy", "csv", "dataclasses"),
    *("datetime", "decimal", "fnmatch", "functools", "hashlib", "itertools", "json", "keyword", "math", "os"),
    *("pathlib", "posixpath", "random", "re", "stat", "statistics", "sys", "time", "tomllib", "typing", "unicodedata"),
}
_REPLACED_MODULES = {"json", "os", "re", "sys", "tomllib"}
_REPLACED_BUILTINS = (
    *("all", "any", "enumerate", "exec", "exit", "filter", "getattr", "hasattr", "input", "map", "open", "print"),
    *("quit", "reversed", "sorted", "zip", "EnvironmentError", "IOError"),
)
# Of paths, lists, dates, exceptions and CSV writers. `on` in the guest decides, once it has the object.
_REPLACED_ATTRIBUTES = {
    *("code", "errno", "filename", "is_relative_to", "iterdir", "lstat", "mkdir", "open", "parents", "read_bytes"),
    *("read_text", "relative_to", "rename", "replace", "rmdir", "sort", "stat", "strerror", "strptime", "touch"),
    *("unlink", "write_bytes", "write_text", "writerows"),
}
_OF_OTHER_TYPES = ("replace", "sort", "strptime", "writerows")  # each has an `on` of its own
# Monty passes over most others without a word, as `bool` does `__len__`.
_HONOURED = {
    f"__{name}__"
    for name in (
        *("add", "call", "contains", "copy", "deepcopy", "enter", "eq", "exit", "getitem", "hash", "index", "init"),
        *("int", "iter", "next", "post_init", "repr", "setitem", "str"),
    )
}
# These use up their argument at once, so it may as well be a list.
_CONSUMERS = {"Counter", "dict", "extend", "frozenset", "join", "list", "max", "min", "set", "sorted", "sum", "tuple"}
_LINE_READERS = {"DictReader", "reader"}

HEADER = "import _workstead\nfrom _workstead import " + ", ".join(f"{name}_ as {name}" for name in _REPLACED_BUILTINS)
_BEGIN = "_workstead.begin(_workstead_call)"  # a module cannot look up the host's names for itself
_BUILTINS = ", ".join(_REPLACED_BUILTINS)
_STAND_INS = ", ".join(f"_workstead.{name}_" for name in _REPLACED_BUILTINS)
_BEFORE_STAR = f"_workstead_before = {_BUILTINS}"
_AFTER_STAR = f"{_BUILTINS} = _workstead.unshadowed(_workstead_before, ({_BUILTINS}), ({_STAND_INS}))"


class Rewriter(ast.NodeTransformer):
    def __init__(self, package: str, functions: Collection[str], filename: str, module: str | None) -> None:
        """For a module, `module` is its path below where imports start, such as `pkg/__init__.py`."""
        self.defined: set[str] = set()
        self._timedeltas = {"timedelta"}  # and what it is imported as
        self._package = package
        self._functions = functions
        self._is_module = module is not None
        self._folders = (module or "").split("/")[:-1]
        name = (module or "").removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        self._constants = {"__name__": name, "__file__": filename, "__package__": ".".join(self._folders)}

    def rewritten(self, source: str, key: str) -> str:
        """`key` is what tracebacks will know the source by."""
        tree = self.visit(ast.parse(source))
        if not self._is_module and tree.body and isinstance(last := tree.body[-1], ast.Expr):
            last.value = _guest("result", last.value)
        tree.body = traced(tree.body, key)
        return f"{HEADER if self._is_module else _BEGIN}\n{ast.unparse(tree)}"

    def visit_Import(self, node: ast.Import) -> list[ast.stmt]:
        lines = []
        for alias in node.names:
            top = alias.name.partition(".")[0]
            if alias.name in _REPLACED_MODULES or (alias.name == "os.path" and not alias.asname):
                lines.append(f"import _workstead.{top} as {alias.asname or top}")
            elif top in BUNDLED:
                lines.append(f"import {ast.unparse(alias)}")
            else:
                lines.append(f"{alias.asname or top} = _workstead.load({alias.name!r}, {not alias.asname})")
        return _statements("\n".join(lines), node)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        module, names = node.module or "", [alias.name for alias in node.names]
        if module == "__future__":  # Monty never evaluates annotations, and the others are all in force
            return _statements("pass", node)
        self._timedeltas.update(alias.asname for alias in node.names if alias.name == "timedelta" and alias.asname)
        if module == "time" and "strptime" in names:
            raise UnsupportedError(f"it imports strptime from time (line {node.lineno})")
        if node.level > len(self._folders):
            why = "beyond top-level package" if self._folders else "with no known parent package"
            return _statements(f"raise ImportError('attempted relative import {why}')", node)
        if node.level:
            module = ".".join(filter(None, [*self._folders[: len(self._folders) + 1 - node.level], module]))
        if not node.level and module.partition(".")[0] in BUNDLED:
            node.module = f"_workstead.{module}" if module in _REPLACED_MODULES else module
        elif names == ["*"]:
            node.module, node.level = f"{self._package}.{module}", 0
            before = _statements(f"_workstead.require_current({self._package!r})\n{_BEFORE_STAR}", node)
            return [*before, node, *_statements(_AFTER_STAR, node)]
        else:
            targets = "".join(f"{alias.asname or alias.name}," for alias in node.names)
            return _statements(f"{targets} = _workstead.load_from({module!r}, {names!r})", node)
        return [node]

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        self.defined.add(node.name)
        return self.generic_visit(node)

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return self.visit_FunctionDef(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self.defined.add(node.name)
        if node.bases and node.decorator_list:  # Monty's `dataclass` leaves out the inherited fields
            raise UnsupportedError(f"the class {node.name} has both a decorator and a base (line {node.lineno})")
        for member in node.body:
            targets = member.targets if isinstance(member, ast.Assign) else []
            for name in (getattr(member, "name", ""), *(getattr(target, "id", "") for target in targets)):
                if name.startswith("__") and name.endswith("__") and name not in _HONOURED:
                    raise UnsupportedError(f"the class {node.name} defines {name} (line {member.lineno})")
        self.generic_visit(node)
        for inner in (inner for member in node.body for inner in ast.walk(member)):  # Monty does not mangle names
            for field in ("attr", "id", "name", "arg"):
                name = getattr(inner, field, None) or ""
                if name.startswith("__") and not name.endswith("__") and not isinstance(inner, ast.keyword):
                    setattr(inner, field, f"_{node.name.lstrip('_')}{name}")
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        self.generic_visit(node)
        node.exc = node.exc and _guest("own", node.exc)
        return node

    def visit_Delete(self, node: ast.Delete) -> Any:
        self.generic_visit(node)
        items = [target for target in node.targets if isinstance(target, ast.Subscript)]
        if len(items) < len(node.targets) or any(isinstance(item.slice, ast.Slice) for item in items):
            raise UnsupportedError(f"it uses del on a name, an attribute or a slice (line {node.lineno})")
        calls = [_guest("delete", item.value, item.slice) for item in items]
        return [ast.copy_location(ast.Expr(call), node) for call in calls] + _statements("pass", node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str) and node.value.encode(errors="ignore").decode() != node.value:
            raise UnsupportedError(f"a string holds a lone surrogate (line {node.lineno})")
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if self._is_module and node.id in self._constants and isinstance(node.ctx, ast.Load):
            return ast.copy_location(ast.Constant(self._constants[node.id]), node)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        if node.attr in _REPLACED_ATTRIBUTES and isinstance(node.ctx, ast.Load):
            node.value = _guest(f"on_{node.attr}" if node.attr in _OF_OTHER_TYPES else "on", node.value)
        return node

    def visit_Await(self, node: ast.Await) -> Any:
        is_host_call = isinstance(node.value, ast.Call) and getattr(node.value.func, "id", "") in self._functions
        return self.visit(node.value) if is_host_call else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = getattr(node.func, "id", "") or getattr(node.func, "attr", "")
        consumes = name in _CONSUMERS and len(node.args) == 1
        if consumes and isinstance(first := node.args[0], ast.GeneratorExp):
            if name == "extend" and isinstance(node.func, ast.Attribute) and not node.keywords:
                return _guest("extend", self.visit(node.func.value), self.visit(first))
            node.args[0] = ast.copy_location(ast.ListComp(first.elt, first.generators), first)
        self.generic_visit(node)
        if node.args and not isinstance(node.args[0], ast.Starred | ast.ListComp):
            if consumes or name in _LINE_READERS:
                node.args[0] = _guest("drained" if consumes else "lines", node.args[0])
            elif name in ("map", "filter"):
                node.args[0] = _callable(node.args[0])
        for keyword in node.keywords:
            if keyword.arg == "key" and name in ("max", "min", "sort", "sorted"):
                keyword.value = _callable(keyword.value)
                if isinstance(node.func, ast.Name) and name in ("max", "min"):
                    node.func = _guest("keyed", node.func)
        node.keywords = _in_order(node.keywords)
        if name in self._timedeltas:
            node.func = _guest("fractional", node.func)
        elif isinstance(node.func, ast.Name) and name == "iter" and len(node.args) == 2:
            node.func = _guest("until", node.func)
        elif isinstance(node.func, ast.Name) and name == "SystemExit":
            node.func = _expression("_workstead.system_exit", node)
        return _guest("visible", node) if isinstance(node.func, ast.Name) and name == "locals" else node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        """Monty's are lists, which would do all the work of `any(...)` and could be read twice."""
        if any(isinstance(inner, ast.NamedExpr | ast.Await) for inner in ast.walk(node)):
            raise UnsupportedError(f"a generator expression uses := or await (line {node.lineno})")
        self.generic_visit(node)
        return _lazy(node.elt, node.generators)


def _lazy(element: ast.expr, loops: list[ast.comprehension]) -> ast.expr:
    loop, *inner = loops
    step: Any = _expression("lambda _workstead_item: [0 for _ in (_workstead_item,)]", element)
    step.body.elt = _lazy(element, inner) if inner else element
    step.body.generators[0].target, step.body.generators[0].ifs = loop.target, loop.ifs
    return _guest("nested_expression" if inner else "expression", loop.iter, step)


def _in_order(keywords: list[ast.keyword]) -> list[ast.keyword]:
    """Monty puts named arguments before unpacked ones, which would reorder `dict(**row, total=1)`."""
    if all(keyword.arg for keyword in keywords[:-1]):
        return keywords
    return [
        ast.keyword(None, ast.Dict([ast.Constant(keyword.arg)], [keyword.value])) if keyword.arg else keyword
        for keyword in keywords
    ]


def _callable(node: ast.expr) -> ast.expr:
    """In Monty, a built-in type's method can be called but not passed on."""
    if not isinstance(node, ast.Attribute):
        return node
    return _guest("method", node.value, _expression(f"lambda it, *rest: it.{node.attr}(*rest)", node))


def _guest(name: str, *args: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(_expression(f"_workstead.{name}", args[0]), list(args), []), args[0])


def _expression(source: str, at: ast.AST) -> ast.expr:
    statement: Any = _statements(source, at)[0]
    expression: ast.expr = statement.value
    return expression


def _statements(source: str, at: Any) -> list[ast.stmt]:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr):
            node.lineno = node.end_lineno = at.lineno
    return tree.body
