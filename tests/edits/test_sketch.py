import pytest

from germline.evolve.edits import sketch


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        (
            "a.py",
            "x = -1\nif x:\n    f(x, 'a')\n",
            "# Why.\nx=-1  # it's\n\nif x :\r\n    f( x,'a' )",
        ),
        ("a.py", "x = [1, 2]\n", "x = [\n    1,  # One.\n    2\n]\n"),
        ("a.py", "f'{x:{w}} {d[\"k\"]}'\n", "f'{x:{w}} {d[\"k\"]}'  # Show.\n"),
        (
            "a.cpp",
            "#include <a>\nint f() { return 1; }",
            "#include <a>\n/* f */ int f()\n{\n return 1; // 1\n}",
        ),
        ("a.rs", "fn f<'a>(x: &'a str) {}", "// f\nfn f<'a>(x: &'a str) {\n}"),
        ("a.go", "x := 1\n", "\n\tx:=1 // One.\n"),
        ("a.jl", "x = [1 -2]\n", "#= a\nb =#\n  x  = [1 -2] # c\n"),
        ("a.f90", "x = 1\n", "! One.\n  x = 1\n"),
        ("a.wl", "x = 1\n", "(* One. *)\nx = 1\n"),
        ("a.json", '{"a": [1, 2]}', '{\n "a":[1,2]\n}\n'),
        ("a.md", "Be brief.\n", "Be brief.\r\n\r\n"),
    ],
)
def test_cosmetic(path, one, other):
    assert sketch(path, one.encode()) == sketch(path, other.encode())


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        ("a.py", "x = 0.1", "x = 0.2"),
        ("a.py", "x = 'a b'", "x = 'a  b'"),
        ("a.py", "x = '# a'", "x = '# b'"),
        ("a.py", "x = '''a\n\nb'''", "x = '''a\nb'''"),
        ("a.py", "if a:\n  b\n  c", "if a:\n  b\nc"),
        ("a.py", "a\n(b)", "a(b)"),
        ("a.py", "not x", "notx"),
        ("a.py", "a ** b", "a * * b"),
        ("a.py", "f'a'", "f 'a'"),
        ("a.py", "1 .real", "1.real"),
        ("a.py", "1e-5", "1e - 5"),
        ("a.py", "a = \\\n1", "a = \\\n\n1"),
        ("a.py", "# a\rx = 1", "# a\rx = 2"),
        ("a.py", 'f"{d["#a"]}"', 'f"{d["#b"]}"'),
        ("a.py", "#!/bin/python2\nx", "#!/bin/python3\nx"),
        ("a.py", "#!/bin/python\nx", "\n#!/bin/python\nx"),
        ("a.py", "# -*- coding: latin-1 -*-\n'é'", "'é'"),
        ("a.py", "# cython: cdivision=True\nx", "x"),
        ("a.py", "# EVOLVE-BLOCK-START\nx\n", "x\n# EVOLVE-BLOCK-START\n"),
        ("a.c", "#define f(x) x", "#define f (x) x"),
        ("a.c", "#pragma omp for\nx;", "x;"),
        ("a.c", "#define S(x) #x\nS(a+b)", "#define S(x) #x\nS(a + b)"),
        ("a.c", "a + ++b", "a++ + b"),
        ("a.c", "// a\\\nx;", "// a\nx;"),
        ("a.c", "f(__LINE__)", "\nf(__LINE__)"),
        ("a.c", "x; /* open", "x;"),
        ("a.cpp", 'R"(" // a\n)"', 'R"(" // b\n)"'),
        ("a.rs", 'r#"" // a\n"#', 'r#"" // b\n"#'),
        ("a.rs", "/* /* */ x // */ a", "/* /* */ x // */ b"),
        ("a.go", "//go:build linux\npackage a", "package a"),
        ("a.go", "return\nx", "return x"),
        ("a.js", "typeof $a", "typeof$a"),
        ("a.js", "/a b/", "/a  b/"),
        ("a.js", "/[//]a/", "/[//]b/"),
        ("a.js", "`${`// a`}`", "`${`// b`}`"),
        ("a.jl", "[a -b]", "[a - b]"),
        ("a.jl", "a'*'#'; x", "a'*'#'; y"),
        ("a.jl", "a' * f('#', 1)", "a' * f('#', 2)"),
        ("a.f90", "!$omp parallel\nx", "x"),
        ("a.f90", "!DIR$ IVDEP\nx", "x"),
        ("a.f", "      x = 1", "     x = 1"),
        ("a.v", "a // synthesis full_case", "a"),
        ("a.sh", "echo ${#a}", "echo ${#b}"),
        ("a.yaml", "a:\n  b: 1", "a:\nb: 1"),
        ("a.md", "# One\nx", "# Two\nx"),
        ("a.md", "a\n\nb", "a\nb"),
        ("a.unknown", "a  b", "a b"),
    ],
)
def test_not_cosmetic(path, one, other):
    assert sketch(path, one.encode()) != sketch(path, other.encode())


def test_binary_files_are_hashed_as_they_are():
    assert sketch("a.py", b"# \xff") != sketch("a.py", b"# \xfe")
