"""A sentence-embedding server that compiles its model at start-up, and takes sentences of any length.

    pip install '.[run,onnx]' huggingface_hub 'tokenizers>=1'
    python examples/minilm_server.py [PORT]
    curl -d '["A first sentence.", "And another."]' http://127.0.0.1:8080

HINTFARM_SERVER names the farm. The model is Xenova/all-MiniLM-L6-v2 (Apache-2.0).
"""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer, Truncation

import hintfarm

NAME = "Xenova/all-MiniLM-L6-v2"
# The model has positions for this many tokens, and the tokenizer cuts a longer sentence off there.
MAX_TOKENS = 512

model = hintfarm.load(hf_hub_download(NAME, "onnx/model.onnx"), hints=[f"sequence_length=1..{MAX_TOKENS}"])
recipe = Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json"))
recipe.padding, recipe.truncation = None, Truncation(MAX_TOKENS)
tokenizer = recipe.compile()


def embed(sentence: str) -> list[float]:
    """Return the direction of the mean of the tokens' vectors. The sentence runs unpadded."""
    (tokens,) = tokenizer.encode_batch([sentence])
    ids, mask, types = [tokens.ids], [tokens.attention_mask], [tokens.type_ids]
    total = model(input_ids=ids, attention_mask=mask, token_type_ids=types)[0][0].sum(axis=0)
    return (total / np.linalg.norm(total)).tolist()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            sentences = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if not isinstance(sentences, list):
                raise TypeError("send a list of sentences")
            status, answer = 200, [embed(each) for each in sentences]
        except (TypeError, ValueError) as error:
            status, answer = 400, {"error": str(error)}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


port = int(sys.argv[1]) if sys.argv[1:] else 8080
print(f"Running on {model.device}. POST a JSON list of sentences to http://127.0.0.1:{port}", flush=True)
ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()
