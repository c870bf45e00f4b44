# Where each kind of job keeps its pod templates and counts. A row is a JobKind, as in job_kinds.py.
kinds:
- group: jobset.x-k8s.io
  kind: JobSet
  suspend: spec.suspend
  labels: {jobset.sigs.k8s.io/jobset-name: "{job}"}
  unchecked:
    - metadata.annotations[alpha.jobset.sigs.k8s.io/exclusive-topology]
    - spec.replicatedJobs.*.template.metadata.annotations[alpha.jobset.sigs.k8s.io/exclusive-topology]
    - spec.volumeClaimPolicies
  roles:
    - at: spec.replicatedJobs.*
      name: name
      template: template.spec.template
      replicas: replicas
      size: {path: template.spec.parallelism, max: template.spec.completions}
      deadline: template.spec.activeDeadlineSeconds
      podName: "{job}-{role}-{replica}-{index}-"
      labels:
        jobset.sigs.k8s.io/replicatedjob-name: "{role}"
        jobset.sigs.k8s.io/job-index: "{replica}"
        job-name: "{job}-{role}-{replica}"
        batch.kubernetes.io/job-name: "{job}-{role}-{replica}"
        batch.kubernetes.io/job-completion-index: "{index}"

- group: leaderworkerset.x-k8s.io
  kind: LeaderWorkerSet
  labels: {leaderworkerset.sigs.k8s.io/name: "{job}"}
  gang: {perReplica: true}
  unchecked:
    - metadata.annotations[leaderworkerset.sigs.k8s.io/exclusive-topology]
    - metadata.annotations[leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology]
    - metadata.annotations[volcano.sh/network-topology-mode]
    - spec.leaderWorkerTemplate.volumeClaimTemplates
  roles:
    - at: spec
      template: [leaderWorkerTemplate.leaderTemplate, leaderWorkerTemplate.workerTemplate]
      replicas: replicas
      podName: "{job}-{replica}"
      labels: &group
        leaderworkerset.sigs.k8s.io/group-index: "{replica}"
        leaderworkerset.sigs.k8s.io/worker-index: "{index}"
    - at: spec
      template: leaderWorkerTemplate.workerTemplate
      replicas: replicas
      size: leaderWorkerTemplate.size
      firstIndex: 1
      podName: "{job}-{replica}-{index}"
      labels: *group

- &kubeflow
  group: kubeflow.org
  kind: PyTorchJob
  suspend: spec.runPolicy.suspend
  deadline: spec.runPolicy.activeDeadlineSeconds
  labels: {training.kubeflow.org/job-name: "{job}", training.kubeflow.org/operator-name: "{kind}-controller"}
  gang:
    when: [spec.runPolicy.schedulingPolicy]
    minimum: spec.runPolicy.schedulingPolicy.minAvailable
    queue: spec.runPolicy.schedulingPolicy.queue
  roles:
    - &replica
      at: spec.pytorchReplicaSpecs.*
      replicas: replicas
      labels: {training.kubeflow.org/replica-type: "{role}", training.kubeflow.org/replica-index: "{replica}"}
- {<<: *kubeflow, kind: TFJob, roles: [{<<: *replica, at: spec.tfReplicaSpecs.*}]}
- {<<: *kubeflow, kind: XGBoostJob, roles: [{<<: *replica, at: spec.xgbReplicaSpecs.*}]}
- {<<: *kubeflow, kind: PaddleJob, roles: [{<<: *replica, at: spec.paddleReplicaSpecs.*}]}
- {<<: *kubeflow, kind: JAXJob, roles: [{<<: *replica, at: spec.jaxReplicaSpecs.*}]}
- <<: *kubeflow
  kind: MPIJob
  labels: {training.kubeflow.org/job-name: "{job}", training.kubeflow.org/operator-name: mpi-operator}
  roles:
    - at: spec.mpiReplicaSpecs.Launcher
      podName: "{job}-launcher-"
      labels: {training.kubeflow.org/job-role: launcher}
    - at: spec.mpiReplicaSpecs.Worker
      replicas: {path: replicas, default: 0}
      labels: {training.kubeflow.org/job-role: worker, training.kubeflow.org/replica-index: "{replica}"}

- &ray
  group: ray.io
  kind: RayCluster
  under: spec
  suspend: spec.suspend
  labels: {ray.io/cluster: "{job}", ray.io/is-ray-node: "yes"}
  gang:
    when:
      - metadata.labels[ray.io/gang-scheduling-enabled]
      - metadata.labels[ray.io/scheduler-name]
      - metadata.labels[volcano.sh/queue-name]
    queue: metadata.labels[volcano.sh/queue-name]
  unchecked: ["metadata.labels[volcano.sh/network-topology-mode]"]
  roles:
    - at: headGroupSpec
      podName: "{job}-head-"
      labels: {ray.io/node-type: head, ray.io/group: headgroup}
    - at: workerGroupSpecs.*
      name: groupName
      suspend: suspend
      replicas: {path: replicas, default: 0, min: minReplicas, max: maxReplicas}
      size: {path: numOfHosts, min: 1}
      podName: "{job}-{role}-worker-"
      labels: {ray.io/node-type: worker, ray.io/group: "{role}"}
- {<<: *ray, kind: RayJob, under: spec.rayClusterSpec, deadline: spec.activeDeadlineSeconds}
- {<<: *ray, kind: RayService, under: spec.rayClusterConfig, suspend: spec.rayClusterConfig.suspend}

- group: batch.volcano.sh
  kind: Job
  schedulerName: spec.schedulerName
  priorityClassName: spec.priorityClassName
  labels: {volcano.sh/job-name: "{job}", volcano.sh/job-namespace: "{namespace}"}
  gang: {when: [spec], minimum: spec.minAvailable, queue: spec.queue, defaultQueue: default}
  unchecked: [spec.networkTopology, spec.tasks.*.partitionPolicy, spec.volumes]
  roles:
    - at: spec.tasks.*
      name: name
      replicas: {path: replicas, default: 0}
      minimum: minAvailable
      labels: {volcano.sh/task-spec: "{role}", volcano.sh/task-index: "{replica}"}
