apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 2
  completions: 2
  template:
    metadata:
      annotations:
        hostler/gang: train
        hostler/gang-min-member: "2"
        kueue.x-k8s.io/podset-required-topology: rack
    spec:
      priorityClassName: urgent
      restartPolicy: Never
      containers: [{name: worker, image: "train:1", resources: {limits: {nvidia.com/gpu: 8}}}]
