"""A sentence-embedding server that compiles its model at start-up, for the shapes that it serves.

    pip install '.[run]' onnx huggingface_hub 'tokenizers>=1'
    python examples/minilm_server.py --port 8080
    curl -d '["A first sentence.", "And another."]' http://127.0.0.1:8080

With --check (which needs onnxruntime) it compares the module with onnxruntime instead, and then breaks a
hint on purpose. HINTFARM_SERVER names the farm. The model is Xenova/all-MiniLM-L6-v2 (Apache-2.0).
"""

import argparse
import json
import subprocess
import sys
import tempfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from iree import runtime
from tokenizers import CompiledTokenizer, Padding, Tokenizer, Truncation

import hintfarm
from hintfarm_runtime.program import to_host

MODEL = "Xenova/all-MiniLM-L6-v2"
MAX_BATCH, MAX_TOKENS, PADDING = 32, 512, 32
# The tokenizer pads each batch to a multiple of 32 tokens, so the server can promise that.
HINTS = [f"dim0=1..{MAX_BATCH}", f"dim1={PADDING}..{MAX_TOKENS}%{PADDING}"]
TOLERANCE = 1e-4


class Model:
    def __init__(self, onnx: str, target: str, device: str) -> None:
        with tempfile.TemporaryDirectory() as folder, hintfarm.Client() as client:
            source = Path(folder) / "model.mlir"
            importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx"]
            subprocess.run([*importer, onnx, "--opset-version=17", "-o", source], check=True)
            result = client.compile(source, targets=[target], hints=HINTS)[0]
            module = result.module
        compiled = 0 if result.cached else sum(not kernel.cached for kernel in result.kernels)
        print(f"{len(result.kernels)} kernels for {target}, {compiled} of them compiled for this start")
        self.device = runtime.get_device(device)
        config = runtime.Config(device=self.device)
        loaded = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, module), config)
        self.function = loaded[result.report.functions[0].name]

    def __call__(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        """The vector of each token. Inputs that break a hint raise ValueError."""
        output = self.function(inputs["input_ids"], inputs["attention_mask"], inputs["token_type_ids"])
        # Not output.to_host(), which fails on drivers that import only page-aligned host memory.
        return to_host(self.device, output)[0]


def tokenize(tokenizer: CompiledTokenizer, sentences: list[str]) -> dict[str, np.ndarray]:
    encoded = tokenizer.encode_batch(sentences)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {
        name: np.array([getattr(each, field) for each in encoded], np.int64) for name, field in fields.items()
    }


def embed(model: Model, inputs: dict[str, np.ndarray]) -> np.ndarray:
    """For each sentence, the direction of the mean of its tokens' vectors."""
    sums = (model(inputs) * inputs["attention_mask"][..., None]).sum(axis=1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def serve(model: Model, tokenizer: CompiledTokenizer, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                sentences = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, answer = 200, embed(model, tokenize(tokenizer, sentences)).tolist()
            except (TypeError, ValueError) as error:
                status, answer = 400, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    print(f"POST a JSON list of up to {MAX_BATCH} sentences to http://127.0.0.1:{port}", flush=True)
    HTTPServer(("127.0.0.1", port), Handler).serve_forever()


def check(model: Model, tokenizer: CompiledTokenizer, onnx: str) -> None:
    import onnxruntime

    reference = onnxruntime.InferenceSession(onnx)
    for sentences in (["A short one.", "And a second one."], ["The farm compiles each kernel once. " * 6]):
        inputs = tokenize(tokenizer, sentences)
        # The vectors of padding mean nothing, and `embed` leaves them out.
        errors = np.abs(model(inputs) - reference.run(None, inputs)[0])
        error = errors[inputs["attention_mask"] == 1].max()
        print(f"{inputs['input_ids'].shape}: {error:.1e} from onnxruntime, {errors.max():.1e} with padding")
        if not error <= TOLERANCE:
            sys.exit(f"that is more than {TOLERANCE}")
    try:
        model({name: tokens[:, :40].copy() for name, tokens in inputs.items()})
    except ValueError as refusal:
        print(f"a sequence of 40 is refused: {refusal}")
    else:
        sys.exit("a sequence of 40 was not refused")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--target", default="vulkan", help="what hintfarm compiles for")
    parser.add_argument("--device", default="vulkan", help="what the IREE runtime runs on, such as hip")
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--check", action="store_true", help="compare with onnxruntime, and exit")
    options = parser.parse_args()

    onnx = hf_hub_download(MODEL, "onnx/model.onnx")
    recipe = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    recipe.padding, recipe.truncation = Padding(pad_to_multiple_of=PADDING), Truncation(MAX_TOKENS)
    tokenizer = recipe.compile()
    model = Model(onnx, options.target, options.device)
    if options.check:
        check(model, tokenizer, onnx)
    else:
        serve(model, tokenizer, options.port)


if __name__ == "__main__":
    main()
