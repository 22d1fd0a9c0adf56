apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: bert
  annotations: { topofit.io/required-topology: example.com/rack }
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &pod
        spec:
          containers: [{ name: pytorch, image: example.com/trainer, resources: { limits: { nvidia.com/gpu: 4 } } }]
    Worker: { replicas: 2, template: *pod }
