"""A result's folder."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import hintfarm
from hintfarm._files import write_atomically
from hintfarm.v1.compile_pb2 import CompileResponse, TargetResult
from hintfarm_core.content import digest_of


def result(*names, failed=False, target="gfx942", data=b"new"):
    proto = TargetResult(
        target=target,
        artifacts=[{"name": name, "digest": digest_of(data)} for name in names],
        report={"target": target},
    )
    if failed:
        proto.failure.message = "it failed"
    return hintfarm.Result(proto, dict.fromkeys(names, data))


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def test_an_earlier_result_goes_and_the_users_files_stay(tmp_path):
    result("old.hsaco", "old.ll", "old.s", "old.mlir", "module.vmfb").save(tmp_path)
    for name in ("notes.txt", "source.mlir"):
        (tmp_path / name).touch()
    assert result("new.hsaco").save(tmp_path) == [tmp_path / "new.hsaco", tmp_path / "report.json"]
    assert listing(tmp_path) == ["new.hsaco", "notes.txt", "report.json", "source.mlir"]
    (tmp_path / "new.mlir").touch()
    result("new.hsaco").save(tmp_path)
    assert (tmp_path / "new.mlir").exists()


def test_a_failure_and_a_success_each_leave_nothing_of_the_other(tmp_path):
    result("kernel.hsaco", "module.vmfb").save(tmp_path)
    result("reproducer.mlir", failed=True).save(tmp_path)
    assert listing(tmp_path) == ["failure.json", "reproducer.mlir"]
    assert json.loads((tmp_path / "failure.json").read_text())["failure"]["message"] == "it failed"
    result("kernel.hsaco").save(tmp_path)
    assert listing(tmp_path) == ["kernel.hsaco", "report.json"]


def test_binaries_from_elsewhere_are_neither_removed_nor_passed_off(tmp_path):
    (tmp_path / "shader.spv").touch()
    with pytest.raises(hintfarm.RequestError, match=r"shader\.spv is not from hintfarm"):
        result("kernel.spv").save(tmp_path)
    assert listing(tmp_path) == ["shader.spv"]


@pytest.mark.parametrize("name", ["../out.hsaco", "/tmp/out.hsaco", "..", ".profile", "a\\b", "", "a\x1b[2J"])
def test_a_name_from_the_farm_cannot_leave_the_folder(tmp_path, name):
    with pytest.raises(hintfarm.RequestError, match="not a plain file name"):
        result(name).save(tmp_path / "out")
    with pytest.raises(hintfarm.RequestError, match="not a plain file name"):
        hintfarm.Response(CompileResponse(), [result(target=name)]).save(tmp_path / "out")
    assert listing(tmp_path) == []


def test_a_link_in_the_folder_is_replaced_and_not_written_through(tmp_path):
    (tmp_path / "precious").write_text("kept")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "kernel.hsaco").symlink_to(tmp_path / "precious")
    result("kernel.hsaco").save(tmp_path / "out")
    assert (tmp_path / "precious").read_text() == "kept"


def test_an_interrupted_save_leaves_no_report_and_the_next_one_cleans_up(tmp_path, monkeypatch):
    result("a.hsaco", data=b"old").save(tmp_path)
    replace = Path.replace

    def replace_until_c(path, target):
        if path.name == "c.hsaco":
            raise KeyboardInterrupt
        replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_until_c)
        result("b.hsaco", "c.hsaco").save(tmp_path)
    assert listing(tmp_path) == [".hintfarm-partial", "b.hsaco"]
    result("d.hsaco").save(tmp_path)
    assert listing(tmp_path) == ["d.hsaco", "report.json"]


def test_saves_at_once_leave_one_whole_result(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: result(f"{n}.hsaco", f"{n}.s").save(tmp_path / "out"), range(40)))
    assert listing(tmp_path) == ["out"]
    binary, assembly, report = listing(tmp_path / "out")
    assert (assembly, report) == (binary.replace(".hsaco", ".s"), "report.json")


def test_a_failed_write_names_its_file_and_leaves_nothing(tmp_path):
    (tmp_path / "taken").mkdir()
    with pytest.raises(IsADirectoryError) as raised:
        write_atomically(tmp_path / "taken", b"data")
    assert raised.value.filename == str(tmp_path / "taken")
    assert listing(tmp_path) == ["taken"]
