# The pods that use the rest of the GPUs.
apiVersion: v1
kind: Pod
metadata:
  name: serve-a1-0
  namespace: serving
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: serve-7d9f, uid: serve-7d9f, controller: true }]
spec:
  nodeName: gpu-a1
  containers: [{ name: main, resources: { limits: { cpu: 8, memory: 64Gi, nvidia.com/gpu: 1 } } }]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-a1-1
  namespace: serving
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: serve-7d9f, uid: serve-7d9f, controller: true }]
spec:
  nodeName: gpu-a1
  containers: [{ name: main, resources: { limits: { cpu: 8, memory: 64Gi, nvidia.com/gpu: 1 } } }]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-a2-0
  namespace: serving
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: serve-7d9f, uid: serve-7d9f, controller: true }]
spec:
  nodeName: gpu-a2
  containers: [{ name: main, resources: { limits: { cpu: 8, memory: 64Gi, nvidia.com/gpu: 1 } } }]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-a2-1
  namespace: serving
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: serve-7d9f, uid: serve-7d9f, controller: true }]
spec:
  nodeName: gpu-a2
  containers: [{ name: main, resources: { limits: { cpu: 8, memory: 64Gi, nvidia.com/gpu: 1 } } }]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-a3-1
  namespace: serving
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: serve-7d9f, uid: serve-7d9f, controller: true }]
spec:
  nodeName: gpu-a3
  containers: [{ name: main, resources: { limits: { cpu: 8, memory: 64Gi, nvidia.com/gpu: 1 } } }]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-b2-0
  namespace: serving
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: serve-7d9f, uid: serve-7d9f, controller: true }]
spec:
  nodeName: gpu-b2
  containers: [{ name: main, resources: { limits: { cpu: 16, memory: 128Gi, nvidia.com/gpu: 2 } } }]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-b3-0
  namespace: serving
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: serve-7d9f, uid: serve-7d9f, controller: true }]
spec:
  nodeName: gpu-b3
  containers: [{ name: main, resources: { limits: { cpu: 32, memory: 256Gi, nvidia.com/gpu: 4 } } }]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-b3-1
  namespace: serving
  ownerReferences: [{ apiVersion: apps/v1, kind: ReplicaSet, name: serve-7d9f, uid: serve-7d9f, controller: true }]
spec:
  nodeName: gpu-b3
  containers: [{ name: main, resources: { limits: { cpu: 16, memory: 128Gi, nvidia.com/gpu: 2 } } }]
