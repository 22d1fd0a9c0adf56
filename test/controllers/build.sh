#!/usr/bin/env bash
# Builds JobSet's controller and Kubeflow's training operator from source, into the given folder. It needs Go 1.26.
set -euo pipefail
mkdir -p "$1"
cd "$1"

build() {
  local name=$1 module=$2 package=$3 source
  [[ ! -x $name ]] || return 0
  source=$(go mod download -json "$module" | sed -n 's/.*"Dir": "\(.*\)".*/\1/p')
  rm -rf "$name-source"
  cp -R "$source" "$name-source"
  chmod -R u+w "$name-source"
  if [[ $name == training-operator ]]; then
    # It has no flags for these: its webhook is to listen on loopback, and its certificate to lie in the test's folder.
    sed -i.bak 's|Port: webhookServerPort,|& Host: "127.0.0.1",|' "$name-source/$package/main.go"
    sed -i.bak 's|"/tmp/k8s-webhook-server|"k8s-webhook-server|' "$name-source/pkg/cert/cert.go"
  fi
  (cd "$name-source" && nice -n 19 go build -o "../$name" "./$package")
}

build jobset sigs.k8s.io/jobset@v0.12.0 .
build training-operator github.com/kubeflow/training-operator@v1.9.3 cmd/training-operator.v1
