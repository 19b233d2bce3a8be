"""Implements `hintfarm.load`: from a model file to a function that runs on this machine's device."""

from hintfarm_runtime.loader.loading import load
from hintfarm_runtime.loader.model import Model
from hintfarm_runtime.loader.outputs import DeviceArray, Outputs

__all__ = ["DeviceArray", "Model", "Outputs", "load"]
