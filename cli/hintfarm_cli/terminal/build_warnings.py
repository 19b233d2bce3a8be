"""Gathers a build's warnings, and prints them by kind and output."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from hintfarm._build.entries import Manifest
from hintfarm._build.outputs import Output
from hintfarm._build.warning_policy import Acceptance, WarningPolicy
from hintfarm_cli.text import pluralize
from hintfarm_core.text import plain

# Of each kind. Those that fail the build come first.
_SHOWN = 10
_UNUSED_RULE = "unused-tuning-rule"
FAILS, WARNS, ACCEPTED = "fails", "warns", "accepted"


class Finding(NamedTuple):
    folder: str
    code: str
    # The kernel or the rule, if it concerns one.
    subject: str
    message: str
    verdict: str


class BuildWarnings:
    def __init__(self, manifest: Manifest, given: WarningPolicy) -> None:
        self._manifest, self._given = manifest, given
        self._policies = {
            entry.name + "/" + target: build.warnings
            for build in manifest.builds
            if build.warnings != WarningPolicy()
            for entry in build.entries()
            for target in entry.targets
        }
        self._used: set[Acceptance] = set()
        self._findings: list[Finding] = []
        # By a spec's digest and a rule's name. Outputs share specs, so a rule is unused only if all say so.
        self._unused_rules: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
        self._matched_rules: set[tuple[str, str]] = set()
        self._is_whole = not manifest.is_part

    def add(self, output: Output) -> None:
        record, report = output.record, output.report
        self._is_whole &= not record.failure
        if report is None:
            return
        self._matched_rules |= {
            (record.tuning_spec, rule.name) for rule in report.tuning_rules if rule.kernels
        }
        for each in report.warnings:
            if each.code == _UNUSED_RULE:
                self._unused_rules[record.tuning_spec, each.subject].append((record.folder, each.message))
            else:
                self._note(record.folder, each.code, each.subject, each.message)
        for kernel in report.kernels:
            for each in kernel.warnings:
                self._note(record.folder, each.code, kernel.name, each.message)

    def finish(self) -> list[Finding]:
        """Return every warning, in order. Call it once, after the last output."""
        for (spec, rule), outputs in self._unused_rules.items() if self._is_whole else ():
            if (spec, rule) not in self._matched_rules:
                folder, message = min(outputs)
                self._note(folder, _UNUSED_RULE, rule, message)
        self._findings.sort()
        return self._findings

    def lines(self) -> Iterator[str]:
        by_code = defaultdict(list)
        for each in self._findings:
            if each.verdict != ACCEPTED:
                by_code[each.code].append(each)
        for code, findings in sorted(by_code.items()):
            outputs = pluralize(len({each.folder for each in findings}), "output")
            yield plain(f"{code}: {pluralize(len(findings), 'warning')} in {outputs}")
            yield from _by_output(sorted(findings, key=lambda each: each.verdict != FAILS)[:_SHOWN])
            if len(findings) > _SHOWN:
                yield f"  and {len(findings) - _SHOWN:,} more; --json lists them all"
        accepted = {each for build in self._manifest.builds for each in build.warnings.accepted}
        for unused in sorted(accepted - self._used) if self._is_whole else ():
            yield plain(f'no warning needs accept = "{unused}" any more')
        if failing := [each for each in self._findings if each.verdict == FAILS]:
            known = Acceptance(failing[0].code, failing[0].folder, failing[0].subject or "*")
            line = f"accept = [{json.dumps(str(known), ensure_ascii=False)}]"
            yield plain(f"A known warning can be accepted in the manifest, as with: {line}")

    def tally(self) -> str:
        """Return the end of the build's last line."""
        counts = Counter(each.verdict for each in self._findings)
        parts = [f"{counts[FAILS]:,} failing the build"] * bool(counts[FAILS])
        parts += [f"{counts[ACCEPTED]:,} accepted"] * bool(counts[ACCEPTED])
        return "; " + ", ".join([pluralize(counts.total(), "warning"), *parts]) if counts else ""

    def _note(self, folder: str, code: str, subject: str, message: str) -> None:
        policy = self._policies.get(folder, WarningPolicy()).joined(self._given)
        covering = {each for each in policy.accepted if each.covers(code, folder, subject)}
        self._used |= covering
        verdict = ACCEPTED if covering else FAILS if policy.fails_on(code) else WARNS
        self._findings.append(Finding(folder, code, subject, message, verdict))


def _by_output(findings: list[Finding]) -> Iterator[str]:
    folder = None
    for each in findings:
        if each.folder != folder:
            yield plain(f"  {(folder := each.folder)}")
        where = f"{each.subject}: " if each.subject and each.code != _UNUSED_RULE else ""
        yield plain(f"    {'error: ' * (each.verdict == FAILS)}{where}{each.message}")
