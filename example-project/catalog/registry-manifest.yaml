version: "1"
meta:
  name: Example catalog
  description: One entry of each form that `skill-overlay suggest` can take.

catalog:
  - id: "@core/review"
    path: "@core/review"
    description: Review a change for faults that its tests would miss.
  - id: "@team/review"
    path: "@team/review/SKILL.local.md"
    description: The review, with the team's rules for Python.
    extends: "@core/review"
    detectionHints:
      languages: [python]
  - id: "@core/python-tests"
    path: "@core/python-tests"
    description: Write a failing test before the fix.
    detectionHints:
      files: ["test_*.py"]
      dependencies: [pytest]
  - id: "@fragments/containers"
    path: "@fragments/containers.prs"
    description: Rules for container images, for PromptScript.

suggestionRules:
  - condition: { always: true }
    suggest: { skills: ["@core/review"] }
  - condition: { files: ["Dockerfile", "compose.{yml,yaml}"] }
    suggest: { use: ["@fragments/containers"] }
