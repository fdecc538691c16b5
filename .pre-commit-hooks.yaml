# A partial, a setting or a deleted file can change any skill, so both look at the whole project.
- id: skill-overlay-check
  name: check skills
  description: Find what would make an agent drop or misread a skill, and drift from a pin.
  entry: skill-overlay check
  language: python
  always_run: true
  pass_filenames: false
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"

- id: skill-overlay-build
  name: committed skills are up to date
  description: Fail if a SKILL.md is not what its template and the workspace's overlay give.
  entry: skill-overlay build --in-place --check
  language: python
  always_run: true
  pass_filenames: false
  stages: [pre-commit, pre-merge-commit, pre-push, manual]
  minimum_pre_commit_version: "3.2.0"
