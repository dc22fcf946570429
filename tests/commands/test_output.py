"""What the commands print, and where they cannot print it."""

import json
import os
import subprocess

import pytest

from actors.cli.output import say, say_json
from adapters.core.redaction import register_secret
from tests.commands.test_inspection import MANIFESTS
from tests.harness.servers.tools import ROOT
from tests.harness.support.daemon import FROM_CHECKOUT
from tests.harness.support.waiting import TIMEOUT


def test_a_secret_that_json_would_escape_is_hidden_too(capsys):
    secret = 'pä"ss\\word-of-the-output-test'
    register_secret(secret)
    say(f"a {secret} b")
    say_json({"causes": [f"a {secret} b"], "count": 1})
    line, _, document = capsys.readouterr().out.partition("\n")
    assert (line, json.loads(document)) == ("a *** b", {"causes": ["a *** b"], "count": 1})


@pytest.mark.server
@pytest.mark.parametrize("output", ["text", "json"])
def test_plan_hides_a_login_in_a_faulty_annotation(svcmirror, output):
    faulty = MANIFESTS.replace("htp", "'http://admin:hunter2@web'")
    result = svcmirror.run("plan", "-f", "-", "-o", output, input=faulty)
    assert "***@web" in result.stdout
    assert "hunter2" not in result.stdout + result.stderr


@pytest.mark.server
@pytest.mark.parametrize("line", ["--help", "plan -f -", "plan -f - -o json"])
def test_a_reader_that_has_gone_gives_no_traceback(line):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as gone:
        result = subprocess.run(
            [*FROM_CHECKOUT, *line.split()],
            cwd=ROOT,
            input=MANIFESTS,
            stdout=gone,
            stderr=subprocess.PIPE,
            text=True,
            timeout=TIMEOUT,
        )
    assert (result.returncode, result.stderr) == (1, "")
