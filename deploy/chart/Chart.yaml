apiVersion: v2
name: topofit
description: Topology-aware placement of gangs and NUMA-aligned pods
version: 0.1.0
appVersion: 0.1.0
# Scheduling gates and webhook match conditions are stable from 1.30.
kubeVersion: ">=1.30.0-0"
