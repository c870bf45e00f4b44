# Two teams own four GPUs each. Research has borrowed all eight, and product now wants six.
apiVersion: v1
kind: Node
metadata: {name: gpu-1}
status:
  allocatable: {cpu: "64", memory: 512Gi, pods: "110", nvidia.com/gpu: "8"}
---
apiVersion: batch/v1
kind: Job
metadata: {name: eval, namespace: product}
spec:
  parallelism: 3
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "eval:1", resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: train-1, namespace: research}
spec:
  nodeName: gpu-1
  containers: [{name: main, image: "train:1", resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: train-2, namespace: research}
spec:
  nodeName: gpu-1
  containers: [{name: main, image: "train:1", resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: train-3, namespace: research}
spec:
  nodeName: gpu-1
  containers: [{name: main, image: "train:1", resources: {limits: {nvidia.com/gpu: 2}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: train-4, namespace: research}
spec:
  nodeName: gpu-1
  containers: [{name: main, image: "train:1", resources: {limits: {nvidia.com/gpu: 2}}}]
