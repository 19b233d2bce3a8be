import pytest

from tests.pipelines.binaries.native import dump
from tests.pipelines.report.sources import matmul


@pytest.fixture(scope="package")
def stock_matmul(tmp_path_factory):
    """The binary that IREE itself writes for a matmul, by target."""
    binaries = {}

    def binary(target, element="f16"):
        if (target, element) not in binaries:
            folder = tmp_path_factory.mktemp("stock")
            dump(matmul(element=element), target, folder)
            binaries[target, element] = next(
                p for p in folder.iterdir() if p.suffix in (".spv", ".hsaco")
            ).read_bytes()
        return binaries[target, element]

    return binary
