"""Checks every real store, finds each known fault afresh, and rebuilds corpus/real/ and docs/real-stores.md.

Nothing is written unless every store passes, and every fault is both generated and confirmed directly.
"""

import json
import sys

from catalog import HERE, STORES, Finding, Json, Store

SEEDS = range(1, 6)
PAGE = HERE.parents[1] / "docs/real-stores.md"
MARK = "<!-- survey.py writes the rest of this page. -->\n"
TABLE_HEAD = """
| store | version | abilities | profile | verdict | calls checked | findings |
|---|---|---|---|---|---|---|
"""


def scenario_text(scenario: Json) -> str:
    """One line for each field, and for each step."""
    first = ["format", "note", "subject", "rule", "window_ms", "limit"]
    names = [*first, *sorted(scenario.keys() - {*first, "steps"})]
    fields = "".join(f'  "{name}": {json.dumps(scenario[name])},\n' for name in names)
    leading = [
        {name: step[name] for name in ("op", "key", "at") if name in step} for step in scenario["steps"]
    ]
    steps = [f"    {json.dumps(lead | step)}" for lead, step in zip(leading, scenario["steps"], strict=True)]
    return "{\n" + fields + '  "steps": [\n' + ",\n".join(steps) + "\n  ]\n}\n"


def table_row(store: Store, greeting: Json) -> str:
    calls = 0
    for seed in SEEDS:
        report = store.check(f"--seed={seed}")
        print(
            f"{greeting['name']}, seed {seed}: {report['verdict']} in {report['seconds']:.1f} s", flush=True
        )
        if report["verdict"] != "pass":
            sys.exit(json.dumps(report, indent=2))
        calls += report["calls"]
    profile = ", ".join(f"`{field}: {value}`" for field, value in greeting["profile"].items())
    verdict = "".join(["pass", *(f", with *{rule}* ignored" for rule in store.ignored)])
    cells = [greeting["name"], store.version(), ", ".join(greeting["can"]), profile, verdict, f"{calls:,}"]
    return f"| {' | '.join(cells)} | {len(store.findings) or 'none'} |\n"


def rediscover(finding: Finding) -> tuple[str, str]:
    """The finding's smallest scenario, and its part of the page."""
    confirmation = finding.confirm()
    if confirmation.returncode != 0:
        sys.exit(f"{finding.name} is not confirmed:\n{confirmation.stdout}{confirmation.stderr}")
    reports = [finding.search(f"--seed={seed}") for seed in SEEDS]
    failures = [it for report in reports for it in report["failures"] if it["rule"] == finding.rule]
    print(f"{finding.name}: found with {len(failures)} of {len(SEEDS)} seeds", flush=True)
    if not failures:
        sys.exit(f"no seed finds {finding.name}")
    smallest = min(failures, key=lambda failure: (failure["calls"], len(json.dumps(failure["scenario"]))))
    scenario = scenario_text({**smallest["scenario"], "note": f"{finding.title}."})
    options = " ".join(finding.adapter[2:])
    facts = [
        f"Rule: *{finding.rule}*. Right: `{smallest['expected']}`. Seen: `{smallest['actual']}`.",
        f"Found with {len(failures)} of {len(SEEDS)} seeds" + (f", under `{options}`." if options else "."),
        *(["Its threads race for real, so a replay may pass."] if finding.races else []),
        f"Confirmed by [a direct call](../{finding.confirmation.relative_to(HERE.parents[1]).as_posix()}).",
    ]
    listed = "".join(f"- {fact}\n" for fact in facts)
    return scenario, f"\n### {finding.title}\n\n{finding.text}\n\n{listed}\n```json\n{scenario}```\n"


def main() -> None:
    rows, sections, files = TABLE_HEAD, "", {}
    for store in STORES:
        greeting = store.greeting()
        rows += table_row(store, greeting)
        sections += f"\n## {greeting['name']}\n" if store.findings else ""
        for finding in store.findings:
            files[finding.file], section = rediscover(finding)
            sections += section
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + rows + sections)
    for file, scenario in files.items():
        file.write_text(scenario)


if __name__ == "__main__":
    main()
