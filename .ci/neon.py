"""Reads AArch64 objects, and fails unless each primitive has a loop of NEON arithmetic."""

import re
import subprocess
import sys
from pathlib import Path

TABLE = (Path(__file__).parents[1] / "src_c/body/all.h").read_text().split("DJ_TABLE =")[1]
ARITHMETIC = re.compile(r"f(add|sub|mul|div|ml[as]|n?madd|n?msub)\s")


def disassemble(path):
    """Each function's instructions, by address."""
    command = ["aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", path]
    parts = re.split(r"(?m)^\w+ <(.+)>:$", subprocess.check_output(command, text=True))
    return {
        name: {int(at, 16): code for at, code in re.findall(r"(?m)^ *(\w+):\t(.*)", body)}
        for name, body in zip(parts[1::2], parts[2::2], strict=True)
    }


def with_callees(name, functions):
    names = [name]
    for caller in names:
        called = re.findall(r"(?m)^bl?\s.*<([^+>]+)>", "\n".join(functions[caller].values()))
        names += sorted(set(called) & functions.keys() - set(names))
    return names


def inner_loops(code):
    """The spans of the backward conditional branches that hold no other one."""
    spans = []
    for at, instruction in code.items():
        branch = re.match(r"(?:b\.\w+|[ct]bn?z)\s.*?(\w+) <", instruction)
        if branch and (start := int(branch[1], 16)) <= at:
            spans.append((start, at))
    for start, end in spans:
        if not any(start <= a and b < end for a, b in spans):
            yield [code[at] for at in range(start, end + 1, 4) if at in code]


def main(path):
    functions, double = disassemble(path), "f64" in Path(path).name
    print(f"{Path(path).name}: inner loops whose arithmetic is mostly on full vectors")
    passed = True
    for name in re.findall(r"= (\w+),", TABLE if double else TABLE.split("#if")[0]):
        # That one subtracts the mean in double, whatever the precision.
        full = ".2d" if double or name == "gaussian_features" else ".4s"
        vector = total = 0
        for part in with_callees(name, functions):
            for loop in inner_loops(functions[part]):
                if arithmetic := list(filter(ARITHMETIC.match, loop)):
                    vector += 2 * sum(full in line for line in arithmetic) > len(arithmetic)
                    total += 1
        print(f"  {name:26} {vector:3} of {total}")
        passed &= vector > 0
    return passed


sys.exit(0 if min(map(main, sys.argv[1:])) else "A primitive has no vector loop.")
