"""A cache hit through the command is nearly all imports, so `hintfarm compile` spares what it can."""

import sys
from importlib import import_module
from types import ModuleType

# Importing grpc loads these, and they take longer than the rest of it. A blocking call needs neither.
_UNUSED = ("asyncio", "grpc.aio")


class _Deferred(ModuleType):
    """Stands in for a module, and imports it if it is used after all."""

    def __getattr__(self, attribute: str) -> object:
        self.withdraw()
        return getattr(import_module(self.__name__), attribute)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_blocking_grpc() -> None:
    stand_ins = [_Deferred(name) for name in _UNUSED if name not in sys.modules]
    sys.modules.update({module.__name__: module for module in stand_ins})
    try:
        import_module("grpc")
    finally:
        for module in stand_ins:
            module.withdraw()
