import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hintfarm._build.manifest import read_manifest
from hintfarm_core.content import digest_of
from hintfarm_core.errors import RequestError

HEAD = "format_version = 1\n"
TABLE = '[[build]]\nsources = "models/a.mlir"\ntargets = "gfx942"\n'
FULL = """\
format_version = 1

[defaults]
targets = ["GFX942", "vulkan"]
flags = ["--iree-opt-level=O1"]

[hint_sets]
any = []
short = ["dim1 = 32 .. 128 % 32"]

[flag_sets]
o3 = ["--iree-opt-level=O3"]

[[build]]
sources = ["models/**/*.mlir"]
exclude = ["models/spec.mlir"]
hints = ["dim0=1..8"]
hint_sets = ["any", "short"]
flag_sets = ["o3"]

[[build]]
name = "tuned"
sources = ["models/a.mlir"]
targets = ["mi300x"]
tuning_spec = "models/spec.mlir"
pipeline = "stock"
compiler_version = "3.13"
guards = false
timeout = 30
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a [folder] with spaces")
    for name in ("models/a", "models/spec", "models/deep/b", "other/a", "other/A", "nest/a", "nest/a/gfx942"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.mlir").write_text(f"// {name}")
    (folder / "empty.mlir").touch()
    (folder / "x[1].mlir").write_text("// brackets")
    return folder


def read(folder, text, output=None):
    (folder / "m.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_manifest(folder / "m.toml", output)


def mistakes(folder, text):
    with pytest.raises(RequestError) as refusal:
        read(folder, text)
    return str(refusal.value).replace(f"{folder}/", "").splitlines()


def test_a_table_is_the_product_of_sources_hint_sets_flag_sets_and_targets(folder):
    manifest = read(folder, FULL)
    assert list(manifest.folders()) == [
        *(
            f"{source}/{hints}/o3/{target}"
            for source in ("a", "deep/b")
            for hints in ("any", "short")
            for target in ("gfx942", "vulkan")
        ),
        "tuned/a/mi300x",
    ]
    assert manifest.output_count == 9


def test_sets_add_to_the_tables_own_hints_and_flags(folder):
    _, short, *_, tuned = read(folder, FULL).entries()
    assert short.source == folder / "models/a.mlir"
    assert short.options.hints == ["dim0=1..8", "dim1=32..128%32"]
    assert short.options.flags == ["--iree-opt-level=O1", "--iree-opt-level=O3"]
    options = tuned.options
    assert (options.pipeline, options.compiler_version, options.no_guards) == ("stock", "3.13", True)
    assert options.tuning_spec.digest == digest_of(b"// models/spec")
    assert (tuned.tuning_spec, tuned.timeout_seconds) == (folder / "models/spec.mlir", 30)


def test_a_byte_order_mark_and_crlf_change_nothing(folder):
    windows = FULL.replace("\n", "\r\n").encode("utf-8-sig")
    assert read(folder, windows) == read(folder, FULL)


def test_a_file_named_like_a_glob_is_taken_as_it_is(folder):
    assert list(read(folder, HEAD + TABLE.replace("models/a", "x[1]")).folders()) == ["x[1]/gfx942"]


def test_a_file_that_two_patterns_match_is_built_once(folder):
    text = HEAD + TABLE.replace('"models/a.mlir"', '["models/a.mlir", "./other/../models/a*"]')
    assert list(read(folder, text).folders()) == ["a/gfx942"]


def test_a_glob_leaves_the_output_folder_alone(folder):
    manifest = read(folder, HEAD + TABLE.replace("a.mlir", "**/*.mlir"), output=folder / "models/deep")
    assert [entry.name for entry in manifest.entries()] == ["a", "spec"]


def test_one_source_may_have_other_flags_for_another_target(folder):
    text = HEAD + TABLE + TABLE.replace("gfx942", "vulkan") + 'flags = ["--iree-spirv-index-bits=64"]'
    assert list(read(folder, text).folders()) == ["a/gfx942", "a/vulkan"]


@pytest.mark.parametrize(
    ("addition", "expected"),
    [
        ('hint = ["dim0=1"]', ":5: build[1].hint: unknown key 'hint'; did you mean 'hints'?"),
        (
            'hint_sets = ["shrt"]\n[hint_sets]\nshort = []',
            ":5: build[1].hint_sets: unknown hint set 'shrt'; did",
        ),
        ('flag_sets = ["o3"]', ":5: build[1].flag_sets: unknown flag set 'o3'; none is defined"),
        (
            'hints = [\n  "dim0=1",\n  # "dim1=9..2"\n  "dim1=9..2",\n]',
            ":8: build[1].hints: hint 'dim1=9..2'",
        ),
        ('flags = ["--iree-hip-waves-per-eu=2"]', "is now named --iree-rocm-waves-per-eu"),
        ('pipeline = "range"', ":5: build[1].pipeline: unknown pipeline 'range'"),
        (
            "compiler_version = 3.13",
            ":5: build[1].compiler_version: expected a string in quotes, found a number",
        ),
        ('guards = "no"', ":5: build[1].guards: expected true or false, found a string"),
        ("timeout = nan", ":5: build[1].timeout: expected a positive number"),
        ('tuning_spec = "models/spek.mlir"', "did you mean 'spec.mlir'?"),
        ('name = "../up"', ":5: build[1].name: '../up' cannot name an output"),
        ('name = "/abs"', ":5: build[1].name: '/abs' cannot name an output"),
        ('[hint_sets]\n".." = []', ":6: hint_sets...: '..' cannot name an output"),
        ('[defaults]\nhints = ["dim0"]', ":6: defaults.hints: hint 'dim0'"),
        ("[default]", ":5: default: unknown key 'default'; did you mean 'defaults'?"),
        ("[hints]\nshort = []", "named sets go under [hint_sets]"),
        (TABLE.replace("gfx942", "gfx943"), ":7: build[2].targets: unknown target 'gfx943' (nearest: gfx942"),
        (TABLE.replace("models/a", "models/*z"), ":6: build[2].sources: 'models/*z.mlir' matches no file"),
        (TABLE.replace("models/a.mlir", "models"), "'models' is a folder; write 'models/*.mlir'"),
        (TABLE.replace("models/a", "empty"), ":6: build[2].sources: 'empty.mlir': the source is empty"),
        ('[[build]]\nsources = "models/a.mlir"', ":5: build[2].targets: name at least one"),
        (TABLE.replace("models/a", "other/a"), ":5: build[2]: it and build[1] would both write 'a/gfx942'"),
        (TABLE.replace("models/a", "other/A"), "would both write 'A/gfx942'"),
        (TABLE.replace("models/a", "nest/*/*"), "'a/gfx942/gfx942' would lie inside the output 'a/gfx942'"),
        ("targets = 1", "not a valid manifest: Cannot overwrite a value"),
        ("guards =\xa0true", r"(at line 5, column 9): 'guards =\xa0true'"),
    ],
)
def test_a_mistake_is_reported_with_its_place(folder, addition, expected):
    [mistake] = mistakes(folder, HEAD + TABLE + addition)
    assert mistake.startswith("m.toml")
    assert expected in mistake


def test_all_mistakes_are_reported_at_once_in_the_order_of_their_lines(folder):
    text = FULL.replace("mi300x", "mi3").replace("O3", "é").replace("guards", "guard").replace("8", "x")
    lines = [int(mistake.split(":")[1]) for mistake in mistakes(folder, text)]
    assert lines == [9, 12, 17, 24, 28]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TABLE, "start the manifest with the line: format_version = 1"),
        (
            "format_version = 2\nnew = 1",
            "m.toml:1: format_version: this hintfarm reads only format_version = 1",
        ),
        (HEAD + TABLE.replace("[[build]]", "[build]"), "m.toml:2: build: list the work in [[build]] tables"),
        ((HEAD + TABLE).encode("utf-16"), "save it as UTF-8"),
        ("a = " + "[" * 5000, "nested too deeply"),
        (b"#" * (16 * 2**20 + 1), "may have 16 MiB"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_manifest_is_refused(folder, text, expected):
    [mistake] = mistakes(folder, text)
    assert expected in mistake


def test_too_many_outputs_are_refused_before_they_are_listed(folder):
    names = [f"s{number}" for number in range(40)]
    sets = "".join(f"{name} = []\n" for name in names)
    many = folder / "many"
    many.mkdir()
    for number in range(700):
        (many / f"{number}.mlir").write_text("//")
    table = TABLE.replace("models/a", "many/*") + f"hint_sets = {names}\nflag_sets = {names}\n"
    [mistake] = mistakes(folder, f"{HEAD}[hint_sets]\n{sets}[flag_sets]\n{sets}{table}")
    assert "1,120,000 outputs" in mistake


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + "}"
    return (
        f"[{', '.join(map(toml, value))}]"
        if isinstance(value, list)
        else json.dumps(value, ensure_ascii=False)
    )


# No text with a slash is made up, so that no glob leaves the test's folder.
WORDS = st.text(st.characters(codec="utf-8", exclude_characters="/"), max_size=8) | st.sampled_from(
    ["models/a.mlir", "models/*", "**", ".", "", "*[", "x" * 300, "gfx942", "dim0=1", "o3", "any", "stock"]
)
VALUES = st.recursive(
    WORDS | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
ASSIGNMENTS = [number for number, line in enumerate(FULL.splitlines()) if " = " in line]


def accepted_or_refused(folder, text):
    try:
        manifest = read(folder, text)
    except RequestError as refusal:
        assert str(refusal).startswith(str(folder / "m.toml"))
    else:
        assert all((folder / name).resolve().is_relative_to(folder) for name in manifest.folders())


@given(st.dictionaries(st.sampled_from(ASSIGNMENTS), VALUES, min_size=1, max_size=4))
def test_any_value_is_accepted_or_refused(folder, changes):
    lines = FULL.splitlines()
    for number, value in changes.items():
        lines[number] = f"{lines[number].partition(' = ')[0]} = {toml(value)}"
    accepted_or_refused(folder, "\n".join(lines))


@given(st.integers(0, len(FULL)), st.integers(0, 40), st.binary(max_size=4).filter(lambda b: b"/" not in b))
def test_any_damage_is_accepted_or_refused(folder, start, length, inserted):
    text = FULL.replace("models/**/*", "*").replace("models/", "")
    accepted_or_refused(folder, text[:start].encode() + inserted + text[start + length :].encode())
