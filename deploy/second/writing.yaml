apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostler-write
rules:
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # To settle a binding that is in doubt, and to preempt.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, patch]
  # From 1.36 on, a scheduler also makes and deletes the claims for extended resources.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, patch, update, create, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status]
    verbs: [patch]
  # From 1.36 on, writing an allocation or a reservation needs this as well.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding]
    verbs: [patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostler-write
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostler-write}
subjects:
  - {kind: ServiceAccount, name: hostler, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostler-lease
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [hostler]
    verbs: [get, update]
  # RBAC cannot limit a creation by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostler-lease
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostler-lease}
subjects:
  - {kind: ServiceAccount, name: hostler, namespace: kube-system}
