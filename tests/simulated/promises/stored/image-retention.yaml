# Two releases are held. The ReplicaSet of the older is pruned, so only the status knows of it.
time: 1767225640.0  # 2026-01-01T00:00:40Z
objects:
- kind: Node
  apiVersion: v1
  metadata: {name: n1, labels: {kubernetes.io/hostname: n1}, uid: 00000001-0000-4000-8000-000000000001, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {}
  status: {capacity: {cpu: '4', memory: 64Gi, pods: '110'}, allocatable: {cpu: '4', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: ImageRetention
  apiVersion: muster.dev/v1alpha1
  metadata: {name: shop, namespace: default, uid: 00000001-0000-4000-8000-000000000002, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {selector: {matchLabels: {app: shop}}, copies: 1, previousReleases: 1}
  status: {observedGeneration: 1, releases: [{source: Deployment/shop, name: shop-slm52zqmnd, revision: 2, sourceUID: 00000001-0000-4000-8000-000000000004,
        current: true, images: [{image: 'example.com/shop:2', placement: {schedulerName: muster, podLabels: {app: shop}},
            holder: shop-hold-75f4f8bedc, readyCopies: 1, desiredCopies: 1}]}, {source: Deployment/shop, name: shop-tr8df674qf,
        revision: 1, sourceUID: 00000001-0000-4000-8000-000000000004, images: [{image: 'example.com/shop:1', placement: {
              schedulerName: muster, podLabels: {app: shop}}, holder: shop-hold-c27d3fb862, readyCopies: 1, desiredCopies: 1}]}],
    conditions: [{type: Retained, status: 'True', reason: AllImagesHeld, message: every image has all of its copies,
        lastTransitionTime: '2026-01-01T00:00:20Z', observedGeneration: 1}]}
- kind: Deployment
  apiVersion: apps/v1
  metadata: {name: shop, namespace: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 2}
  spec: {replicas: 1, selector: {matchLabels: {app: shop}}, template: {metadata: {labels: {app: shop}}, spec: {schedulerName: muster,
        containers: [{name: main, image: 'example.com/shop:2', resources: {requests: {cpu: '1'}}}], restartPolicy: Always,
        terminationGracePeriodSeconds: 30}}}
- kind: Deployment
  apiVersion: apps/v1
  metadata: {name: shop-hold-c27d3fb862, namespace: default, labels: {muster.dev/image-holder: shop-hold-c27d3fb862, muster.dev/held-image: b4d6c495688b983c39a1653ae31d96b6},
    ownerReferences: [{apiVersion: muster.dev/v1alpha1, kind: ImageRetention, name: shop, uid: 00000001-0000-4000-8000-000000000002,
        controller: true}], uid: 00000001-0000-4000-8000-000000000008, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {selector: {matchLabels: {muster.dev/image-holder: shop-hold-c27d3fb862}}, revisionHistoryLimit: 0, replicas: 1,
    template: {metadata: {labels: {muster.dev/image-holder: shop-hold-c27d3fb862}, annotations: {muster.dev/movable: 'false',
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'true', sidecar.istio.io/inject: 'false', linkerd.io/inject: disabled}},
      spec: {schedulerName: muster, automountServiceAccountToken: false, enableServiceLinks: false, terminationGracePeriodSeconds: 1,
        securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534, seccompProfile: {type: RuntimeDefault}},
        volumes: [{name: sleeper, emptyDir: {medium: Memory, sizeLimit: 8Mi}}], initContainers: [{name: sleeper, image: 'busybox:1.37.0-musl',
            imagePullPolicy: IfNotPresent, command: [/bin/cp, /bin/busybox, /.muster-holder/sleep], workingDir: /,
            env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}], resources: {requests: {cpu: '0', memory: '0'}, limits: {
                cpu: 50m, memory: 32Mi}}, securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true,
              capabilities: {drop: [ALL]}}, volumeMounts: [{name: sleeper, mountPath: /.muster-holder, readOnly: false}]}],
        containers: [{name: image, image: 'example.com/shop:1', imagePullPolicy: IfNotPresent, command: [/.muster-holder/sleep,
              '2147483647'], workingDir: /, env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}], resources: {requests: {
                cpu: '0', memory: '0'}, limits: {cpu: 50m, memory: 32Mi}}, securityContext: {allowPrivilegeEscalation: false,
              readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}, volumeMounts: [{name: sleeper, mountPath: /.muster-holder,
                readOnly: true}]}], affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
              {labelSelector: {matchLabels: {muster.dev/image-holder: shop-hold-c27d3fb862}}, topologyKey: kubernetes.io/hostname}],
            preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {labelSelector: {matchLabels: {
                      muster.dev/image-holder: shop-hold-c27d3fb862}}, topologyKey: topology.kubernetes.io/zone}}]},
          podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {labelSelector: {
                    matchLabels: {app: shop}}, topologyKey: kubernetes.io/hostname}}]}}, topologySpreadConstraints: [
          {labelSelector: {matchLabels: {muster.dev/image-holder: shop-hold-c27d3fb862}}, topologyKey: topology.kubernetes.io/zone,
            maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}], restartPolicy: Always}}}
- kind: ReplicaSet
  apiVersion: apps/v1
  metadata: {name: shop-hold-c27d3fb862-jndjwqtb49, namespace: default, labels: {muster.dev/image-holder: shop-hold-c27d3fb862,
      pod-template-hash: jndjwqtb49}, annotations: {deployment.kubernetes.io/revision: '1'}, ownerReferences: [{apiVersion: apps/v1,
        kind: Deployment, name: shop-hold-c27d3fb862, uid: 00000001-0000-4000-8000-000000000008, controller: true,
        blockOwnerDeletion: true}], uid: 00000001-0000-4000-8000-00000000000a, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {replicas: 1, selector: {matchLabels: {muster.dev/image-holder: shop-hold-c27d3fb862, pod-template-hash: jndjwqtb49}},
    template: {metadata: {labels: {muster.dev/image-holder: shop-hold-c27d3fb862, pod-template-hash: jndjwqtb49},
        annotations: {muster.dev/movable: 'false', cluster-autoscaler.kubernetes.io/safe-to-evict: 'true', sidecar.istio.io/inject: 'false',
          linkerd.io/inject: disabled}}, spec: {schedulerName: muster, automountServiceAccountToken: false, enableServiceLinks: false,
        terminationGracePeriodSeconds: 1, securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534,
          seccompProfile: {type: RuntimeDefault}}, volumes: [{name: sleeper, emptyDir: {medium: Memory, sizeLimit: 8Mi}}],
        initContainers: [{name: sleeper, image: 'busybox:1.37.0-musl', imagePullPolicy: IfNotPresent, command: [/bin/cp,
              /bin/busybox, /.muster-holder/sleep], workingDir: /, env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}],
            resources: {requests: {cpu: '0', memory: '0'}, limits: {cpu: 50m, memory: 32Mi}}, securityContext: {allowPrivilegeEscalation: false,
              readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}, volumeMounts: [{name: sleeper, mountPath: /.muster-holder,
                readOnly: false}]}], containers: [{name: image, image: 'example.com/shop:1', imagePullPolicy: IfNotPresent,
            command: [/.muster-holder/sleep, '2147483647'], workingDir: /, env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}],
            resources: {requests: {cpu: '0', memory: '0'}, limits: {cpu: 50m, memory: 32Mi}}, securityContext: {allowPrivilegeEscalation: false,
              readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}, volumeMounts: [{name: sleeper, mountPath: /.muster-holder,
                readOnly: true}]}], affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
              {labelSelector: {matchLabels: {muster.dev/image-holder: shop-hold-c27d3fb862}}, topologyKey: kubernetes.io/hostname}],
            preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {labelSelector: {matchLabels: {
                      muster.dev/image-holder: shop-hold-c27d3fb862}}, topologyKey: topology.kubernetes.io/zone}}]},
          podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {labelSelector: {
                    matchLabels: {app: shop}}, topologyKey: kubernetes.io/hostname}}]}}, topologySpreadConstraints: [
          {labelSelector: {matchLabels: {muster.dev/image-holder: shop-hold-c27d3fb862}}, topologyKey: topology.kubernetes.io/zone,
            maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}], restartPolicy: Always}}}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: shop-hold-c27d3fb862-jndjwqtb49-, namespace: default, labels: {muster.dev/image-holder: shop-hold-c27d3fb862,
      pod-template-hash: jndjwqtb49}, annotations: {muster.dev/movable: 'false', cluster-autoscaler.kubernetes.io/safe-to-evict: 'true',
      sidecar.istio.io/inject: 'false', linkerd.io/inject: disabled}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet,
        name: shop-hold-c27d3fb862-jndjwqtb49, uid: 00000001-0000-4000-8000-00000000000a, controller: true, blockOwnerDeletion: true}],
    name: shop-hold-c27d3fb862-jndjwqtb49-qm4tb, uid: 00000001-0000-4000-8000-00000000000c, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {schedulerName: muster, automountServiceAccountToken: false, enableServiceLinks: false, terminationGracePeriodSeconds: 1,
    securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534, seccompProfile: {type: RuntimeDefault}},
    volumes: [{name: sleeper, emptyDir: {medium: Memory, sizeLimit: 8Mi}}], initContainers: [{name: sleeper, image: 'busybox:1.37.0-musl',
        imagePullPolicy: IfNotPresent, command: [/bin/cp, /bin/busybox, /.muster-holder/sleep], workingDir: /, env: [
          {name: NVIDIA_VISIBLE_DEVICES, value: void}], resources: {requests: {cpu: '0', memory: '0'}, limits: {cpu: 50m,
            memory: 32Mi}}, securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {
            drop: [ALL]}}, volumeMounts: [{name: sleeper, mountPath: /.muster-holder, readOnly: false}]}], containers: [
      {name: image, image: 'example.com/shop:1', imagePullPolicy: IfNotPresent, command: [/.muster-holder/sleep, '2147483647'],
        workingDir: /, env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}], resources: {requests: {cpu: '0', memory: '0'},
          limits: {cpu: 50m, memory: 32Mi}}, securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true,
          capabilities: {drop: [ALL]}}, volumeMounts: [{name: sleeper, mountPath: /.muster-holder, readOnly: true}]}],
    affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {
                muster.dev/image-holder: shop-hold-c27d3fb862}}, topologyKey: kubernetes.io/hostname}], preferredDuringSchedulingIgnoredDuringExecution: [
          {weight: 100, podAffinityTerm: {labelSelector: {matchLabels: {muster.dev/image-holder: shop-hold-c27d3fb862}},
              topologyKey: topology.kubernetes.io/zone}}]}, podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
          {weight: 1, podAffinityTerm: {labelSelector: {matchLabels: {app: shop}}, topologyKey: kubernetes.io/hostname}}]}},
    topologySpreadConstraints: [{labelSelector: {matchLabels: {muster.dev/image-holder: shop-hold-c27d3fb862}}, topologyKey: topology.kubernetes.io/zone,
        maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}], restartPolicy: Always, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
- kind: ReplicaSet
  apiVersion: apps/v1
  metadata: {name: shop-slm52zqmnd, namespace: default, labels: {app: shop, pod-template-hash: slm52zqmnd}, annotations: {deployment.kubernetes.io/revision: '2'},
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: shop, uid: 00000001-0000-4000-8000-000000000004,
        controller: true, blockOwnerDeletion: true}], uid: 00000001-0000-4000-8000-00000000000e, creationTimestamp: '2026-01-01T00:00:20Z',
    generation: 1}
  spec: {replicas: 1, selector: {matchLabels: {app: shop, pod-template-hash: slm52zqmnd}}, template: {metadata: {labels: {
          app: shop, pod-template-hash: slm52zqmnd}}, spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/shop:2',
            resources: {requests: {cpu: '1'}}}], restartPolicy: Always, terminationGracePeriodSeconds: 30}}}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: shop-slm52zqmnd-, namespace: default, labels: {app: shop, pod-template-hash: slm52zqmnd}, annotations: {},
    ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: shop-slm52zqmnd, uid: 00000001-0000-4000-8000-00000000000e,
        controller: true, blockOwnerDeletion: true}], name: shop-slm52zqmnd-d9tk5, uid: 00000001-0000-4000-8000-000000000010,
    creationTimestamp: '2026-01-01T00:00:20Z', generation: 1}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/shop:2', resources: {requests: {cpu: '1'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:20Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:20Z'}], startTime: '2026-01-01T00:00:20Z'}
- kind: Deployment
  apiVersion: apps/v1
  metadata: {name: shop-hold-75f4f8bedc, namespace: default, labels: {muster.dev/image-holder: shop-hold-75f4f8bedc, muster.dev/held-image: 950a0b92ba27426b232866054fbf0d76},
    ownerReferences: [{apiVersion: muster.dev/v1alpha1, kind: ImageRetention, name: shop, uid: 00000001-0000-4000-8000-000000000002,
        controller: true}], uid: 00000001-0000-4000-8000-000000000011, creationTimestamp: '2026-01-01T00:00:20Z',
    generation: 1}
  spec: {selector: {matchLabels: {muster.dev/image-holder: shop-hold-75f4f8bedc}}, revisionHistoryLimit: 0, replicas: 1,
    template: {metadata: {labels: {muster.dev/image-holder: shop-hold-75f4f8bedc}, annotations: {muster.dev/movable: 'false',
          cluster-autoscaler.kubernetes.io/safe-to-evict: 'true', sidecar.istio.io/inject: 'false', linkerd.io/inject: disabled}},
      spec: {schedulerName: muster, automountServiceAccountToken: false, enableServiceLinks: false, terminationGracePeriodSeconds: 1,
        securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534, seccompProfile: {type: RuntimeDefault}},
        volumes: [{name: sleeper, emptyDir: {medium: Memory, sizeLimit: 8Mi}}], initContainers: [{name: sleeper, image: 'busybox:1.37.0-musl',
            imagePullPolicy: IfNotPresent, command: [/bin/cp, /bin/busybox, /.muster-holder/sleep], workingDir: /,
            env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}], resources: {requests: {cpu: '0', memory: '0'}, limits: {
                cpu: 50m, memory: 32Mi}}, securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true,
              capabilities: {drop: [ALL]}}, volumeMounts: [{name: sleeper, mountPath: /.muster-holder, readOnly: false}]}],
        containers: [{name: image, image: 'example.com/shop:2', imagePullPolicy: IfNotPresent, command: [/.muster-holder/sleep,
              '2147483647'], workingDir: /, env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}], resources: {requests: {
                cpu: '0', memory: '0'}, limits: {cpu: 50m, memory: 32Mi}}, securityContext: {allowPrivilegeEscalation: false,
              readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}, volumeMounts: [{name: sleeper, mountPath: /.muster-holder,
                readOnly: true}]}], affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
              {labelSelector: {matchLabels: {muster.dev/image-holder: shop-hold-75f4f8bedc}}, topologyKey: kubernetes.io/hostname}],
            preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {labelSelector: {matchLabels: {
                      muster.dev/image-holder: shop-hold-75f4f8bedc}}, topologyKey: topology.kubernetes.io/zone}}]},
          podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {labelSelector: {
                    matchLabels: {app: shop}}, topologyKey: kubernetes.io/hostname}}]}}, topologySpreadConstraints: [
          {labelSelector: {matchLabels: {muster.dev/image-holder: shop-hold-75f4f8bedc}}, topologyKey: topology.kubernetes.io/zone,
            maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}], restartPolicy: Always}}}
- kind: ReplicaSet
  apiVersion: apps/v1
  metadata: {name: shop-hold-75f4f8bedc-kqllbts9tn, namespace: default, labels: {muster.dev/image-holder: shop-hold-75f4f8bedc,
      pod-template-hash: kqllbts9tn}, annotations: {deployment.kubernetes.io/revision: '1'}, ownerReferences: [{apiVersion: apps/v1,
        kind: Deployment, name: shop-hold-75f4f8bedc, uid: 00000001-0000-4000-8000-000000000011, controller: true,
        blockOwnerDeletion: true}], uid: 00000001-0000-4000-8000-000000000013, creationTimestamp: '2026-01-01T00:00:20Z',
    generation: 1}
  spec: {replicas: 1, selector: {matchLabels: {muster.dev/image-holder: shop-hold-75f4f8bedc, pod-template-hash: kqllbts9tn}},
    template: {metadata: {labels: {muster.dev/image-holder: shop-hold-75f4f8bedc, pod-template-hash: kqllbts9tn},
        annotations: {muster.dev/movable: 'false', cluster-autoscaler.kubernetes.io/safe-to-evict: 'true', sidecar.istio.io/inject: 'false',
          linkerd.io/inject: disabled}}, spec: {schedulerName: muster, automountServiceAccountToken: false, enableServiceLinks: false,
        terminationGracePeriodSeconds: 1, securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534,
          seccompProfile: {type: RuntimeDefault}}, volumes: [{name: sleeper, emptyDir: {medium: Memory, sizeLimit: 8Mi}}],
        initContainers: [{name: sleeper, image: 'busybox:1.37.0-musl', imagePullPolicy: IfNotPresent, command: [/bin/cp,
              /bin/busybox, /.muster-holder/sleep], workingDir: /, env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}],
            resources: {requests: {cpu: '0', memory: '0'}, limits: {cpu: 50m, memory: 32Mi}}, securityContext: {allowPrivilegeEscalation: false,
              readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}, volumeMounts: [{name: sleeper, mountPath: /.muster-holder,
                readOnly: false}]}], containers: [{name: image, image: 'example.com/shop:2', imagePullPolicy: IfNotPresent,
            command: [/.muster-holder/sleep, '2147483647'], workingDir: /, env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}],
            resources: {requests: {cpu: '0', memory: '0'}, limits: {cpu: 50m, memory: 32Mi}}, securityContext: {allowPrivilegeEscalation: false,
              readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}, volumeMounts: [{name: sleeper, mountPath: /.muster-holder,
                readOnly: true}]}], affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
              {labelSelector: {matchLabels: {muster.dev/image-holder: shop-hold-75f4f8bedc}}, topologyKey: kubernetes.io/hostname}],
            preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {labelSelector: {matchLabels: {
                      muster.dev/image-holder: shop-hold-75f4f8bedc}}, topologyKey: topology.kubernetes.io/zone}}]},
          podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {labelSelector: {
                    matchLabels: {app: shop}}, topologyKey: kubernetes.io/hostname}}]}}, topologySpreadConstraints: [
          {labelSelector: {matchLabels: {muster.dev/image-holder: shop-hold-75f4f8bedc}}, topologyKey: topology.kubernetes.io/zone,
            maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}], restartPolicy: Always}}}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: shop-hold-75f4f8bedc-kqllbts9tn-, namespace: default, labels: {muster.dev/image-holder: shop-hold-75f4f8bedc,
      pod-template-hash: kqllbts9tn}, annotations: {muster.dev/movable: 'false', cluster-autoscaler.kubernetes.io/safe-to-evict: 'true',
      sidecar.istio.io/inject: 'false', linkerd.io/inject: disabled}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet,
        name: shop-hold-75f4f8bedc-kqllbts9tn, uid: 00000001-0000-4000-8000-000000000013, controller: true, blockOwnerDeletion: true}],
    name: shop-hold-75f4f8bedc-kqllbts9tn-wlrx9, uid: 00000001-0000-4000-8000-000000000015, creationTimestamp: '2026-01-01T00:00:20Z',
    generation: 1}
  spec: {schedulerName: muster, automountServiceAccountToken: false, enableServiceLinks: false, terminationGracePeriodSeconds: 1,
    securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534, seccompProfile: {type: RuntimeDefault}},
    volumes: [{name: sleeper, emptyDir: {medium: Memory, sizeLimit: 8Mi}}], initContainers: [{name: sleeper, image: 'busybox:1.37.0-musl',
        imagePullPolicy: IfNotPresent, command: [/bin/cp, /bin/busybox, /.muster-holder/sleep], workingDir: /, env: [
          {name: NVIDIA_VISIBLE_DEVICES, value: void}], resources: {requests: {cpu: '0', memory: '0'}, limits: {cpu: 50m,
            memory: 32Mi}}, securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {
            drop: [ALL]}}, volumeMounts: [{name: sleeper, mountPath: /.muster-holder, readOnly: false}]}], containers: [
      {name: image, image: 'example.com/shop:2', imagePullPolicy: IfNotPresent, command: [/.muster-holder/sleep, '2147483647'],
        workingDir: /, env: [{name: NVIDIA_VISIBLE_DEVICES, value: void}], resources: {requests: {cpu: '0', memory: '0'},
          limits: {cpu: 50m, memory: 32Mi}}, securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true,
          capabilities: {drop: [ALL]}}, volumeMounts: [{name: sleeper, mountPath: /.muster-holder, readOnly: true}]}],
    affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{labelSelector: {matchLabels: {
                muster.dev/image-holder: shop-hold-75f4f8bedc}}, topologyKey: kubernetes.io/hostname}], preferredDuringSchedulingIgnoredDuringExecution: [
          {weight: 100, podAffinityTerm: {labelSelector: {matchLabels: {muster.dev/image-holder: shop-hold-75f4f8bedc}},
              topologyKey: topology.kubernetes.io/zone}}]}, podAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [
          {weight: 1, podAffinityTerm: {labelSelector: {matchLabels: {app: shop}}, topologyKey: kubernetes.io/hostname}}]}},
    topologySpreadConstraints: [{labelSelector: {matchLabels: {muster.dev/image-holder: shop-hold-75f4f8bedc}}, topologyKey: topology.kubernetes.io/zone,
        maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}], restartPolicy: Always, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:20Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:20Z'}], startTime: '2026-01-01T00:00:20Z'}
