"""A sentence-embedding server that compiles its model at start-up, and takes sentences of any length.

    pip install '.[run]' onnx huggingface_hub 'tokenizers>=1'
    python examples/minilm_server.py --port 8080
    curl -d '["A first sentence.", "And another."]' http://127.0.0.1:8080

With --check (which needs onnxruntime) it compares the module with onnxruntime instead. HINTFARM_SERVER
names the farm. The model is Xenova/all-MiniLM-L6-v2 (Apache-2.0).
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
from tokenizers import CompiledTokenizer, Tokenizer, Truncation

import hintfarm
from hintfarm_runtime.devices import find_device
from hintfarm_runtime.program import Program

MODEL = "Xenova/all-MiniLM-L6-v2"
# The model has positions for this many tokens, and the tokenizer cuts a longer sentence off there.
MAX_TOKENS = 512
HINTS = [f"dim1=1..{MAX_TOKENS}"]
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
        self.program = Program(module, find_device(result.report, device))
        self.function = result.report.functions[0].name

    def __call__(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        """The vector of each token. Inputs that break a hint raise ValueError."""
        return self.program.call(self.function, *inputs.values())[0]


def tokenize(tokenizer: CompiledTokenizer, sentence: str) -> dict[str, np.ndarray]:
    (encoded,) = tokenizer.encode_batch([sentence])
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    return {name: np.array([getattr(encoded, field)], np.int64) for name, field in fields.items()}


def embed(model: Model, tokenizer: CompiledTokenizer, sentence: str) -> list[float]:
    """The direction of the mean of the tokens' vectors. Each sentence runs at its own length, unpadded."""
    total = model(tokenize(tokenizer, sentence))[0].sum(axis=0)
    return (total / np.linalg.norm(total)).tolist()


def serve(model: Model, tokenizer: CompiledTokenizer, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                sentences = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if not isinstance(sentences, list):
                    raise TypeError("send a list of sentences")
                status, answer = 200, [embed(model, tokenizer, each) for each in sentences]
            except (TypeError, ValueError) as error:
                status, answer = 400, {"error": str(error)}
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    print(f"POST a JSON list of sentences to http://127.0.0.1:{port}", flush=True)
    HTTPServer(("127.0.0.1", port), Handler).serve_forever()


def check(model: Model, tokenizer: CompiledTokenizer, onnx: str) -> None:
    import onnxruntime

    reference = onnxruntime.InferenceSession(onnx)
    for sentence in ("", "A short one.", "The farm compiles each kernel once. " * 5, "And so on. " * 200):
        inputs = tokenize(tokenizer, sentence)
        error = np.abs(model(inputs) - reference.run(None, inputs)[0]).max()
        print(f"{inputs['input_ids'].size} tokens: {error:.1e} from onnxruntime")
        if not error <= TOLERANCE:
            sys.exit(f"that is more than {TOLERANCE}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--target", default="vulkan", help="what hintfarm compiles for")
    parser.add_argument("--device", default="", help="part of the name of the device to run on")
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--check", action="store_true", help="compare with onnxruntime, and exit")
    options = parser.parse_args()

    onnx = hf_hub_download(MODEL, "onnx/model.onnx")
    recipe = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    recipe.padding, recipe.truncation = None, Truncation(MAX_TOKENS)
    tokenizer = recipe.compile()
    model = Model(onnx, options.target, options.device)
    if options.check:
        check(model, tokenizer, onnx)
    else:
        serve(model, tokenizer, options.port)


if __name__ == "__main__":
    main()
