"""Both clients against a real farm, with faults planted on the way."""

import asyncio
import hashlib
import inspect
import pickle
import random
import time

import pytest

import hintfarm
from hintfarm.v1.compile_pb2 import FAILURE_KIND_CANCELLED, FAILURE_KIND_PARSE, TargetResult
from hintfarm.v1.farm_pb2 import UploadRequest
from hintfarm_core.content import digest_of
from tests.support.cli import DISPATCH, FAULTS, PROGRAM, new_dispatch
from tests.support.meddler import Meddler, change, refuse, strip_data
from tests.support.processes import free_port, wait_until

ELF = b"\x7fELF"
SLOW = FAULTS / "slow_tuned_matmul.mlir"


class Awaited:
    """An AsyncClient that is called like a Client."""

    def __init__(self, *address, **settings):
        self.runner = asyncio.Runner()
        self.client = hintfarm.AsyncClient(*address, **settings)

    def __getattr__(self, name):
        return lambda *arguments, **keywords: self.runner.run(
            getattr(self.client, name)(*arguments, **keywords)
        )

    def compile_batch(self, *arguments, **keywords):
        items = self.client.compile_batch(*arguments, **keywords)

        async def following():
            return await anext(items, None)

        return iter(lambda: self.runner.run(following()), None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        self.runner.close()


@pytest.fixture(params=[hintfarm.Client, Awaited], ids=["blocking", "asyncio"])
def connect(request):
    return request.param


@pytest.fixture
def meddler(farm):
    with Meddler(farm.stub()) as meddling:
        yield meddling


@pytest.fixture
def client(connect, meddler):
    with connect(meddler.address) as connected:
        yield connected


def running(farm):
    return sum(worker.running for worker in farm.status().workers)


def test_both_clients_have_the_same_methods_and_parameters():
    def surface(kind):
        methods = {name: member for name, member in vars(kind).items() if not name.startswith("_")}
        return {
            name: [
                (each.name, each.kind, each.default) for each in inspect.signature(method).parameters.values()
            ]
            for name, method in methods.items()
        }

    assert surface(hintfarm.Client) == surface(hintfarm.AsyncClient)


def test_a_small_source_takes_one_call_and_then_only_its_digest(client, meddler):
    source = new_dispatch()
    cold, warm = client.compile(source, ["GFX942"]), client.compile(source.encode(), "gfx942")
    assert (cold[0].cached, warm["gfx942"].cached) == (False, True)
    assert warm[0].binary() == cold[0].binary("double")
    assert warm[0].binary().startswith(ELF)
    assert meddler.calls() == {"Compile": 2}
    assert [sent.source.WhichOneof("form") for [sent] in meddler.received["Compile"]] == ["data", "digest"]


def test_a_large_file_is_uploaded_in_pieces_and_only_when_the_farm_lacks_it(connect, meddler, tmp_path):
    path = tmp_path / "a large one.mlir"
    path.write_text(new_dispatch(padding=5 * 2**20))
    for cached in (False, True):
        with connect(meddler.address) as client:
            assert client.compile(path, ["gfx942"])[0].cached is cached
    [pieces] = meddler.received["Upload"]
    assert max(len(piece.data) for piece in pieces) == 2**20
    assert b"".join(piece.data for piece in pieces) == path.read_bytes()


def test_a_module_larger_than_a_message_arrives_whole(client, meddler):
    weights = random.Random(1).randbytes(5 * 2**20)
    tensor = f"tensor<{len(weights) // 4}xi32>"
    source = f"""func.func @main(%x: {tensor}) -> {tensor} {{
      %w = arith.constant dense<"0x{weights.hex()}"> : {tensor}
      %y = arith.addi %x, %w : {tensor}
      return %y : {tensor}
    }}"""
    assert weights in client.compile(source, ["vulkan"])[0].module
    assert meddler.calls()["Download"] == 1


def test_options_reach_the_farm(client, meddler):
    spec = "module attributes {transform.with_named_sequence} {}"
    meddler.faults["Compile"] = [refuse("INVALID_ARGUMENT")]
    with pytest.raises(hintfarm.RequestError):
        client.compile(
            DISPATCH,
            ["gfx942"],
            hints="const0=%128",
            pipeline="stock",
            flags=["--iree-opt-level=O3"],
            tuning_spec=spec,
            compiler_version="3.13",
            guards=False,
            intermediates=True,
            timeout=9,
            priority="batch",
            cache=False,
            download=False,
        )
    [[sent]] = meddler.received["Compile"]
    options = sent.options
    assert (options.hints, options.pipeline, options.flags) == (
        ["const0=%128"],
        "stock",
        ["--iree-opt-level=O3"],
    )
    assert (options.tuning_spec.data, options.compiler_version) == (spec.encode(), "3.13")
    assert options.no_guards and options.intermediates and sent.skip_cache and sent.omit_artifact_data
    assert (sent.timeout_seconds, sent.priority) == (9, 2)


def test_a_program_gives_a_module_and_a_dispatch_says_that_it_has_none(client):
    result = client.compile(PROGRAM, ["vulkan"], hints=["dim0=32..512%32"])[0]
    assert result.module == result.artifacts["module.vmfb"]
    assert result.report.input_hints[0].range.multiple == 32
    with pytest.raises(hintfarm.RequestError, match="dispatch"):
        _ = client.compile(DISPATCH, ["gfx942"])[0].module


def test_a_failed_compile_is_data_until_it_is_used(client):
    response = client.compile("not mlir", ["gfx942", "vulkan"])
    assert not response.ok
    assert [result.failure.kind for result in response] == [FAILURE_KIND_PARSE] * 2
    with pytest.raises(hintfarm.CompileError, match="gfx942: "):
        _ = response[0].module
    with pytest.raises(hintfarm.CompileError) as raised:
        response.raise_on_failure()
    assert list(pickle.loads(pickle.dumps(raised.value)).failures) == ["gfx942", "vulkan"]


@pytest.mark.parametrize(
    ("source", "keywords", "kind", "words"),
    [
        (DISPATCH, {"targets": ["gfx943"]}, hintfarm.RequestError, "nearest: gfx942"),
        (DISPATCH, {"compiler_version": "2.0"}, hintfarm.NotFoundError, "2.0"),
        (DISPATCH, {"priority": "urgent"}, hintfarm.RequestError, "interactive or batch"),
        (DISPATCH, {"hints": ["dim0=\udcff"]}, hintfarm.RequestError, "not valid text"),
        (DISPATCH, {"hints": ["x" * 2**23]}, hintfarm.RequestError, "larger than max"),
        (DISPATCH.with_name("absent.mlir"), {}, hintfarm.RequestError, "cannot read .*absent.mlir"),
        ("model.mlir", {}, hintfarm.RequestError, r"pathlib.Path\('model.mlir'\)"),
        (b"", {}, hintfarm.RequestError, "empty"),
    ],
    ids=["target", "version", "priority", "surrogate", "message", "file", "name", "empty"],
)
def test_a_wrong_request_raises_with_its_cause(client, source, keywords, kind, words):
    with pytest.raises(kind, match=words):
        client.compile(source, **{"targets": ["gfx942"]} | keywords)


def test_a_source_past_the_limit_is_refused_before_it_is_read(client, meddler, tmp_path):
    with (tmp_path / "huge.mlir").open("wb") as sparse:
        sparse.truncate(2**40)
    with pytest.raises(hintfarm.RequestError, match="external parameters"):
        client.compile(tmp_path / "huge.mlir", ["gfx942"])
    assert meddler.calls() == {}


def test_artifacts_can_stay_on_the_farm_and_be_fetched_by_digest(client):
    result = client.compile(DISPATCH, ["gfx942"], download=False)[0]
    with pytest.raises(hintfarm.RequestError, match="download=False"):
        result.binary()
    [artifact] = result.proto.artifacts
    assert hashlib.sha256(client.download(artifact.digest)).hexdigest() == artifact.digest.sha256


def spoil_inline(response):
    response.results[0].artifacts[0].data = b"spoilt"


def spoil_piece(piece):
    piece.data = piece.data[::-1]


@pytest.mark.parametrize(
    ("compile_fault", "download_faults", "calls"),
    [
        (spoil_inline, [], {"Compile": 1, "Download": 1}),
        (strip_data, [refuse("UNAVAILABLE", after=1)], {"Compile": 1, "Download": 2}),
        (strip_data, [refuse("NOT_FOUND")], {"Compile": 2, "Download": 1}),
        (strip_data, [refuse("DATA_LOSS")], {"Compile": 2, "Download": 1}),
        (strip_data, [change(spoil_piece)], {"Compile": 2, "Download": 1}),
    ],
    ids=["wrong inline", "broken stream", "evicted", "damaged in the store", "damaged on the way"],
)
def test_a_lost_or_damaged_artifact_is_got_again(client, meddler, compile_fault, download_faults, calls):
    right = client.compile(DISPATCH, ["gfx942"])[0].binary()
    meddler.received.clear()
    meddler.faults.update(Compile=[change(compile_fault)], Download=list(download_faults))
    assert client.compile(DISPATCH, ["gfx942"])[0].binary() == right
    assert meddler.calls() == calls


def test_a_cache_that_keeps_losing_the_result_ends_in_an_error(client, meddler):
    meddler.faults.update(Compile=[change(strip_data)] * 3, Download=[refuse("NOT_FOUND")] * 3)
    with pytest.raises(hintfarm.UnavailableError, match="too small"):
        client.compile(DISPATCH, ["gfx942"])
    assert [sent.skip_cache for [sent] in meddler.received["Compile"]] == [False, False, True]


def test_a_detached_result_is_fetched(client, meddler, farm):
    def detach(response):
        strip_data(response)
        data = response.results[0].SerializeToString()
        stored = farm.stub().Upload(iter([UploadRequest(digest=digest_of(data), data=data)]))
        response.results[0].CopyFrom(TargetResult(target="gfx942", cached=True, detached=stored.digest))

    meddler.faults["Compile"] = [change(detach)]
    response = client.compile(DISPATCH, ["gfx942"])
    assert response[0].binary("double").startswith(ELF)
    assert response.proto.results[0].report.kernels[0].name == "double"


def test_a_full_queue_is_asked_again_after_its_delay_however_short_the_patience(connect, meddler):
    meddler.faults["GetStatus"] = [refuse("RESOURCE_EXHAUSTED", pushback_ms=200)] * 2
    began = time.monotonic()
    with connect(meddler.address, connect_timeout=0, retry_timeout=0) as client:
        assert client.status().workers
    assert time.monotonic() - began >= 0.4
    assert meddler.calls() == {"GetStatus": 3}


def test_a_delay_past_the_deadline_is_not_waited_for(client, meddler):
    meddler.faults["Compile"] = [refuse("RESOURCE_EXHAUSTED", pushback_ms=10**6)]
    with pytest.raises(hintfarm.DeadlineError, match="planted RESOURCE_EXHAUSTED"):
        client.compile(DISPATCH, ["gfx942"], deadline=500)


def test_a_deadline_ends_the_call_and_then_the_compile(client, farm):
    with pytest.raises(TimeoutError):
        client.compile(SLOW, ["gfx942"], deadline=0.5)
    wait_until(lambda: running(farm) == 0, "the compile to be withdrawn")


def test_a_cancelled_task_withdraws_its_compile(farm):
    async def leave():
        async with hintfarm.AsyncClient(farm.address) as client:
            task = asyncio.create_task(client.compile(SLOW, ["gfx942"]))
            await asyncio.to_thread(wait_until, lambda: running(farm))
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            await asyncio.to_thread(wait_until, lambda: running(farm) == 0)

    asyncio.run(leave())


def test_a_dead_address_among_several_is_passed_over(connect, farm):
    dead = [f"127.0.0.1:{free_port()}" for _ in range(3)]
    with connect(", ".join([*dead, farm.address]), connect_timeout=60) as client:
        assert "ranges" in client.capabilities().pipelines


@pytest.mark.parametrize("template", ["127.0.0.1:{port}", "localhost:{port}", "unix:{folder}/absent"])
def test_a_farm_that_was_never_there_is_given_up_without_the_long_patience(connect, template):
    address = template.format(port=free_port(), folder=DISPATCH.parent.anchor + "nonexistent")
    with (
        connect(address, connect_timeout=0.2, retry_timeout=10**6) as client,
        pytest.raises(hintfarm.UnavailableError, match=address.rpartition(":")[2]),
    ):
        client.compile(DISPATCH, ["gfx942"], deadline=30)


def test_progress_is_reported_by_kernel_across_a_broken_stream(client, meddler):
    events = []
    meddler.faults["Watch"] = [refuse("NOT_FOUND"), refuse("UNAVAILABLE")]
    response = client.compile(PROGRAM, ["vulkan"], cache=False, on_progress=events.append)
    assert {event.target for event in events} == {"vulkan"}
    assert max(event.kernels_done for event in events) == len(response[0].kernels) == 1
    assert meddler.received["Submit"][0][0].needs_watcher


def test_a_submitted_compile_is_watched_through_another_client(connect, client, farm):
    submission = client.submit(new_dispatch(), ["gfx942"])
    with connect(farm.address) as other:
        assert other.watch(submission)[0].binary().startswith(ELF)
        with pytest.raises(hintfarm.NotFoundError):
            other.watch("0" * len(submission))


def test_a_submitted_compile_can_be_cancelled(client):
    submission = client.submit(SLOW, ["gfx942"])
    client.cancel(submission)
    assert client.watch(submission)[0].failure.kind == FAILURE_KIND_CANCELLED


def test_a_purged_result_is_compiled_again(client):
    source = new_dispatch()
    assert client.purge([client.compile(source, ["gfx942"])[0].key.sha256]) == 1
    assert not client.compile(source, ["gfx942"])[0].cached


def test_a_closed_client_says_so(client):
    client.close()
    with pytest.raises(hintfarm.RequestError, match="closed"):
        client.status()


def test_a_batch_reads_no_further_ahead_than_its_window(client):
    read = []

    def requests():
        for number in range(200):
            read.append(number)
            yield hintfarm.Request(DISPATCH, ["gfx942"])

    answered = []
    for item in client.compile_batch(requests(), window=4):
        assert len(read) - len(answered) <= 4
        assert item.response[0].binary().startswith(ELF)
        answered.append(item.index)
    assert sorted(answered) == read == list(range(200))


def test_a_batch_goes_on_past_wrong_entries(client):
    requests = [
        hintfarm.Request(DISPATCH, ["gfx943"]),
        hintfarm.Request(DISPATCH.with_name("absent.mlir"), ["gfx942"]),
        hintfarm.Request("not mlir", ["gfx942"]),
        hintfarm.Request(DISPATCH, ["gfx942"]),
    ]
    items = sorted(client.compile_batch(requests))
    assert [item.request for item in items] == requests
    assert "unknown target" in str(items[0].error)
    assert "cannot read" in str(items[1].error)
    assert [item.response.ok for item in items[2:]] == [False, True]


def test_a_broken_batch_sends_only_the_unanswered_entries_again(client, meddler):
    meddler.faults["CompileBatch"] = [refuse("UNAVAILABLE", after=3)]
    items = list(client.compile_batch([hintfarm.Request(DISPATCH, ["gfx942"])] * 8, window=8))
    assert sorted(item.index for item in items) == list(range(8))
    assert {entry.index for entry in meddler.received["CompileBatch"][1]} == {
        item.index for item in items[3:]
    }


def test_a_batch_uploads_a_shared_source_once(client, meddler):
    source = new_dispatch(padding=2**17)
    requests = [hintfarm.Request(source, ["gfx942"], hints=[f"const0=..{top}"]) for top in (128, 256, 512)]
    assert [item.response.ok for item in client.compile_batch(requests)] == [True] * 3
    assert meddler.calls()["Upload"] == 1


def test_a_batch_entry_whose_artifact_was_evicted_is_sent_again(client, meddler):
    meddler.faults["CompileBatch"] = [change(lambda answer: strip_data(answer.response))]
    meddler.faults["Download"] = [refuse("NOT_FOUND")]
    [item] = client.compile_batch([hintfarm.Request(DISPATCH, ["gfx942"])])
    assert item.response[0].binary().startswith(ELF)
    assert [entry.index for entry in meddler.received["CompileBatch"][0]] == [0, 0]


def test_a_comparison_starts_afresh_after_a_broken_stream(client, meddler):
    meddler.faults["Compare"] = [refuse("UNAVAILABLE", after=2)]
    sources = {"small": DISPATCH, "large": new_dispatch(padding=2**17)}
    comparison = client.compare(sources, [hintfarm.Arm("gfx942"), hintfarm.Arm("gfx942", pipeline="stock")])
    assert list(comparison.sources) == ["small", "large"]
    assert (len(comparison.arms), len(comparison.results), len(comparison.pairs)) == (2, 4, 2)
    assert meddler.calls() == {"Upload": 1, "Compare": 2}
