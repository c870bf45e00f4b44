apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: train}
spec:
  runPolicy: {schedulingPolicy: {minAvailable: 3}}
  pytorchReplicaSpecs:
    Master:
      template: &template
        spec:
          containers: [{name: pytorch, image: "train:1", resources: {limits: {nvidia.com/gpu: 8}}}]
    Worker: {replicas: 2, template: *template}
