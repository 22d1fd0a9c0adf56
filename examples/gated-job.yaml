# Four pods that start together, on one node. With the webhook installed, the gate can be left out.
apiVersion: batch/v1
kind: Job
metadata:
  name: together
  annotations: { topofit.io/required-topology: kubernetes.io/hostname }
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulingGates: [{ name: topofit.io/placement }]
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "60"]
          resources: { requests: { cpu: 100m } }
