# Eight pods of two GPUs in one rack. Counting GPUs alone, either rack would do; the kubelets of r1 would refuse one pod.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: lab
  annotations: { topofit.io/required-topology: example.com/rack }
spec:
  parallelism: 8
  completions: 8
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: trainer
          image: example.com/trainer
          resources: { limits: { cpu: 16, memory: 128Gi, nvidia.com/gpu: 2 } }
---
apiVersion: v1
kind: Pod
metadata: { name: notebook, namespace: lab }
spec:
  containers:
    - name: jupyter
      image: example.com/notebook
      resources: { limits: { cpu: 8, memory: 64Gi, nvidia.com/gpu: 4 } }
