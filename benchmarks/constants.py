"""Move constants by a factor of two, one at a time, and see whether a test notices. Needs Linux or macOS.

    python benchmarks/constants.py --count 30 --seed 1       # at random, each doubled or halved
    python benchmarks/constants.py tracking.flow _GAP        # all whose name holds one of these, both ways
    python benchmarks/constants.py lineage --list

A constant is a number, or a tuple, dict or array of them, that a module names in capitals. One whose comment
says "no result depends on" it is a limit of speed or size, or a guard against rounding, and is left out.
The tests of the constant's package run on a temporary copy of the source, `test_reference*.py` first, until
one fails. The exit status is 1 if a move went unnoticed.
"""

import argparse
import ast
import importlib
import multiprocessing
import os
import py_compile
import random
import re
import shutil
import sys
import tempfile
from dataclasses import dataclass
from importlib.util import cache_from_source
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCE = ROOT / "src" / "napari_flyqma"
PACKAGES = (
    *(
        "annotation",
        "bleedthrough",
        "clones",
        "quality",
        "comparison",
        "evaluation",
        "lineage",
        "measurement",
    ),
    *("model", "segmentation", "simulation", "study", "tracking"),
)
# Imported once, before the runs are forked off.
LIBRARIES = ("cv2", "hypothesis", "numba", "pandas", "pydantic", "pytest", "scipy.stats", "scipy.ndimage")
EXEMPT = "no result depends on"


@dataclass
class Constant:
    path: Path
    name: str
    value: ast.expr
    exempt: bool

    def __str__(self):
        return ".".join([*self.path.with_suffix("").parts, self.name])


def is_number(node):
    return isinstance(node, ast.Constant) and type(node.value) in (int, float)


def is_numeric(node):
    """Tell numbers, and arithmetic, numpy calls and containers of them, from all else."""
    match node:
        case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Dict(values=parts):
            return any(map(is_numeric, parts))
        case ast.BinOp(left=left, right=right):
            texts = any(isinstance(part, ast.Constant) and not is_number(part) for part in ast.walk(node))
            return not texts and (is_numeric(left) or is_numeric(right))
        case ast.UnaryOp(operand=operand):
            return is_numeric(operand)
        case ast.Call(func=function, args=arguments):
            return ast.unparse(function).startswith(("np.", "math.")) and any(map(is_numeric, arguments))
    return is_number(node) and node.value != 0


def assignments(tree):
    """Yield each module-level name with its value and line."""
    for node in tree.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            pairs = [(target, node.value)]
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                pairs = zip(target.elts, node.value.elts, strict=True)
            yield from ((name.id, value, node.lineno) for name, value in pairs if isinstance(name, ast.Name))


def find_constants():
    for path in sorted(path for package in PACKAGES for path in (SOURCE / package).rglob("*.py")):
        text = path.read_text("utf-8")
        lines = text.splitlines()
        for name, value, line in assignments(ast.parse(text)):
            if name.isupper() and is_numeric(value) and ast.unparse(value) != "-1":  # which stands for none
                first = line - 1
                while lines[first - 1].startswith("#"):
                    first -= 1
                comment = re.sub(r"[#:\s]+", " ", " ".join(lines[first:line])).lower()
                yield Constant(path.relative_to(SOURCE), name, value, EXEMPT in comment)


def moved(node, factor):
    """Return the source of a value times a factor. Whole numbers stay whole."""
    if not is_numeric(node):
        return ast.unparse(node)
    if isinstance(node, ast.Tuple | ast.List):
        parts = "".join(f"{moved(part, factor)}, " for part in node.elts)
        return f"({parts})" if isinstance(node, ast.Tuple) else f"[{parts}]"
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return "{" + ", ".join(f"{ast.unparse(key)}: {moved(value, factor)}" for key, value in pairs) + "}"
    half = "v // 2 if 'int' in str(getattr(v, 'dtype', type(v))) else v / 2"
    return f"(lambda v: {'v * 2' if factor > 1 else half})({ast.unparse(node)})"


def plant(constant, factor, copy):
    """Move a constant in the copy's bytecode alone, since numba would compile a changed file anew."""
    path, value = copy / constant.path, constant.value
    lines = path.read_bytes().splitlines(keepends=True)
    before, after = lines[value.lineno - 1][: value.col_offset], lines[value.end_lineno - 1]
    padded = "(" + moved(value, factor) + "\n" * (value.end_lineno - value.lineno) + ")"
    lines[value.lineno - 1 : value.end_lineno] = [before + padded.encode() + after[value.end_col_offset :]]
    (changed := copy.parent / "changed.py").write_bytes(b"".join(lines))
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(changed, cache_from_source(path), str(path), doraise=True, invalidation_mode=unchecked)

    # Compiled loops have their constants built in, so those that use this one lose their cache.
    names = [constant.name]
    for name, value, _ in assignments(ast.parse(path.read_bytes())):
        names += [name] * any(used in ast.unparse(value) for used in names)
    for module in copy.rglob("*.py"):
        loops = re.findall(r"^@jit\n.*?(?=\n\n\n|\Z)", module.read_text("utf-8"), re.MULTILINE | re.DOTALL)
        if any(re.search(rf"\b{name}\b", loop) for name in names for loop in loops):
            for index in module.parent.glob(f"__pycache__/{module.stem}.*.nbi"):
                index.unlink()


def run_tests(folder, tests):
    import pytest

    os.environ["PYTHONPATH"] = str(folder)
    sys.path.insert(0, str(folder))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    # A file at a time, so that the others are not even imported once one fails.
    for test in tests:
        status = pytest.main(["-x", "--tb=no", "-p", "no:cacheprovider", f"--basetemp={folder}/tmp", test])
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            sys.exit(1)


def passes(tests, seconds, constant=None, factor=1):
    """Tell whether the tests pass in time with a constant moved."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copytree(SOURCE, Path(folder) / SOURCE.name))
        if constant:
            plant(constant, factor, copy)
        run = multiprocessing.get_context("fork").Process(target=run_tests, args=(folder, tests))
        run.start()
        run.join(seconds)
        run.kill()
        run.join()
        return run.exitcode == 0


def tests_of(constant, quick):
    files = sorted((ROOT / "tests" / constant.path.parts[0]).rglob("test_*.py"))
    first = [file for file in files if file.name.startswith("test_reference")]
    own = [file for file in files if constant.path.stem in file.stem]
    return tuple(dict.fromkeys(map(str, first if quick else first + own + files)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="parts of names, such as tracking.flow or _GAP")
    parser.add_argument("--count", type=int, help="draw this many at random, and move each one way")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--list", action="store_true", help="only list the constants")
    parser.add_argument("--limits", action="store_true", help="also move the limits of speed and size")
    parser.add_argument("--quick", action="store_true", help="run test_reference*.py alone")
    parser.add_argument("--tests", nargs="+", help="run these instead of the package's tests")
    parser.add_argument("--seconds", type=float, default=600, help="a run that takes longer has failed")
    options = parser.parse_args()
    constants = [
        constant
        for constant in find_constants()
        if any(part in str(constant) for part in options.names or [""])
        and (options.limits or not constant.exempt)
    ]
    moves = [(constant, factor) for constant in constants for factor in (2, 0.5)]
    if options.count:
        draw = random.Random(options.seed)
        constants = draw.sample(constants, min(options.count, len(constants)))
        moves = [(constant, draw.choice((2, 0.5))) for constant in constants]
    if options.list:
        print(*(f"{constant} = {ast.unparse(constant.value)}" for constant in constants), sep="\n")
        return 0

    os.chdir(ROOT)
    for library in LIBRARIES:
        importlib.import_module(library)
    sound, missed = set(), 0
    for constant, factor in moves:
        tests = tuple(options.tests or tests_of(constant, options.quick))
        if frozenset(tests) not in sound and not passes(tests, options.seconds):
            sys.exit(f"The tests of {constant} fail with nothing moved.")
        sound.add(frozenset(tests))
        unnoticed = passes(tests, options.seconds, constant, factor)
        missed += unnoticed
        print("UNNOTICED" if unnoticed else "noticed  ", f"{constant} x {factor}", flush=True)
    print(f"{len(moves) - missed} of {len(moves)} moves were noticed.")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
