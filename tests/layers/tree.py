"""What the modules of src/ may use, and what their files and built objects do use."""

import json
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from cli.harness import BUILD, ROOT

SRC = ROOT / "src"
COMMENT_OR_STRING = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.S)


@dataclass
class File:
    """A source or header. Only sources have symbols."""

    name: str  # as it is included, such as "plan/graph.h"
    includes: set[str]
    code: str  # without comments and strings
    imports: set[str] = field(default_factory=set)
    exports: set[str] = field(default_factory=set)
    writable: set[str] = field(default_factory=set)

    @property
    def module(self):
        return module_of(self.name)


def module_of(name):
    """The deepest folder of a file that is declared as a module."""
    return max((module for module in MODULES if name.startswith(f"{module}/")), key=len)


def read_modules():
    """What each module names, in the order of their declarations."""
    lines = re.findall(r"^module\(([\w/]+)([^)]*)\)", (ROOT / "CMakeLists.txt").read_text(), re.M)
    folders = {f"ws_{module.replace('/', '_')}": module for module, _ in lines}
    return {
        module: {folders[name] for name in re.findall(r"ws_\w+", uses)} for module, uses in lines
    }


MODULES = read_modules()


def read_text(path):
    text = path.read_text()
    includes = set(re.findall(r'^\s*#\s*include\s*["<]([^">]+)[">]', text, re.M))
    found = (folder / name for name in includes for folder in (SRC, path.parent))
    ours = {str(header.resolve().relative_to(SRC)) for header in found if header.is_file()}
    return File(str(path.relative_to(SRC)), ours, COMMENT_OR_STRING.sub(" ", text))


def find_objects():
    """Each source's object. The build folder may also hold those of sources that are gone."""
    objects = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        source = Path(entry["file"]).resolve()
        if source.is_relative_to(SRC):
            output = re.search(r" -o (\S+)", entry["command"])[1]
            objects[str(source.relative_to(SRC))] = str(Path(entry["directory"], output))
    return objects


def plain(symbol):
    """A function's name without what hardening or a newer C library adds to it."""
    return re.sub(r"^__isoc\d+_(\w+)$|^__(\w+)_chk$", lambda found: found[1] or found[2], symbol)


def is_writable(section):
    return bool(re.match(r"\.[st]?(data(?!\.rel\.ro)|bss)|\*COM\*", section))


def read_files():
    files = {file.name: file for file in map(read_text, sorted(SRC.rglob("*.[ch]")))}
    owners = {path: files[name] for name, path in find_objects().items()}
    listing = subprocess.check_output(["nm", "-A", "--format=sysv", *owners], text=True)

    for row in (line.split("|") for line in listing.splitlines() if "|" in line):
        path, symbol = row[0].strip().rsplit(":", 1)
        file, kind, section = owners[path], row[2].strip(), row[6].strip()
        if section == "*UND*":
            file.imports.add(plain(symbol))
        elif kind.isupper():
            file.exports.add(symbol)
        if is_writable(section):
            file.writable.add(symbol)
    return files


def closure(starts, neighbours):
    reached, waiting = set(), list(starts)
    while waiting:
        if (item := waiting.pop()) not in reached:
            reached.add(item)
            waiting.extend(neighbours(item))
    return reached
