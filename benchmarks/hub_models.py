"""Load models from Hugging Face with `hintfarm.load`, check their answers, and measure the loader.

    pip install onnxruntime onnxscript transformers
    python -m benchmarks.hub_models [minilm loader distilgpt2 resnet50 embedded large]

HINTFARM_SERVER names the farm. The exit status is 1 if an answer is wrong.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper
from torch.export import Dim, export

import hintfarm
from hintfarm_runtime.timing import interleaved, time_ratio

MINILM, DISTILGPT2, RESNET50 = "Xenova/all-MiniLM-L6-v2", "distilbert/distilgpt2", "microsoft/resnet-50"
# Of the largest value.
TOLERANCE = 1e-4
ROUNDS = 31
# Prints what a process of its own, with no PyTorch in it, needs for a compile.
COMPILE = """
import pathlib, re, sys, hintfarm
from hintfarm._models.sources import import_model
model = import_model(pathlib.Path(sys.argv[1]))
with hintfarm.Client() as client:
    result = client.compile(model, ["vulkan"])[0]
    result.save(sys.argv[2])
peak = int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) * 1024
weights = sum(len(each.data) for each in model.weights.values())
print(f"{weights:,} bytes of weights, {len(model.mlir):,} uploaded, cached {result.cached},", end=" ")
print(f"peak memory {peak / weights:.2f} of the weights")
"""


def check(what: str, found, expected) -> None:
    expected = np.asarray(expected)
    error = np.abs(np.asarray(found) - expected).max() / np.abs(expected).max()
    print(f"{what}: off by {error:.1e} of the largest value", flush=True)
    if not error <= TOLERANCE:
        sys.exit(f"that is more than {TOLERANCE}")


def timed_load(source, **options) -> hintfarm.Model:
    start = time.perf_counter()
    model = hintfarm.load(source, **options)
    print(f"loaded on {model.device} in {time.perf_counter() - start:.1f} s", flush=True)
    return model


def sentences(batch: int, length: int) -> dict[str, np.ndarray]:
    ids = np.random.default_rng(length).integers(1000, 30000, (batch, length))
    mask = np.ones_like(ids)
    mask[1:, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def minilm() -> None:
    path = hf_hub_download(MINILM, "onnx/model.onnx")
    model, reference = timed_load(path, specialize=False), onnxruntime.InferenceSession(path)
    for shape in (1, 1), (1, 32), (3, 41), (1, 200):
        inputs = sentences(*shape)
        check(f"MiniLM {shape}", model(**inputs)[0], reference.run(None, inputs)[0])


def loader() -> None:
    path, inputs = hf_hub_download(MINILM, "onnx/model.onnx"), sentences(1, 32)
    plain, model, done = timed_load(path, specialize=False), timed_load(path), threading.Event()
    expected = plain(**inputs)[0]

    def serve(_: int) -> list[np.ndarray]:
        answers = []
        while not done.is_set():
            answers.append(model(**inputs)[0])
            if model.specialized:
                done.set()
        return [*answers, model(**inputs)[0]]

    with ThreadPoolExecutor(4) as threads:
        answers = [each for some in threads.map(serve, range(4), timeout=1800) for each in some]
    check(f"{len(answers)} calls from four threads through the switch", answers, expected)
    function = plain.report.functions[0].name
    calls = {
        0: lambda: plain._program.call(function, *inputs.values()),
        1: lambda: plain(**inputs),
        2: lambda: model(**inputs),
    }
    times = interleaved(calls, ROUNDS)
    for what, base, arm in ("the loader over the runtime", 0, 1), ("specialized over dynamic", 1, 2):
        ratio = time_ratio(times[base], times[arm])
        print(f"{what}: {ratio.median:.3f} ({ratio.low:.3f} to {ratio.high:.3f})")


class WithCache(torch.nn.Module):
    """Takes and gives the key-value cache as plain tensors."""

    def __init__(self, model) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids, past):
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(keys, values, layer)
        logits = self.model(input_ids, past_key_values=cache, use_cache=True).logits
        return {"logits": logits, "past": [each for one in cache.layers for each in (one.keys, one.values)]}


def distilgpt2() -> None:
    module = transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(DISTILGPT2)
    example = torch.zeros(1, 3, dtype=torch.long), [torch.zeros(1, 12, 5, 64) for _ in range(12)]
    shapes = {1: Dim("tokens", min=1, max=512)}, [{2: Dim("cached", min=0, max=511)}] * 12
    model = timed_load(export(WithCache(module), example, dynamic_shapes=shapes), specialize=False)
    text = new = tokenizer("A compile farm is").input_ids
    past = [np.zeros((1, 12, 0, 64), np.float32)] * 12
    for _ in range(8):
        logits, *past = model.on_device([new], *past)
        last = logits.numpy()[0, -1]
        check(f"distilgpt2 at {len(text)} tokens", last, module(torch.tensor([text])).logits[0, -1])
        new = [int(last.argmax())]
        text = [*text, *new]
    print(repr(tokenizer.decode(text)))


def resnet50() -> None:
    module = transformers.AutoModelForImageClassification.from_pretrained(RESNET50).eval()
    images = torch.randn(3, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    model = timed_load(export(module, (images,), dynamic_shapes=[{0: Dim("batch", min=1, max=64)}]))
    for batch in 1, 3:
        check(f"resnet50 at batch {batch}", model(images[:batch])["logits"], module(images[:batch]).logits)


def compile_apart(path: Path) -> None:
    subprocess.run([sys.executable, "-c", COMPILE, path, path.with_name("out")], check=True)


def embedded() -> None:
    """Compile distilgpt2 as one ONNX file that holds its weights."""
    module = transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2, use_cache=False).eval()
    ids = torch.tensor([[32, 17632, 5318, 318]])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        torch.onnx.export(module, (ids,), path, dynamic_shapes=[{1: Dim("tokens")}], external_data=False)
        compile_apart(path)
        check("distilgpt2 from ONNX", timed_load(path.with_name("out"))(ids[:, :3])[0], module(ids[:, :3])[0])


def large() -> None:
    """Compile a chain of matmuls with 2 GB of weights, and then the same with other weights."""
    width, layers = 4096, 32
    size = width * width * 4
    nodes = [helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"x{n + 1}"]) for n in range(layers)]
    ends = [[helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, ["rows", width])] for n in (0, layers)]
    graph = helper.make_graph(nodes, "chain", *ends)
    for n in range(layers):
        tensor = graph.initializer.add(name=f"w{n}", data_type=TensorProto.FLOAT, dims=[width, width])
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in ("location", "weights"), ("offset", n * size), ("length", size):
            tensor.external_data.add(key=key, value=str(value))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(helper.make_model(graph), path := Path(folder, "model.onnx"))
        for value in 1, 2:
            np.full(layers * width * width, value, np.float32).tofile(path.with_name("weights"))
            compile_apart(path)


def main() -> None:
    parts = {each.__name__: each for each in (minilm, loader, distilgpt2, resnet50, embedded, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=parts)
    # With one thread, the time of a CPU driver is steady.
    os.environ["LP_NUM_THREADS"] = "1"
    with torch.no_grad():
        for name in parser.parse_args().parts:
            parts[name]()


if __name__ == "__main__":
    main()
