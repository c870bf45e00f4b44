apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostler
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostler-read
rules:
  # What the default profile follows.
  - apiGroups: [""]
    resources:
      [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, services]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceslices]
    verbs: [list, watch]
  # The profile batch reads a Job's queue and time limit.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  # Gangs, and the queues of the profile batch. A cluster need not have any of these kinds.
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.sigs.k8s.io]
    resources: [elasticquotas, podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh, scheduling.run.ai]
    resources: [podgroups, queues]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts, localqueues, resourceflavors, topologies, workloadpriorityclasses]
    verbs: [list, watch]
  # The defaults and quotas of a dry run's pods.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [list]
  # The workloads of a dry run that simulates a rollout.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [list]
  # To show how a pod has ended. Finished pods are not watched.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  # The server's feature gates. Without this rule, those of its version are assumed.
  - nonResourceURLs: [/metrics]
    verbs: [get]
  # Callers' tokens. A review stores nothing.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostler-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostler-read}
subjects:
  - {kind: ServiceAccount, name: hostler, namespace: kube-system}
---
# Bind this to whoever may use the JSON API. It shows the names, labels and sizes of all pods and nodes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostler-api-user
rules:
  - nonResourceURLs: [/hostler/*]
    verbs: [get]
  - nonResourceURLs: [/hostler/api/dry-run]
    verbs: [post]
