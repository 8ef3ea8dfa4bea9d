import pytest

from mscgl.cli import main


def command(*arguments):
    """Run `mscgl` in this process, and return its exit status."""
    with pytest.raises(SystemExit) as ending:
        main(list(map(str, arguments)))
    return ending.value.code
