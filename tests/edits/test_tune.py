import itertools
import json
import math
import random
import re

import pytest
import yaml

from germline.evolve.edits import INITIAL_STEP, EditError, adapt_step, can_tune, tune
from germline.evolve.edits.tuning import shuffled


def children(path, text, count=100, step=INITIAL_STEP):
    rng = random.Random(0)
    edits = (tune({path: text.encode()}, rng, step) for _ in range(count))
    return [edit.changes[path].decode() for edit in edits]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", "x1 = a[0] + b[i + 1][2:3] + t.f2 + 0x1F + 3j  # 0.5\ns = '0.5' + '''\n1\n'''"),
        ("a.py", "version = 1.2\nif sys.version_info >= (3, 11): pass"),
        ("a.py", "a = 1\n# EVOLVE-BLOCK-START\nb = a\n# EVOLVE-BLOCK-END\nc = 2.0"),
        ("a.cpp", "#include <x86/4.h>\n/* 1\n2 */ char c = '7'; int m = 0755; // 3"),
        ("a.rs", 'let a = t.0; let s = r#"" 1 "#;'),
        ("a.jl", "#= 1\n2 =#"),
        ("a.f90", "real(8) :: a(3) ! 1.0"),
        ("a.wl", "(* 1.5 *) f[x[[1]]]"),
        ("a.yaml", "tool: 1.2.3\nday: 2024-10-11\nurl: http://a:80/1\nmodel: gpt-4\nb: utf-8"),
        ("a.md", "1. Take 2 steps.\n"),
        ("a.bin", "1.0\0"),
    ],
)
def test_nothing_to_tune(path, text):
    assert not can_tune({path: text.encode()})
    with pytest.raises(EditError, match="no number"):
        children(path, text)


@pytest.mark.parametrize(
    ("path", "template", "number"),
    [
        ("a.py", "\ufeffs = 'é'\r\nx = a[1] * {}  # 7", "0.25"),
        ("a.py", "x = a[a > {}]", "0.25"),
        ("a.py", "f(version, {})", "0.25"),
        ("a.c", "float x = {}f;", "1.5"),
        ("a.c", "#define RATE {}\n", "1.5"),
        ("a.rs", "fn f<'a>() -> f64 {{ {}_f64 }}", "1.5"),
        ("a.f90", "x = {}_dp", "1.5"),
        ("a.wl", "x = Sin[{}]", "1.5"),
        ("a.txt", "Use 3 of these:\nrate = {}\n", "1.5"),
        ("a.unknown", "rate {}", "1.5"),
    ],
)
def test_only_the_number_changes(path, template, number):
    head, tail = template.format("@").split("@")
    for child in children(path, head + number + tail, 30):
        assert float(re.fullmatch(f"{re.escape(head)}(.+){re.escape(tail)}", child)[1]) != float(
            number
        )


@pytest.mark.parametrize(
    "expression", ["0.5", "-0.5", "0.0", "z-0.5", "z + 0.5", "z--0.5", "z or-0.5", "z - -.5"]
)
def test_signs_change_as_the_summary_says(expression):
    rng, signs = random.Random(0), set()
    before = eval(expression, {"z": 0})
    for _ in range(60):
        edit = tune({"a.py": expression.encode()}, rng, 1.0)
        old, new = map(float, re.fullmatch(r"Tune (\S+) → (\S+) on line 1", edit.summary).groups())
        after = eval(edit.changes["a.py"], {"z": 0})
        assert after * old == pytest.approx(before * new) and abs(after) == abs(new) and new != old
        signs.add(after > 0)
    assert signs == {True, False}


def test_data_files_stay_valid():
    for child in children("a.json", '{"a": -0.5, "b": [\n-1e-7,\n 1e22]}', step=1.0):
        data = json.loads(child)
        assert {type(each) for each in (data["a"], *data["b"])} == {float}
    for child in children("a.yaml", "- 0.5\n- -1.0e-7\n", step=1.0):
        assert [type(each) for each in yaml.safe_load(child)] == [float, float]


def test_integers_stay_integers_and_change_rarely():
    pairs = [eval(child) for child in children("a.py", "(1, 0.5)", 300)]
    assert all(type(n) is int and n >= 0 and type(x) is float for n, x in pairs)
    assert 0 < sum(n != 1 for n, _ in pairs) < 40


@pytest.mark.parametrize(
    "number", ["0", "0.0", "5e-324", "1.7e308", "0.1234567890123456", "9" * 30]
)
@pytest.mark.parametrize("step", [0.0, 1e9])
def test_extremes_still_change(number, step):
    for child in children("a.py", number, 30, step):
        assert math.isfinite(eval(child)) and eval(child) != eval(number)


def test_a_seed_decides_the_edit_in_any_file_order():
    files = {f"{name}.py": b"x = 1.0\n" for name in "abcdefghijkl"}
    backwards = dict(reversed(files.items()))
    assert tune(files, random.Random(1), 0.1) == tune(backwards, random.Random(1), 0.1)


@pytest.mark.parametrize(
    "others", [{"points.csv": b"0.25,0.75\n" * 200}, {f"{n}.py": b"y = 0.5\n" for n in range(9)}]
)
def test_neither_a_table_nor_many_small_files_crowd_out_the_program(others):
    files = {"main.py": b"x = 0.5\n" * 5, **others}
    paths = [path for seed in range(300) for path in tune(files, random.Random(seed), 0.1).changes]
    assert 75 <= paths.count("main.py") <= 200


def test_a_large_file_is_tuned_only_if_nothing_else_can_be():
    large = {"large.py": b"#" * 300_000 + b"\ny = 0.5\n"}
    for program, tuned in (b"x = 0.5\n", "main.py"), (b"pass\n", "large.py"):
        files = large | {"main.py": program}
        assert can_tune(files)
        assert all([*tune(files, random.Random(seed), 0.1).changes] == [tuned] for seed in range(8))


def test_step_is_bounded_and_recovers():
    step = INITIAL_STEP
    for _ in range(10_000):
        step = adapt_step(step, False)
    assert 0 < step < INITIAL_STEP
    assert any(abs(float(child) - 1) > 0.1 for child in children("a.py", "1.0", step=step))
    for _ in range(50):
        step = adapt_step(step, True)
    assert step == 1


@pytest.mark.parametrize("seed", range(3))
def test_hill_climbing_crosses_zero_and_scales(seed):
    def loss(source):
        a, b, c = eval(source)
        return (a + 2) ** 2 + (b - 0.7) ** 2 + (c / 5000 - 1) ** 2

    rng, step, best = random.Random(seed), INITIAL_STEP, b"[1.0, 0.0, 100.0]"
    for _ in range(600):
        child = tune({"a.py": best}, rng, step).changes["a.py"]
        step = adapt_step(step, loss(child) < loss(best))
        best = min(best, child, key=loss)
    assert loss(best) < 0.01


def test_shuffled_gives_every_order_and_each_path_once():
    orders = {"".join(shuffled("abcd", random.Random(seed))) for seed in range(300)}
    assert orders == set(map("".join, itertools.permutations("abcd")))
