#!/bin/sh
# List the files that differ from where this branch left BASE, committed or not.
set -eu

fork_point=$(git merge-base "${1:?usage: changed-files.sh BASE}" HEAD)
git diff --name-only "$fork_point"
git ls-files --others --exclude-standard
