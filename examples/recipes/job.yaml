apiVersion: batch/v1
kind: Job
metadata:
  name: my-job
  annotations: { topofit.io/required-topology: example.com/rack }
spec:
  parallelism: 10
  template:
    spec:
      restartPolicy: Never
      containers: [{ name: main, image: example.com/trainer, resources: { limits: { nvidia.com/gpu: 2 } } }]
