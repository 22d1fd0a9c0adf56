apiVersion: batch/v1
kind: Job
metadata:
  name: queued
  labels: { kueue.x-k8s.io/queue-name: team }
  annotations: { topofit.io/required-topology: example.com/rack }
spec:
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers: [{ name: main, image: example.com/trainer, resources: { limits: { nvidia.com/gpu: 2 } } }]
