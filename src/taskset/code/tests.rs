use super::extract;

const HALF: &str = "def half(n):\n    return n / 2\n";

fn fenced(blocks: &[(&str, &str)]) -> String {
    blocks.iter().map(|(tag, code)| format!("Next:\n```{tag}\n{code}```\n")).collect()
}

#[test]
fn fences_are_read_as_models_write_them() {
    for (reply, expected) in [
        ("x = 1", "x = 1"),
        ("Use ```a``` here", "Use ```a``` here"),
        ("```\na\n```\ntext\n~~~py\n  b\n~~~", "  b\n"),
        ("1. Step\n   ```py\n   if a:\n       b\n   ```", "if a:\n    b\n"),
        ("````md\n```\na\n```\n````", "```\na\n```\n"),
        (
            "```py\ndef f():\n    '''\n    ```\n    '''\n```",
            "def f():\n    '''\n    ```\n    '''\n",
        ),
        ("```\na\n```\n```py\ncut(", "cut("),
        ("```\r\na\r\n```\r\n```", "a\r\n"),
        ("Try this: ```py\nf()\n```", "f()\n"),
        ("```py\nf('a')```\nDone.", "f('a')\n"),
        ("```py\nf()\n``` That is all.", "f()\n"),
        ("```py\nf('```')\n# strips ```\n```", "f('```')\n# strips ```\n"),
        ("    return 1\n```\nThat is all.", "    return 1\n"),
        ("import os\nos.sync()```", "import os\nos.sync()"),
    ] {
        assert_eq!(extract(reply, None), expected, "{reply}");
    }
}

#[test]
fn examples_output_and_tests_are_not_the_solution() {
    for other in [
        ("python", "value = half(8)\nprint(value)\n"),
        ("", "4.0\n"),
        ("python", "def half(n): ...\n"),
        ("text", "def half is called\n"),
        ("sh", "pip install half\n"),
        ("python", ">>> half(8)\n4.0\n"),
        ("python", "assert half(2) == half(2)\n"),
        ("python", "import unittest\nclass TestHalf(unittest.TestCase):\n    f = half\n"),
        ("python", "from solution import half\ndef show():\n    print(half(1))\n"),
    ] {
        assert_eq!(extract(&fenced(&[("python", HALF), other]), None), HALF, "{other:?}");
    }
    let script = "print(int(input()) / 2)\n";
    assert_eq!(
        extract(&fenced(&[("py", script), ("bash", "python3 a.py\n"), ("", "4\n")]), None),
        script
    );
    assert_eq!(extract(&fenced(&[("py", HALF), ("py", script)]), None), script);
}

#[test]
fn a_later_definition_replaces_a_draft() {
    let draft = "import numpy\ndef half(n):\n    return numpy.nan\nn = half(2)\nassert n == 1\n";
    assert_eq!(extract(&fenced(&[("py", draft), ("py", HALF)]), None), HALF);
    let [draft, fixed] = ["int f(int n) {\n  return 0;\n}\n", "int f(int n) {\n  return n;\n}\n"];
    assert_eq!(extract(&fenced(&[("c", draft), ("c", fixed)]), None), fixed);
}

#[test]
fn a_solution_in_several_blocks_is_joined() {
    let parts = [
        "import math\n",
        "ROOTS = []\nfor i in range(9):\n    ROOTS.append(math.sqrt(i))\n",
        HALF,
        "def f(n):\n    return half(ROOTS[n])\n",
    ];
    assert_eq!(extract(&fenced(&parts.map(|code| ("python", code))), None), parts.concat());
}

#[test]
fn the_files_language_is_preferred() {
    let port = "function half(n) { return n / 2 }\n";
    let reply = fenced(&[("python", HALF), ("javascript", port)]);
    assert_eq!([extract(&reply, Some("py")), extract(&reply, Some("js"))], [HALF, port]);
}
