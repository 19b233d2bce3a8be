"""A/B comparisons.

`plan`, `pairing`, `metrics`, `summary`, `gates` and `builder` turn compile results into a Comparison. They
import only the stubs and the rules, because the gateway runs them too. `show` renders a Comparison, `run`
measures its arms on a local device, and `advice` searches for hints with it.
"""
