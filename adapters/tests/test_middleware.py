"""A short survey of real middleware. Each passes, and fails when it is told a limit that is one too low."""

import json
import os
import shutil

import pytest

from middleware import LIMIT, MIDDLEWARE, PAGE, Middleware, rules_broken

pytestmark = pytest.mark.usefixtures("binary")
each = pytest.mark.parametrize(
    "it", [pytest.param(it, id=it.name, marks=[pytest.mark.nightly] * it.nightly) for it in MIDDLEWARE]
)


def needs_program(it: Middleware) -> None:
    if it.name == "nginx" and not shutil.which("nginx", path=os.environ["PATH"] + ":/usr/sbin"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")


@each
def test_it_passes_under_its_true_settings(it: Middleware) -> None:
    needs_program(it)
    report = it.check("--seed=1")
    assert report["verdict"] == "pass", json.dumps(report, indent=2)
    # nginx's version is the distribution's.
    row = f"| {it.name} | " + (f"{it.version()} |" if it.name != "nginx" else "")
    assert row in PAGE.read_text()
    assert all(finding.text in PAGE.read_text() for finding in it.findings)


@each
def test_it_fails_when_told_a_limit_that_is_one_too_low(it: Middleware) -> None:
    needs_program(it)
    assert rules_broken(it.check("--seed=1", limit=LIMIT - 1)) in (["agreement"], ["no over-admission"])


@pytest.mark.parametrize("form", ["draft-6", "draft-7"])
def test_the_older_drafts_fields_are_read(form: str) -> None:
    express = Middleware("express-rate-limit", ("express.js", form))
    report = express.check("--seed=1", "--cases=12")
    assert (report["verdict"], report["warnings"], "remaining" in report["fields"]) == ("pass", [], True)
    assert "`RateLimit-Policy`" in express.check(limit=LIMIT - 1)["failures"][0]["message"]


def test_nginx_without_nodelay_is_inconclusive() -> None:
    (nginx,) = (it for it in MIDDLEWARE if it.name == "nginx")
    needs_program(nginx)
    assert "holds a request until its turn" in nginx.run(arguments=["delay"])["problems"][0]
