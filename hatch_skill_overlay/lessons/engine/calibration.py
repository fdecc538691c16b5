"""From what was measured to the similarity scale, on which the verdict is read."""

from __future__ import annotations

from dataclasses import dataclass

from hatch_skill_overlay.lessons.engine.findings import Comparison, Finding
from hatch_skill_overlay.lessons.engine.records import (
    AMENDMENT_FROM,
    DUPLICATE_ABOVE,
    Candidate,
    Method,
    Sentence,
)

_STEP = 0.01
"""Kept clear below 0.7 and above 0.95, so that a rounded figure still shows its verdict."""
_SURELY_COVERED = 0.85
_BY_CHANCE = 0.65


@dataclass(frozen=True)
class Calibration:
    """The thresholds and weights of one method, which `benchmarks/match_quality.py` fits."""

    relevant: float
    """From this relevance on, with its lead over the other skills, a note belongs to the skill."""
    novel: float
    """From this novelty on, a sentence adds something."""
    unknown_weight: float
    """What an unknown rare word adds to a sentence's novelty."""
    scene_weight: float
    """What the novelty of a sentence counts for, if it only sets the scene."""


CALIBRATIONS: dict[Method, Calibration] = {
    "embedding": Calibration(relevant=0.4, novel=1.24, unknown_weight=0.5, scene_weight=0.45),
    "bm25": Calibration(relevant=0.24, novel=0.8, unknown_weight=0.1, scene_weight=0.45),
}


def similarity_of(findings: Comparison, calibration: Calibration) -> float:
    """The similarity of a note to a skill, from 0 to 1.

    It rises with relevance up to 0.7, and from there on as the most novel sentence adds less.
    """
    if findings.is_copy:
        return 1.0
    if (relevance := with_lead(findings, calibration.relevant)) < calibration.relevant:
        return round((AMENDMENT_FROM - _STEP) * relevance / calibration.relevant, 3)
    # Whoever copies some sentences has the skill before them, and means the others as additions.
    has_copy = any(finding.is_copy for finding in findings.sentences)
    excess = max(
        _excess(each, calibration, each.statement.sets_scene and not has_copy)
        for each in findings.sentences
    )
    if excess >= 1:
        return round(AMENDMENT_FROM + (DUPLICATE_ABOVE - _STEP - AMENDMENT_FROM) / excess, 3)
    return round(1 - (1 - DUPLICATE_ABOVE - _STEP) * excess, 3)


def with_lead(findings: Comparison, relevant: float) -> float:
    """The skill's relevance, raised by as much as it leads the others.

    A terse note is close to no skill, but much closer to its own than to the next. In a small
    library any skill leads, so the lead counts only from what a large one gives by chance.
    """
    lead = findings.relevance - max(findings.runner_up, _BY_CHANCE * relevant)
    return findings.relevance + max(lead, 0)


def candidate_at(similarity: float, findings: Comparison, calibration: Calibration) -> Candidate:
    def is_covered(finding: Finding) -> bool:
        if finding.is_copy or similarity > DUPLICATE_ABOVE:
            return True
        excess = _excess(finding, calibration, is_scene=False)
        return similarity >= AMENDMENT_FROM and excess < _SURELY_COVERED

    evidence = (
        Sentence(
            finding.statement.text,
            is_covered(finding),
            finding.contradicts and similarity >= AMENDMENT_FROM,
            finding.line,
            round(finding.said, 3),
            finding.is_copy,
        )
        for finding in findings.sentences
    )
    return Candidate(findings.entry, similarity, tuple(evidence), findings.passages)


def _excess(finding: Finding, calibration: Calibration, is_scene: bool) -> float:
    """How much a sentence adds, where 1 is the least that makes an amendment."""
    if finding.is_copy:
        return 0.0
    novelty = max(1 - finding.said, 0) + calibration.unknown_weight * finding.unknown
    excess = novelty / calibration.novel
    if finding.differs:
        return 1 + excess
    return excess * calibration.scene_weight if is_scene else excess
