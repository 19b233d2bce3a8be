"""What a request may say, and its canonical form.

The client, the gateway and the pipelines must agree on these rules, so they lie beside the stubs and
import nothing else. A broken rule raises RequestError with a message for the caller.
"""
