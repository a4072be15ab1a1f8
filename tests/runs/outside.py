"""What the tests of outside methods share."""

import shlex
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "methods"
TINY = {"data.size": "tiny", "priors": "oracle", "geometry.steps": 300}


def python(*arguments):
    return shlex.join(map(str, (sys.executable, *arguments)))
