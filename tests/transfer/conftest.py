import json
import subprocess

import pytest


@pytest.fixture
def ask(meshplan):
    def answer(request, *flags):
        output = subprocess.check_output(
            [meshplan, *flags, "batch"], input=json.dumps(request).encode()
        )
        return json.loads(output)

    return answer
