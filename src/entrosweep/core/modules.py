"""Users' own modules, run from recorded source.

A module, and every module of the user's own that it imports, is read once. That text is digested, and
every worker runs it, so neither an edit in mid-run nor stale bytecode can mix two versions in one store.
"""

import ast
import contextlib
import importlib
import importlib.abc
import importlib.util
import linecache
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from entrosweep.core.digests import PACKAGE, digest
from entrosweep.core.errors import InputError, suggestion

_displaced: dict[str, ModuleType] = {}
"""What the user had imported under the same names, to be given back."""


class Modules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.sources: dict[str, tuple[Path, str]] = {}
        self._installed: dict[str, str] = {}
        self._elsewhere: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self.sources or self._installed)

    def function(self, reference: str) -> Callable[..., Any]:
        """The function named "module:function". The module is looked for beside the sweep file first."""
        name, _, attribute = reference.partition(":")
        if not all(part.isidentifier() for part in [*name.split("."), *attribute.split(".")]):
            raise InputError(f'{reference!r} does not name a function. Write "module:function".')
        try:
            if name not in self.sources and name not in self._installed:
                self._record(name)
                self.activate()
                importlib.import_module(name)  # it may add to the import path
                if self.follow_imports():
                    self.deactivate()
            self.activate()
            module = importlib.import_module(name)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if Path(frame.filename).is_relative_to(self.folder)]
            where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
            raise InputError(
                f"{name!r} cannot be imported: {type(error).__name__}: {error}{where}. "
                "A module is looked for beside the sweep file, then on Python's path."
            ) from None
        function = reduce(lambda owner, part: getattr(owner, part, None), attribute.split("."), module)  # type: ignore[arg-type, return-value]
        if not callable(function):
            known = [key for key, value in vars(module).items() if callable(value)]
            raise InputError(f"{name} has no function {attribute!r}. {suggestion(attribute, known)}")
        return function

    def adopt(self, name: str) -> None:
        """Record a module on Python's path, unless it is an installed one."""
        loaded = name if name in sys.modules else name.partition(".")[0]
        if file := users_file(loaded):
            root = file.parents[loaded.count(".") + (file.name == "__init__.py")]
            self._collect(loaded, root)
            self._collect(name, root)

    def follow_imports(self) -> bool:
        """Record the user's modules elsewhere that the recorded ones import. True if there were any."""
        count = len(self.sources)
        while self._elsewhere:
            self.adopt(self._elsewhere.pop())
        return len(self.sources) > count

    def digests(self) -> dict[str, str]:
        """Comments and formatting do not change these."""
        own = {f"module {name}": _source_digest(text) for name, (_, text) in self.sources.items()}
        return own | {f"module {name}": code for name, code in self._installed.items()}

    def activate(self) -> None:
        """Make imports in this process come from the recorded source."""
        if self.sources:
            sys.meta_path[:] = [
                self,
                *(finder for finder in sys.meta_path if not isinstance(finder, Modules)),
            ]
        for name in self.sources:
            if getattr(sys.modules.get(name), "__loader__", self) is not self:
                module = sys.modules.pop(name)
                if not isinstance(module.__loader__, Modules):
                    _displaced[name] = module

    def deactivate(self) -> None:
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self)
        for name in self.sources:
            if getattr(sys.modules.get(name), "__loader__", None) is self:
                del sys.modules[name]
            if name in _displaced:
                sys.modules[name] = _displaced.pop(name)

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in self.sources:
            return None
        file = self.sources[fullname][0]
        inside = [str(file.parent)] if file.name == "__init__.py" else None
        return importlib.util.spec_from_file_location(
            fullname, file, loader=self, submodule_search_locations=inside
        )

    def exec_module(self, module: ModuleType) -> None:
        file, text = self.sources[module.__name__]
        linecache.cache[str(file)] = (len(text), None, text.splitlines(keepends=True), str(file))
        exec(compile(text, file, "exec", dont_inherit=True), vars(module))

    def _record(self, name: str) -> None:
        if _locate(name, self.folder):
            if _is_taken(name):
                raise InputError(f"The module name {name!r} is taken by a library. Rename your file.")
            self._collect(name, self.folder)
            return
        file = getattr(importlib.import_module(name), "__file__", None)
        self.adopt(name)
        if name not in self.sources:
            self._installed[name] = digest(Path(file).read_bytes() if file else b"")

    def _collect(self, name: str, root: Path) -> None:
        file = _locate(name, root)
        if name in self.sources or file is None or _is_taken(name):
            return
        text = importlib.util.decode_source(file.read_bytes())
        self.sources[name] = file, text
        parts = name.split(".")
        for depth in range(1, len(parts)):  # a folder with no __init__.py is an empty package
            self._collect(parent := ".".join(parts[:depth]), root)
            self.sources.setdefault(parent, (root.joinpath(*parts[:depth], "__init__.py"), ""))
        package = name if file.name == "__init__.py" else name.rpartition(".")[0]
        for imported in _imports(ast.parse(text, file.name), package):
            self._collect(imported, root)
            if imported not in self.sources:
                self._elsewhere.add(imported)


def _locate(name: str, root: Path) -> Path | None:
    base = root.joinpath(*name.split("."))
    return next((file for file in (base / "__init__.py", Path(f"{base}.py")) if file.is_file()), None)


def users_file(name: str) -> Path | None:
    """The source of an imported or top-level module, if it is the user's own and not an installed one."""
    file = getattr(sys.modules.get(name), "__file__", None)
    if name not in sys.modules and name.isidentifier():
        file = getattr(importlib.util.find_spec(name), "origin", None)
    own = file and name != "__main__" and file.endswith(".py") and not _is_installed(Path(file))
    return Path(file) if file and own else None


def _is_installed(file: Path) -> bool:
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(file.is_relative_to(library) for library in [*libraries, str(PACKAGE)])


def _is_taken(name: str) -> bool:
    top = name.partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None)
    return top in sys.stdlib_module_names or (file is not None and _is_installed(Path(file)))


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    """Every name that may be an imported module, those inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _source_digest(text: str) -> str:
    return digest(ast.unparse(ast.parse(text)).encode())
