"""The files that an outside method is made of, whose content keys its cached results.

Finding a file too many costs a fit. Missing one would give a stale score, so whatever might be read is counted.
"""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from bench.store.digest import digest, file_digest
from bench.store.files import user_path

_SCRIPTS = {"", ".py", ".sh", ".bash", ".yaml", ".yml", ".toml", ".json", ".cfg", ".ini"}
_MAX_SCRIPT_BYTES = 2**20


def reachable(files: Iterable[Path], folders: Sequence[Path]) -> list[Path]:
    """`files`, and in turn those that a script or config among them names or imports, beside it or in `folders`."""
    found, waiting = dict[Path, None](), [(file, (file.parent, file.parent.parent)) for file in files]
    while waiting:
        file, roots = waiting.pop()
        if (file := file.resolve()) not in found:
            found[file] = None
            text, places = _script(file), (file.parent, *roots, *folders)
            waiting += [(named, (named.parent, named.parent.parent)) for named in named_files(text, places)]
            waiting += [(module, roots) for name in _imports(text, file) for module in module_files(name, places)]
    return list(found)


def named_files(text: str, folders: Sequence[Path]) -> list[Path]:
    """Those of which `text`, a word of it or a quotation in it is the path."""
    words = [
        text,
        text.partition("=")[2],
        *re.findall(r"[\w./~+@-]+", text),
        *re.findall(r"""(?=["']([^"'\n]+))""", text),
    ]
    paths = (folder / user_path(word) for word in dict.fromkeys(words) if "\0" not in word for folder in folders)
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path) and os.access(path, os.R_OK)]  # noqa: PTH113


def module_files(name: str, folders: Sequence[Path]) -> Iterator[Path]:
    """All the source of the module's top-level package, unless it is this one or an installed one."""
    top = name.partition(".")[0]
    if not top.isidentifier() or top == "bench":
        return
    for folder in (folder for folder in dict.fromkeys(folders) if "site-packages" not in folder.parts):
        # A bare folder cannot hide the standard library, so `import sys` does not mean /sys.
        is_package = top not in sys.stdlib_module_names or (folder / top / "__init__.py").is_file()
        inside = sorted(folder.glob(f"{top}/**/*.py")) if is_package else []
        yield from (file for file in (folder / f"{top}.py", *inside) if file.is_file())


def files_digest(files: Iterable[Path]) -> str:
    return digest([(file.name, file_digest(file)) for file in files])


def _script(file: Path) -> str:
    if file.suffix.lower() in _SCRIPTS and file.stat().st_size < _MAX_SCRIPT_BYTES:
        with suppress(UnicodeError):
            return file.read_text(encoding="utf-8-sig")
    return ""


def _imports(text: str, file: Path) -> Iterator[str]:
    """Those inside functions too, and in a shell script the modules after `-m`."""
    yield from re.findall(r"-m\s+([\w.]+)", text)
    if file.suffix in ("", ".py"):
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(text)):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    module = getattr(node, "module", None)
                    yield from [module] if module else (alias.name for alias in node.names)
