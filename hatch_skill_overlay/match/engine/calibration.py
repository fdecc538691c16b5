"""From what was measured to the similarity scale, on which the verdict is read."""

from __future__ import annotations

from dataclasses import dataclass

from hatch_skill_overlay.match.engine.findings import Finding, Findings
from hatch_skill_overlay.match.engine.records import (
    AMENDMENT_FROM,
    DUPLICATE_ABOVE,
    Candidate,
    Method,
    Sentence,
)

_STEP = 0.01
"""Kept clear below 0.7 and above 0.95, so that a rounded figure still shows its verdict."""


@dataclass(frozen=True)
class Calibration:
    """The thresholds. Ours are a little more cautious than `benchmarks/match_quality.py` fits."""

    relevant: float
    """From this relevance on, a note belongs to the skill."""
    novel: float
    """From this novelty on, a sentence adds something."""
    known: float
    """Advice adds something, however few its words, if a smaller share of them is known."""
    scene_weight: float
    """What the novelty of a sentence counts for, if it only sets the scene for advice."""


CALIBRATIONS: dict[Method, Calibration] = {
    "embedding": Calibration(relevant=0.37, novel=1.1, known=0.55, scene_weight=0.5),
    "bm25": Calibration(relevant=0.21, novel=0.8, known=0.5, scene_weight=0.25),
}


def similarity_of(findings: Findings, calibration: Calibration) -> float:
    """It rises with relevance up to 0.7, and from there on as the most novel sentence adds less."""
    if findings.is_copy:
        return 1.0
    if findings.relevance < calibration.relevant:
        return round((AMENDMENT_FROM - _STEP) * findings.relevance / calibration.relevant, 3)
    has_advice = any(finding.statement.gives_advice for finding in findings.sentences)
    # Whoever copies some sentences has the skill before them, and means the others as additions.
    has_copy = any(finding.is_copy for finding in findings.sentences)
    excess = max(
        _excess(finding, calibration, has_advice and not has_copy) for finding in findings.sentences
    )
    if excess >= 1:
        return round(AMENDMENT_FROM + (DUPLICATE_ABOVE - _STEP - AMENDMENT_FROM) / excess, 3)
    return round(1 - (1 - DUPLICATE_ABOVE - _STEP) * excess, 3)


def candidate_at(similarity: float, findings: Findings, calibration: Calibration) -> Candidate:
    evidence = (
        Sentence(
            finding.statement.text,
            similarity > DUPLICATE_ABOVE or _is_surely_covered(finding, similarity, calibration),
            finding.contradicts and similarity >= AMENDMENT_FROM,
            finding.line,
            round(finding.known, 3),
        )
        for finding in findings.sentences
    )
    return Candidate(findings.entry, similarity, tuple(evidence))


def _is_surely_covered(finding: Finding, similarity: float, calibration: Calibration) -> bool:
    """Outside a duplicate a covered sentence is not written down, so doubt counts against it."""
    return finding.is_copy or (
        similarity >= AMENDMENT_FROM
        and _excess(finding, calibration, may_be_scene=False) < 1
        and finding.known >= (1 + calibration.known) / 2
    )


def _excess(finding: Finding, calibration: Calibration, may_be_scene: bool) -> float:
    """How much a sentence adds, where 1 is the least that makes an amendment."""
    excess = finding.novelty / calibration.novel
    if finding.differs:
        return 1 + excess
    if may_be_scene and not finding.statement.gives_advice:
        return excess * calibration.scene_weight
    return max(excess, (1 - finding.known) / (1 - calibration.known))
