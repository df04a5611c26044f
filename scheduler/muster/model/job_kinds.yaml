# The built-in kinds of job, in the form of the config's jobKinds. See docs/operators.md.

- apiVersion: jobset.x-k8s.io/v1alpha2
  kind: JobSet
  suspend: spec.suspend
  nameLabel: jobset.sigs.k8s.io/jobset-name
  roleLabel: jobset.sigs.k8s.io/replicatedjob-name
  deadlineSeconds: min(spec.replicatedJobs[].template.spec.activeDeadlineSeconds || `[]`)
  podSets:
    - &replicatedJob
      each: spec.replicatedJobs
      name: item.name
      template: item.template.spec.template
      count:
        - item.replicas || `1`
        - min([item.template.spec.parallelism || `1`, item.template.spec.completions || `2147483647`])
      completions:
        - item.replicas || `1`
        - item.template.spec.completions || item.template.spec.parallelism || `1`
      childJobs: true
      late: item.dependsOn || spec.startupPolicy.startupPolicyOrder == 'InOrder'
      rankLabels: [jobset.sigs.k8s.io/job-index, batch.kubernetes.io/job-completion-index]

# It has no template. Its JobSet is made from its runtime, and its pods have that JobSet's labels.
- apiVersion: trainer.kubeflow.org/v1alpha1
  kind: TrainJob
  suspend: spec.suspend
  nameLabel: jobset.sigs.k8s.io/jobset-name
  roleLabel: jobset.sigs.k8s.io/replicatedjob-name
  runSeconds: spec.activeDeadlineSeconds
  stopping: status.jobsStatus[?active > `0`]
  expand: trainjob
  reads:
    - {apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainingRuntime}
    - {apiVersion: trainer.kubeflow.org/v1alpha1, kind: ClusterTrainingRuntime, namespaced: false}
  podSets: [*replicatedJob]

- &trainer
  apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  suspend: spec.runPolicy.suspend
  nameLabel: training.kubeflow.org/job-name
  roleLabel: training.kubeflow.org/replica-type
  runSeconds: spec.runPolicy.activeDeadlineSeconds
  podSets:
    - <<: &replicaSpec
        template: item.template
        count: item.replicas || `1`
        rankLabels: [training.kubeflow.org/replica-index]
      each: spec.pytorchReplicaSpecs
      minCount: key == 'Worker' && spec.elasticPolicy.minReplicas

- {<<: *trainer, kind: TFJob, podSets: [{<<: *replicaSpec, each: spec.tfReplicaSpecs}]}
- {<<: *trainer, kind: XGBoostJob, podSets: [{<<: *replicaSpec, each: spec.xgbReplicaSpecs}]}
- {<<: *trainer, kind: PaddleJob, podSets: [{<<: *replicaSpec, each: spec.paddleReplicaSpecs}]}
- {<<: *trainer, kind: JAXJob, podSets: [{<<: *replicaSpec, each: spec.jaxReplicaSpecs}]}

- <<: *trainer
  apiVersion: kubeflow.org/v2beta1
  kind: MPIJob
  roleLabel: training.kubeflow.org/job-role
  podSets:
    - <<: *replicaSpec
      each: spec.mpiReplicaSpecs
      late: key == 'Launcher' && spec.launcherCreationPolicy == 'WaitForWorkersReady'
      firstRank: key == 'Worker' && spec.runLauncherAsWorker && `1`

- apiVersion: ray.io/v1
  kind: RayCluster
  suspend: spec.suspend
  managedBy: [RayService]
  nameLabel: ray.io/cluster
  roleLabel: ray.io/group
  endConditions: []
  podSets:
    - name: headgroup
      template: spec.headGroupSpec.template
      replaced: true
      addedContainers: >-
        [spec.enableInTreeAutoscaling && {name: 'autoscaler', resources: spec.autoscalerOptions.resources
        || `{"limits": {"cpu": "500m", "memory": "512Mi"}}`}]
    - &workerGroup
      each: spec.workerGroupSpecs || `[]`
      name: item.groupName
      when: "!(item.suspend)"
      template: item.template
      replaced: true
      count:
        - max([item.minReplicas || `0`, min([item.replicas || `0`, item.maxReplicas || `2147483647`])])
        - item.numOfHosts || `1`
      minCount:
        - spec.enableInTreeAutoscaling && (item.minReplicas || `0`)
        - item.numOfHosts || `1`
      rankLabels: [ray.io/worker-group-replica-index, ray.io/replica-host-index]

- apiVersion: ray.io/v1
  kind: RayJob
  suspend: spec.suspend
  # KubeRay refuses to suspend any other.
  requires: [spec.shutdownAfterJobFinishes]
  unless: [spec.clusterSelector]
  roleLabel: ray.io/group
  defaultRole: submitter
  endConditions: []
  ended: contains(['Complete', 'Failed', 'ValidationFailed'], status.jobDeploymentStatus)
  stopping: contains(['Running', 'Suspending'], status.jobDeploymentStatus)
  runSeconds: spec.activeDeadlineSeconds
  podSets:
    - name: headgroup
      template: spec.rayClusterSpec.headGroupSpec.template
      replaced: true
      addedContainers: >-
        [spec.rayClusterSpec.enableInTreeAutoscaling && {name: 'autoscaler', resources:
        spec.rayClusterSpec.autoscalerOptions.resources || `{"limits": {"cpu": "500m", "memory": "512Mi"}}`},
        spec.submissionMode == 'SidecarMode' && `{"name": "ray-job-submitter", "resources":
        {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}}`]
    # The job starts only once all of these run, whatever their minReplicas.
    - <<: *workerGroup
      each: spec.rayClusterSpec.workerGroupSpecs || `[]`
      minCount: null
    - name: submitter
      when: (spec.submissionMode || 'K8sJobMode') == 'K8sJobMode'
      late: true
      template: >-
        spec.submitterPodTemplate || `{"spec": {"restartPolicy": "Never", "containers": [{"name":
        "ray-job-submitter", "image": "ray", "resources":
        {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}}]}}`

# It gives sizes in Spark's own terms, from which its pod templates are worked out.
- apiVersion: sparkoperator.k8s.io/v1beta2
  kind: SparkApplication
  suspend: spec.suspend
  nameLabel: sparkoperator.k8s.io/app-name
  roleLabel: spark-role
  endConditions: []
  ended: contains(['COMPLETED', 'FAILED'], status.applicationState.state)
  stopping: contains(['SUBMITTED', 'RUNNING', 'SUSPENDING'], status.applicationState.state)
  expand: spark
  podSets:
    - {name: driver, template: spec.driver.template}
    - name: executor
      template: spec.executor.template
      late: true
      count: >-
        spec.dynamicAllocation.enabled && max([spec.executor.instances || `0`,
        spec.dynamicAllocation.initialExecutors || `0`, spec.dynamicAllocation.minExecutors || `0`])
        || spec.executor.instances || `2`
      minCount: spec.dynamicAllocation.enabled && (spec.dynamicAllocation.minExecutors || `0`)
      rankLabels: [spark-exec-id]
      firstRank: 1
