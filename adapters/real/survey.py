"""Checks real stores, finds each known fault afresh, and rebuilds corpus/real/ and docs/real-stores.md.

A store gets its row only if it passes, and each of its faults is both generated and confirmed.
"""

import argparse
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from catalog import HERE, STORES, Finding, Json, Store

SEEDS = range(1, 6)
PAGE = HERE.parents[1] / "docs/real-stores.md"
MARK = "<!-- survey.py writes the rest of this page. -->\n"
TABLE_HEAD = """
| store | version | abilities | profile | verdict | seeds | calls checked | findings |
|---|---|---|---|---|---|---|---|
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


def fields_text(profile: Json) -> str:
    return ", ".join(f"`{field}: {value}`" for field, value in profile.items())


def link(text: str, file: Path) -> str:
    return f"[{text}](../{file.relative_to(HERE.parents[1]).as_posix()})"


def table_row(store: Store, greeting: Json, seeds: Sequence[int], cases: int | None) -> str:
    calls = 0
    for seed in seeds:
        report = store.check(f"--seed={seed}", *([f"--cases={cases}"] if cases else []))
        print(
            f"{greeting['name']}, seed {seed}: {report['verdict']} in {report['seconds']:.1f} s", flush=True
        )
        if report["verdict"] != "pass":
            sys.exit(json.dumps(report, indent=2))
        calls += report["calls"]
    verdict = "".join(["pass", *(f", with *{rule}* ignored" for rule in store.ignored)])
    verdict += ", with a finding waived" * any(finding.waived for finding in store.findings)
    declared = [", ".join(greeting["can"]) or "none", fields_text(greeting["profile"])]
    budget = f"{len(seeds)}, of {cases} cases" if cases else str(len(seeds))
    cells = [greeting["name"], store.version(), *declared, verdict, budget, f"{calls:,}"]
    return f"| {' | '.join(cells)} | {len(store.findings) or 'none'} |\n"


def rediscover(finding: Finding, seeds: Sequence[int]) -> tuple[str, str]:
    """The finding's smallest scenario, and its part of the page."""
    confirmation = finding.confirm()
    if confirmation.returncode != 0:
        sys.exit(f"{finding.name} is not confirmed:\n{confirmation.stdout}{confirmation.stderr}")
    reports = [finding.search(f"--seed={seed}") for seed in seeds]
    failures = [it for report in reports for it in report["failures"] if it["rule"] == finding.rule]
    print(f"{finding.name}: found with {len(failures)} of {len(seeds)} seeds", flush=True)
    if not failures:
        sys.exit(f"no seed finds {finding.name}")
    smallest = min(failures, key=lambda failure: (failure["calls"], len(json.dumps(failure["scenario"]))))
    scenario = scenario_text({**smallest["scenario"], "note": f"{finding.title}."})
    options = " ".join(finding.options)
    facts = [
        f"Rule: *{finding.rule}*. Right: `{smallest['expected']}`. Seen: `{smallest['actual']}`.",
        f"Found with {len(failures)} of {len(seeds)} seeds" + (f", under `{options}`." if options else "."),
        *(["Its threads race for real, so a replay may pass."] if finding.races else []),
        f"Shown by {link('a scenario', finding.file)}, and by {link('a direct call', finding.confirmation)}.",
    ]
    listed = "".join(f"- {fact}\n" for fact in facts)
    return scenario, f"\n### {finding.title}\n\n{finding.text}\n\n{listed}"


def rewrite_page(names: list[str], name: str, row: str, section: str) -> None:
    """Replaces one store's row and section, and puts them all in the order of `names`."""
    introduction, _, written = PAGE.read_text().partition(MARK)
    table, *parts = re.split(r"(?=\n## )", written)
    rows = {line.split(" | ")[0].removeprefix("| "): line for line in table.splitlines(keepends=True)}
    sections = {part.split("\n")[1].removeprefix("## "): part for part in parts}
    rows[name], sections[name] = row, section
    body = "".join(pieces.get(each, "") for pieces in (rows, sections) for each in names)
    PAGE.write_text(introduction + MARK + TABLE_HEAD + body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", nargs="*", help="the stores to check; with none, all of them")
    parser.add_argument(
        "--seeds", type=int, choices=SEEDS, default=len(SEEDS), help="how many seeds each search takes"
    )
    parser.add_argument("--cases", type=int, help="cases for each seed, in place of the default budget")
    arguments = parser.parse_args()
    seeds = SEEDS[: arguments.seeds]
    known = [store.label for store in STORES]
    labels = arguments.labels or known
    if unknown := set(labels) - set(known):
        parser.error(f"no store is called {min(unknown)}; there are {', '.join(known)}")
    greetings = [store.greeting() for store in STORES]
    for store, greeting in zip(STORES, greetings, strict=True):
        if store.label not in labels:
            continue
        section, files = f"\n## {greeting['name']}\n" if store.findings else "", {}
        for finding in store.findings:
            files[finding.file], part = rediscover(finding, seeds)
            section += part
            if finding.waived and not finding.file.exists():
                finding.file.write_text(files[finding.file])
        row = table_row(store, greeting, seeds, arguments.cases)
        rewrite_page([it["name"] for it in greetings], greeting["name"], row, section)
        for file, scenario in files.items():
            file.write_text(scenario)


if __name__ == "__main__":
    main()
