import pytest


@pytest.fixture
def loader():
    """The name of the boot loader, for a test that is not parametrised with another."""
    return "grub"


@pytest.fixture
def with_loader(machine, loader):
    """Gives the fake machine that boot loader."""
    machine.use_loader(loader)
