"""Calls made up from the OpenAPI description get answers that it describes, and so no 500."""

import os
import subprocess
import sys

# Raise it for a longer search.
EXAMPLES = int(os.environ.get("NEXTWATCH_EXAMPLES", 8))
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_nothing(serving, trained, tmp_path):
    with serving(trained) as client:
        options = f"--seed 1 --max-examples {EXAMPLES} --checks {CHECKS} --phases examples,fuzzing --no-color"
        command = [sys.executable, "-m", "schemathesis.cli", "run", str(client.base_url.join("/openapi.json"))]
        run = subprocess.run([*command, *options.split()], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0 and "Tested: 10" in run.stdout, run.stdout + run.stderr
