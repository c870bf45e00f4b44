apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostler-what-if
---
# It cannot read Secrets or ConfigMaps. It can read what a pod's spec holds, such as plain environment values.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostler-what-if
rules:
  - apiGroups: [""]
    resources:
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - resourcequotas
      - services
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list]
  - apiGroups: [batch]
    resources: [cronjobs, jobs]
    verbs: [list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaims, resourceclaimtemplates, resourceslices]
    verbs: [list]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups, priorityclasses]
    verbs: [list]
  - apiGroups: [scheduling.x-k8s.io, scheduling.sigs.k8s.io]
    resources: [elasticquotas, podgroups]
    verbs: [list]
  - apiGroups: [scheduling.volcano.sh, scheduling.run.ai]
    resources: [podgroups, queues]
    verbs: [list]
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts, localqueues, resourceflavors, topologies, workloadpriorityclasses]
    verbs: [list]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list]
  # The server's feature gates. Without this rule, those of its version are assumed.
  - nonResourceURLs: [/metrics]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostler-what-if
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostler-what-if}
subjects:
  - {kind: ServiceAccount, name: hostler-what-if, namespace: kube-system}
