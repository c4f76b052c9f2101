#!/usr/bin/env python3
"""Installs the Python project in the current folder with pip, in two steps.

`pcc-pip dependencies` needs only the files that list them, so its result can be cached.
`pcc-pip project` needs every file, and installs the project itself as an editable one.
"""

from __future__ import annotations

import importlib
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

TEST_NAMES = ("test", "tests", "testing")
DEVELOPMENT_NAMES = ("dev", "develop", "development")
# These are the places of a list of requirements for one purpose.
REQUIREMENTS_FILES = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "{}-requirements.txt",
    "{}_requirements.txt",
    "requirements/{}.txt",
    "{}/requirements.txt",
)
# This matches a line that installs from a folder of the checkout, such as `-e .[test]`.
LOCAL_REQUIREMENT = re.compile(r"^(-e\s*|--editable[\s=]*)?(\.|file:\.)")


def read_pyproject() -> dict[str, Any]:
    path = Path("pyproject.toml")
    if not path.exists():
        return {}
    parser = importlib.import_module(
        "tomllib" if sys.version_info >= (3, 11) else "pip._vendor.tomli"
    )
    return dict(parser.loads(path.read_text(encoding="utf-8-sig")))


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def pip_install(*arguments: str) -> bool:
    return subprocess.call([sys.executable, "-m", "pip", "install", "--quiet", *arguments]) == 0


def requirements_files(purposes: tuple[str, ...]) -> list[Path]:
    paths = [
        Path(pattern.format(purpose)) for purpose in purposes for pattern in REQUIREMENTS_FILES
    ]
    return [path for path in paths if path.is_file()]


def main_requirements_files() -> list[Path]:
    return [
        path for path in map(Path, ("requirements.txt", "requirements/base.txt")) if path.is_file()
    ]


def read_requirements(path: Path) -> list[str]:
    data = path.read_bytes()
    # `pip freeze > requirements.txt` writes UTF-16 in PowerShell.
    is_utf16 = data[:2] in (b"\xff\xfe", b"\xfe\xff")
    return data.decode("utf-16" if is_utf16 else "utf-8-sig").splitlines()


def without_local_lines(path: Path, copies: Path) -> Path:
    """Copies a requirements file and those it includes, without lines that need the checkout."""
    lines = []
    for line in read_requirements(path):
        included = re.match(
            r"(-r|-c|--requirement|--constraint)[\s=]*([^\s:#]+)\s*(#.*)?$", line.strip()
        )
        if included:
            lines.append(f"{included[1]} {without_local_lines(path.parent / included[2], copies)}")
        elif not LOCAL_REQUIREMENT.match(line.strip()):
            lines.append(line)
    with tempfile.NamedTemporaryFile(
        "w", dir=copies, suffix=".txt", delete=False, encoding="utf-8"
    ) as copy:
        copy.write("\n".join(lines))
    return Path(copy.name)


def declared_requirements(pyproject: dict[str, Any], purposes: tuple[str, ...]) -> list[str]:
    """Lists the extras and dependency groups of these names, with the others that they refer to."""
    project = pyproject.get("project", {})
    tables = {
        "extra": project.get("optional-dependencies", {}),
        "group": pyproject.get("dependency-groups", {}),
    }
    pending = [(kind, name) for kind in tables for name in purposes]
    seen = set()
    requirements = []
    while pending:
        kind, name = pending.pop()
        if (kind, normalized(name)) in seen:
            continue
        seen.add((kind, normalized(name)))
        lists = {normalized(key): entries for key, entries in tables[kind].items()}
        for entry in lists.get(normalized(name), []):
            if isinstance(entry, dict):
                pending.append(("group", entry["include-group"]))
                continue
            parts = re.match(r"\s*([\w.-]*)\s*(?:\[(.*?)\])?", entry)
            if parts and normalized(parts[1]) == normalized(project.get("name", "")):
                pending.extend(("extra", extra.strip()) for extra in (parts[2] or "").split(","))
            else:
                requirements.append(entry)
    return requirements


def has_setuptools_files() -> bool:
    setup_cfg = Path("setup.cfg")
    return Path("setup.py").exists() or (
        setup_cfg.exists() and "[metadata]" in setup_cfg.read_text(errors="replace")
    )


def build_requirements(pyproject: dict[str, Any]) -> list[str]:
    """Lists what builds the project, so that `pcc-pip project` needs no network."""
    if "build-system" not in pyproject:
        return ["setuptools", "wheel"] if has_setuptools_files() else []
    system = pyproject["build-system"]
    backend = system.get("build-backend", "setuptools")
    # These backends ask for one more package when they make an editable install.
    more = {"hatchling": ["editables"], "setuptools": ["wheel"]}.get(backend.split(".")[0], [])
    return [*system.get("requires", []), *more]


def install_dependencies() -> bool:
    pyproject = read_pyproject()
    with tempfile.TemporaryDirectory() as copies:

        def as_arguments(files: list[Path]) -> list[str]:
            return [f"--requirement={without_local_lines(path, Path(copies))}" for path in files]

        needed = as_arguments(main_requirements_files() + requirements_files(TEST_NAMES))
        needed += pyproject.get("project", {}).get("dependencies", [])
        for_tests = declared_requirements(pyproject, TEST_NAMES)
        for_development = as_arguments(requirements_files(DEVELOPMENT_NAMES))
        for_development += declared_requirements(pyproject, DEVELOPMENT_NAMES)

        # Lists with hashes cannot be installed together with anything else, so each kind gets a
        # call of its own.
        for arguments in (build_requirements(pyproject), needed + for_tests):
            files = [argument for argument in arguments if argument.startswith("--")]
            names = [argument for argument in arguments if not argument.startswith("--")]
            if not all(pip_install(*kind) for kind in (names, files) if kind):
                return False
        if for_development and not pip_install(*for_development):
            if not for_tests and not requirements_files(TEST_NAMES):
                return False
            print(
                "pcc-pip: going on without the packages for development, "
                "since the tests have their own",
                file=sys.stderr,
            )
    return True


def link_project(project: dict[str, Any]) -> None:
    """Installs a project that names no build backend, by putting its folder on the path."""
    packages = Path(sysconfig.get_path("purelib"))
    name = normalized(project["name"]).replace("-", "_")
    version = project.get("version", "0")
    source = Path("src") if Path("src").is_dir() else Path()
    (packages / f"{name}.pth").write_text(f"{source.resolve()}\n")

    record = packages / f"{name}-{version}.dist-info"
    record.mkdir(exist_ok=True)
    (record / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {version}\n"
    )
    groups = {"console_scripts": project.get("scripts", {}), **project.get("entry-points", {})}
    sections = [
        f"[{group}]\n" + "".join(f"{key} = {target}\n" for key, target in points.items())
        for group, points in groups.items()
    ]
    (record / "entry_points.txt").write_text("\n".join(sections))

    for script, target in groups["console_scripts"].items():
        module, function = target.split(":")
        path = Path(sysconfig.get_path("scripts")) / script
        path.write_text(
            f"#!{sys.executable}\nimport sys, {module}\nsys.exit({module}.{function}())\n"
        )
        path.chmod(0o755)


def install_project() -> bool:
    pyproject = read_pyproject()
    for path in main_requirements_files() + requirements_files(TEST_NAMES + DEVELOPMENT_NAMES):
        for line in filter(LOCAL_REQUIREMENT.match, map(str.strip, read_requirements(path))):
            folder = re.sub(r"^(-e|--editable)[\s=]*|\s+#.*", "", line)
            if folder not in (".", "./") and not pip_install("--editable", folder):
                return False

    if has_setuptools_files():
        # Only the build knows which extras such a project has. pip warns of those that it lacks.
        target = "." if "project" in pyproject else f".[{','.join(TEST_NAMES)}]"
    elif "build-system" in pyproject:
        target = "."
    else:
        if "project" in pyproject:
            link_project(pyproject["project"])
        return True
    return pip_install("--no-build-isolation", "--editable", target) or pip_install(
        "--editable", target
    )


if __name__ == "__main__":
    steps = {"dependencies": install_dependencies, "project": install_project}
    if len(sys.argv) != 2 or sys.argv[1] not in steps:
        sys.exit(__doc__)
    sys.exit(0 if steps[sys.argv[1]]() else 1)
