# Needs 12 GPUs, and after the work in gpu-cluster/, rack r1 has 15 free. It still cannot start.
apiVersion: batch/v1
kind: Job
metadata:
  name: tune
  namespace: lab
  annotations: { topofit.io/required-topology: example.com/rack }
spec:
  parallelism: 6
  completions: 6
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: example.com/trainer
          resources: { limits: { cpu: 16, memory: 128Gi, nvidia.com/gpu: 2 } }
