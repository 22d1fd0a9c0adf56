#!/usr/bin/env bash
# Builds the first release's scheduler from git history, as shim/bin/topofit-scheduler-a945281.
set -euo pipefail
cd "$(dirname "$0")/../.."
release=a945281
source=$(mktemp -d)
trap 'rm -rf "$source"' EXIT
git archive $release shim | tar -x -C "$source"
go -C "$source/shim" build -o "$PWD/shim/bin/topofit-scheduler-$release" ./cmd/topofit-scheduler
