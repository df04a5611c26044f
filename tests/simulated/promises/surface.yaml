# What was public in 33c8d3f, as surface.py described it there. Do not edit.
muster.framework:
  ATTEMPT_LABEL: {value: muster.dev/attempt}
  GROUP_LABEL: {value: muster.dev/pod-group}
  JSON_PATCH: {value: application/json-patch+json}
  MERGE_PATCH: {value: application/merge-patch+json}
  NAMESPACE: {value: v1 Namespace namespaces namespaced=False}
  NODE: {value: v1 Node nodes namespaced=False}
  POD: {value: v1 Pod pods namespaced=True}
  POD_GROUP: {value: muster.dev/v1alpha1 PodGroup podgroups namespaced=True}
  STRATEGIC_PATCH: {value: application/strategic-merge-patch+json}
  Amounts: {}
  AnyKind: {}
  Attempt:
    members: {unit: attribute, failure: attribute, current: attribute, what_if: (), place: (nodes=None), note: '(plugin,
        rejection)', retry_at: (when)}
  Backoff: {fields: '(rollbacks, until, bind_first='''')', hashable: true}
  BindResult: {tuple: '(fate, message='''', elsewhere='''')', hashable: true}
  Binder:
    members: {prepare: async (placement), unprepare: async (placement), bind: async (placement), commit_together: 'async
        (placements, need, journal, timeout)', recover: 'async (commits, timeout)', revoke: 'async (pods, reason,
        message)', stored: async (namespace)}
  Call:
    fields: (method, kind, namespace='', name='', subresource='', body=None, content_type='application/json', dry_run=False,
      query=None, rank=STATUS)
    mutable: true
    hashable: true
    members: {path: attribute}
  Cause: {tuple: '(reason, message, force=False)', hashable: true}
  Census:
    members: {cluster: attribute, __init__: '(cluster, *, terminating=True)', counts: (shape), add: (placement),
      remove: (placement), totals: (), blank: (), validate: (), tally: (query), by_domain: '(tally, domains)', forget_domains: (),
      namespace_relabelled: (keys)}
  Clearance: {tuple: '(plan, victims, leaving=())', hashable: true}
  Cluster:
    members: {config: attribute, nodes: attribute, metrics: attribute, now: (), objects: (kind), serves: (kind),
      pods: attribute, pod_named: '(namespace, name)', pods_of: (owner_uid), placement: (uid), placements: (node=None),
      send: async (call), sleep: async (seconds), until: 'async (condition, on, key='''', *, timeout)', gather: async
        (tasks), spawn: (task), reconciler: (run), record: '(kind, about, reason, note, *, warning=False)', binder: attribute,
      disruption: attribute, what_if: (), place: '(unit, nodes=None)', fits: '(plugin, unit, option, *, roughly=False)',
      alone: (pod), feasible: (pod), copies: (pod), standing: (pod), order: (unit), imagine: (manifest), vary: '(pod,
        *, annotations=None, spec=None)', holds: attribute, hold: (hold), release: (owner), group_of: (uid), members: (group),
      waiting: (lane=None), failure: (unit_key), regroup: '(plugin, group)', refresh: (pods=None), reorder: (lane=None),
      wake: (unit_key)}
  Column:
    members: {fill: attribute, values: attribute, __init__: '(size, dtype, fill)'}
  Condition: {fields: '(type='''', status='''', reason='''', message='''', last_transition_time=None)', hashable: true}
  Config: {fields: '(api_version=''muster.dev/v1alpha1'', kind=''Config'', scheduler_names=..., node_selector=...,
      queue=..., plugins=..., gangs=..., quotas=..., defrag=..., client=..., leader_election=...)', hashable: true}
  Container: {fields: '(name='''', image='''', resources=..., ports=(), restart_policy='''')', hashable: true}
  Counts: {}
  Demands:
    members: {__init__: (demands=()), __len__: (), __iter__: (), __contains__: (demand), by: (key), fitting: '(size,
        room)', add: (demand), remove: (demand)}
  Disrupted: {tuple: '(time, pod, node, cause)', hashable: true}
  Disruption:
    members: {recent: attribute, whole: (victims), leaving: (pod), objection: '(victims, *, force=False, attempt=None)',
      under_way: (attempt), search: 'async (attempt, candidates, *, nodes=None, force=False, explain=True)', preempt: '(attempt,
        clearance, cause)', resume: (), evict: '(victims, cause)', remove: 'async (pod, cause)'}
  Domains:
    members: {of_row: attribute, missing: attribute, counted: attribute, length: attribute, __init__: '(nodes, key,
        eligible=None)', by_row: (by_domain)}
  Ending: {tuple: '(problem, bound=(), culprit='''')', hashable: true}
  Event:
    one of: [NodeChanged, PlacementChanged, PodChanged, ObjectChanged, HoldChanged, UnitChanged, UnitTried]
  Failure: {fields: '(message, reason=''Unschedulable'', fitted=0, need=1, pod=None, refusals=..., helpable=None,
      unadmitted=(), out_of_budget=False, projected_start=None)', mutable: true}
  Fate:
    enum: {BOUND: null, GONE: null, VANISHED: null, OUTDATED: null, REFUSED: null}
  Fields: {fields: (), hashable: true}
  Hold:
    fields: (owner, placements, rank, expires, purpose, lends_to=None, claim_key='', claim=None, nominate=False)
    hashable: true
    members: {lends: (unit)}
  HoldChanged: {fields: '(old, new)', mutable: true}
  Intent: {tuple: '(uids, need, deadline)', hashable: true}
  Journal:
    members: {namespace: attribute, bind_first: attribute, write: async (intent), undoing: async (ending), close: async
        (ending), unplaced: (), place: '(pods, need)', suits: (placement)}
  Kind:
    fields: (api_version, name, plural, type, *, namespaced=True)
    hashable: true
    members: {group: attribute, resource: attribute}
  Label:
    members: {codes: attribute, code_of: attribute, __init__: (codes)}
  LabelSelector:
    fields: (match_labels=..., match_expressions=())
    hashable: true
    members: {compile: ()}
  Ledger:
    abstract: [add, remove, totals]
    members: {cluster: attribute, __init__: (cluster), counts: (shape), add: (placement), remove: (placement), totals: (),
      blank: (), validate: ()}
  Mask: {}
  Member:
    tuple: (pod, nodes=None, elsewhere=None)
    hashable: true
    members: {within: '(nodes, elsewhere)'}
  Metadata:
    fields: (name='', namespace='', uid='', resource_version='', generation=0, creation_timestamp=None, deletion_timestamp=None,
      labels=..., annotations=..., owner_references=(), finalizers=())
    hashable: true
    members: {key: attribute, created: attribute, deleting: attribute, controller: attribute}
  Node: {fields: '(name, uid, labels, annotations, taints, unschedulable, allocatable, images, unready_since, extra)',
    hashable: true}
  NodeChanged: {fields: '(old, new)', mutable: true}
  NodeSelector:
    fields: (node_selector_terms=())
    hashable: true
    members: {matches: '(name, labels)'}
  NodeSelectorTerm:
    fields: (match_expressions=(), match_fields=())
    hashable: true
    members: {usable: attribute, matches: '(name, labels)'}
  Nodes:
    members: {size: attribute, revision: attribute, __init__: (), __len__: (), __iter__: (), present: attribute,
      usable: attribute, get: (name), at: (row), row: (name), mask: (*names), column: '(dtype, fill=0)', label: (key),
      matching: (selector), untolerated: '(tolerations, *effects)'}
  Object: {fields: (metadata=...), hashable: true}
  ObjectChanged: {fields: '(kind, old, new)', mutable: true}
  Occupancy:
    members: {cluster: attribute, __init__: '(cluster, level)', counts: (shape), add: (placement), remove: (placement),
      totals: (), blank: (), validate: (), PODS: = 'pods', FIXED: = inf, needs: static (pods), copies: 'static (room,
        needs)', review: (placement), catch_up: async (), levels: (), 'on': (row), rooms: '(needs, below)'}
  OpenCommit: {fields: '(pods, need, deadline)', hashable: true}
  OpenEviction: {fields: '(pods, reason, message='''')', hashable: true}
  Option: {tuple: '(members, need, notes={})', hashable: true}
  OwnerReference: {fields: '(api_version='''', kind='''', name='''', uid='''', controller=False)', hashable: true}
  Phase:
    one of: ['', PendingGroup, WaitingCapacity, Feasible, Bound, Running, Succeeded, Failed, Cancelled]
  Placement: {fields: '(pod, node, row, choices, held_for='''')', mutable: true, hashable: true}
  PlacementChanged: {fields: '(old, new)', mutable: true}
  Plan: {tuple: '(unit, option, placements)', hashable: true}
  Plugin:
    members: {name: attribute, cluster: attribute, args: attribute, Args: attribute, position: = 500, weight: =
        1, reads: = CLUSTER, watches: = (), pod_fields: = (), node_fields: = (), wakes_on: = None, observes: = (),
      ledger: = None, __init__: '(name, cluster, args)', demand: (shape), gate: (demand), check: '(demand, node)',
      filter: (demand), copies: (demand), likeness: (demand), rate: '(demand, node)', score: '(demand, nodes)',
      normalize: '(scores, feasible)', assign: '(demand, pod, node)', prepare: 'async (demand, placement)', unprepare: 'async
        (demand, placement)', hint: '(demand, event)', hints: '(demands, event)', observe: (event), start: async
        (), group: (pod), compose: '(key, members, waiting)', standing: '(pod, standing)', order: (unit), admit: '(unit,
        option)', remedy: async (attempt), falls_with: (victims), stop: '(victims, cause)'}
  Pod:
    fields: (uid, name, namespace, shape, resource_version='', created=0.0, deleting=False, node='', nominated_node='',
      phase='Pending', reason='', started=None, ready=False, unscheduled=None, disruption='', image_ids=())
    hashable: true
    members: {key: attribute, finished: attribute}
  PodAffinityTerm: {fields: '(topology_key='''', label_selector=None, namespaces=(), namespace_selector=None, match_label_keys=(),
      mismatch_label_keys=())', hashable: true}
  PodChanged: {fields: '(old, new)', mutable: true}
  PodGroup: {fields: '(metadata=..., spec=..., status=...)', hashable: true}
  PodGroupSpec:
    fields: (scheduling_policy=..., queue_name='', priority_class_name='', min_resources=..., schedule_timeout_seconds=None,
      max_run_seconds=None, member_failure_policy='RestartMember', topology=...)
    hashable: true
    members: {min_count: attribute}
  PodGroupStatus:
    fields: (phase='', attempt=0, reason='', message='', last_transition_time=None, observed_generation=0, scheduler='',
      min_count=0, members=None, feasible=None, bound=None, running=None, succeeded=None, failed=None, position=None,
      projected_start=None, start_time=None, degraded_since=None, domain=None, commit=None, eviction=None, backoff=None,
      conditions=(), history=())
    hashable: true
    members: {condition: (name)}
  PodQuery:
    tuple: (scopes, selector)
    hashable: true
    members: {all_of: static (queries), namespaces: attribute, namespace_keys: attribute, matches: '(cluster, namespace,
        labels)'}
  PodSpec: {fields: '(scheduler_name=''default-scheduler'', priority=0, priority_class_name='''', preemption_policy=''PreemptLowerPriority'',
      restart_policy=''Always'', active_deadline_seconds=None, termination_grace_period_seconds=30, containers=(),
      init_containers=(), resources=..., overhead=..., host_network=False, node_selector=..., affinity=..., tolerations=(),
      topology_spread_constraints=(), scheduling_gates=(), volumes=(), resource_claims=(), scheduling_group=None,
      workload_ref=None)', hashable: true}
  Quantity:
    one of: []
  QuantityError:
    raised as: [ValueError, Exception]
  QueryIndex:
    members: {values: attribute, __init__: (cluster), add: '(query, value)', remove: (query), matching: '(namespace,
        labels)'}
  Rank:
    enum: {BIND: 0, STATUS: 1, EVENT: 2}
  Reads:
    enum: {NODE: null, NODE_AND_ITS_PODS: null, CLUSTER: null}
  Reconciler:
    members: {mark: '(key, after=0)'}
  Refusals:
    one of: [Rejection]
  Rejection: {tuple: '(message, preemption_helps=False, reason=''Unschedulable'', subject=None)', hashable: true}
  Reply:
    fields: (status, body=...)
    hashable: true
    members: {ok: attribute, uncertain: attribute, message: attribute, json: (), decode: (type)}
  Requirement:
    fields: (key='', operator='', values=())
    hashable: true
    members: {accepts: (value)}
  Resources: {fields: '(requests=..., limits=...)', hashable: true}
  Retry:
    raised as: [Exception]
  Scope:
    tuple: (names, selector=None)
    hashable: true
    members: {covers: '(cluster, namespace)'}
  Scores: {}
  Selector:
    tuple: (requirements=())
    hashable: true
    members: {of: static (labels), matches: (labels)}
  Settings: {fields: (), hashable: true}
  Shape: {fields: '(namespace, labels, annotations, owner, spec, requests, claimant, extra, error='''', derived=...)',
    hashable: true}
  SpreadConstraint: {fields: '(max_skew=1, topology_key='''', when_unsatisfiable=''DoNotSchedule'', label_selector=None,
      min_domains=None, node_affinity_policy=''Honor'', node_taints_policy=''Ignore'', match_label_keys=())', hashable: true}
  Standing: {tuple: '(priority, since, run_seconds=None, queue='''', priority_class='''', lane='''', started=None)',
    hashable: true}
  Stop: {tuple: '(pods, run)', hashable: true}
  Taint:
    fields: (key='', value='', effect='')
    hashable: true
    members: {hard: attribute}
  Tally:
    members: {placed: attribute, held: attribute, by_domain: attribute, __init__: (), change: '(placement, by)'}
  Toleration:
    fields: (key='', operator='', value='', effect='', toleration_seconds=None)
    hashable: true
    members: {tolerates: (taint)}
  Topic:
    one of: [Kind]
  Transaction:
    members: {add: (placement), remove: (placement)}
  Transition: {fields: '(phase, attempt, reason, time)', hashable: true}
  Unit: {fields: '(key, pods, need, standing, group='''', waits=None, commit=None, detail=None)', mutable: true,
    hashable: true}
  UnitChanged: {fields: '(old, new)', mutable: true}
  UnitTried: {fields: '(unit, outcome)', mutable: true}
  Volume: {fields: '(name='''', persistent_volume_claim=None, ephemeral=None, csi=None, empty_dir=None, host_path=None,
      gce_persistent_disk=None, aws_elastic_block_store=None, azure_disk=None, iscsi=None, rbd=None)', hashable: true}
  epoch: {call: (moment)}
  format_amount: {call: '(resource, amount)'}
  object_key: {call: '(namespace, name)'}
  parse_quantity: {call: (value)}
  timestamp: {call: '(seconds, *, micro=False)'}
  to_amount: {call: '(resource, value)'}
  to_amounts: {call: (quantities)}
  untolerated: {call: '(taints, tolerations)'}
parts:
  Config.queue:
    hashable: true
    members: {initial_backoff_seconds: attribute, max_backoff_seconds: attribute, flush_seconds: attribute}
  Config.plugins:
    hashable: true
    members: {enabled: attribute, disabled: attribute, weights: attribute, args: attribute}
  Config.gangs:
    hashable: true
    members: {commit_timeout_seconds: attribute, max_size: attribute, reserve_after_seconds: attribute, node_lost_seconds: attribute,
      recovery_timeout_seconds: attribute}
  Config.quotas:
    hashable: true
    members: {api_group: attribute, fair_sharing: attribute, require_queue: attribute, reclaim_timeout_seconds: attribute}
  Config.defrag:
    hashable: true
    members: {movable: attribute, interval_seconds: attribute, max_moves_per_minute: attribute}
  Config.client:
    hashable: true
    members: {request_timeout_seconds: attribute, watch_timeout_seconds: attribute, max_calls_in_flight: attribute}
  Config.leader_election:
    hashable: true
    members: {lease_duration_seconds: attribute, renew_deadline_seconds: attribute, retry_seconds: attribute}
  Container.ports:
    hashable: true
    members: {container_port: attribute, host_port: attribute, host_ip: attribute, protocol: attribute}
  Node.images:
    hashable: true
    members: {names: attribute, size_bytes: attribute}
  PodGroupSpec.scheduling_policy:
    hashable: true
    members: {gang: attribute}
  PodGroupSpec.topology:
    hashable: true
    members: {required: attribute, preferred: attribute, key: attribute}
  PodSpec.affinity:
    hashable: true
    members: {node_affinity: attribute, pod_affinity: attribute, pod_anti_affinity: attribute}
  PodSpec.scheduling_gates:
    hashable: true
    members: {name: attribute}
  PodSpec.resource_claims:
    hashable: true
    members: {name: attribute, resource_claim_name: attribute, resource_claim_template_name: attribute}
  PodSpec.scheduling_group:
    hashable: true
    members: {pod_group_name: attribute}
  PodSpec.workload_ref:
    hashable: true
    members: {name: attribute, pod_group: attribute, pod_group_replica_key: attribute}
  Shape.claimant: {tuple: '(name, uid, generated_claims)', hashable: true}
  Volume.persistent_volume_claim:
    hashable: true
    members: {claim_name: attribute, read_only: attribute}
  PodGroupSpec.scheduling_policy.gang:
    hashable: true
    members: {min_count: attribute}
  PodSpec.affinity.node_affinity:
    hashable: true
    members: {required: attribute, preferred: attribute}
  PodSpec.affinity.pod_affinity:
    hashable: true
    members: {required: attribute, preferred: attribute}
  PodSpec.affinity.pod_anti_affinity:
    hashable: true
    members: {required: attribute, preferred: attribute}
  PodSpec.affinity.node_affinity.preferred:
    hashable: true
    members: {weight: attribute, preference: attribute}
  PodSpec.affinity.pod_affinity.preferred:
    hashable: true
    members: {weight: attribute, pod_affinity_term: attribute}
  PodSpec.affinity.pod_anti_affinity.preferred:
    hashable: true
    members: {weight: attribute, pod_affinity_term: attribute}
muster.testing:
  Harness:
    members: {__init__: '(config=None, *, core=None, plugins=None, strict=True, kubelets=True, termination=''instant'',
        controllers=True, claims=True, budgets=True, resizable_jobs=True, unserved=(), start=1767225600.0)', restart: (),
      now: attribute, apply: (*manifests), patch: '(target, patch, *, strategic=True)', delete: (target), remove: (target),
      finish: '(pod, *, failed=False)', find: (target), get: (target), events: '(target=None, *, reason=None)',
      node_of: (pod), placed: (), pending: (), settle: (until=None), advance: '(seconds, until=None)', next_deadline: (),
      list: '(kind, namespace=None)', cluster: attribute, plugin: (name), metric: '(name, **labels)', attempts: attribute,
      check: ()}
  MissedWakeUp:
    raised as: [AssertionError, Exception]
  node: {call: '(name, cpu=4, memory=''64Gi'', gpu=0, *, pods=110, resources=None, zone=None, labels=None, annotations=None,
      taints=(), **spec)'}
  pod: {call: '(name, cpu=1, memory=None, gpu=0, *, namespace=''default'', scheduler=''muster'', node=None, labels=None,
      annotations=None, priority=None, requests=None, image=''example.com/app:1'', **spec)'}
entry points:
  console_scripts: [kubectl-muster, muster]
  muster.plugins: [cordon, defrag, devices, gang, host-ports, image-locality, image-retention, jobs, node-affinity,
    pod-affinity, preemption, provisioning, quota, reservation, resources, scheduling-gates, taints, topology-spread,
    volumes, workloads]
config:
  apiVersion: muster.dev/v1alpha1
  kind: Config
  schedulerNames: [muster]
  nodeSelector: {}
  queue.initialBackoffSeconds: 1
  queue.maxBackoffSeconds: 10
  queue.flushSeconds: 300
  plugins.enabled: []
  plugins.disabled: []
  plugins.weights: {}
  plugins.args: {}
  gangs.commitTimeoutSeconds: 30
  gangs.maxSize: 10000
  gangs.reserveAfterSeconds: 60
  gangs.nodeLostSeconds: 300
  gangs.recoveryTimeoutSeconds: 600
  quotas.apiGroup: muster.dev
  quotas.fairSharing: true
  quotas.requireQueue: false
  quotas.reclaimTimeoutSeconds: 300
  defrag.movable: OptIn
  defrag.intervalSeconds: 60
  defrag.maxMovesPerMinute: 10
  client.requestTimeoutSeconds: 10
  client.watchTimeoutSeconds: 20
  client.maxCallsInFlight: 32
  leaderElection.leaseDurationSeconds: 15
  leaderElection.renewDeadlineSeconds: 10
  leaderElection.retrySeconds: 2
  plugins.args.defrag.cooldownSeconds: 600
  plugins.args.gang.dialects.minCount: true
  plugins.args.gang.dialects.coscheduling: true
  plugins.args.gang.dialects.volcano: true
  plugins.args.gang.dialects.kueue: true
  plugins.args.gang.dialects.kubernetes: true
  plugins.args.gang.minResourcesHoldSeconds: 300
  plugins.args.image-retention.sleeperImage: busybox:1.37.0-musl
  plugins.args.jobs.revealAfterSeconds: 120
  plugins.args.provisioning.enabled: false
  plugins.args.provisioning.className: best-effort-atomic-scale-up.autoscaling.x-k8s.io
  plugins.args.provisioning.parameters: {}
  plugins.args.provisioning.retrySeconds: 60
  plugins.args.quota.excludeResourcePrefixes: []
  plugins.args.quota.queueSelector: {}
  plugins.args.quota.preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]
  plugins.args.reservation.backfill: true
  plugins.args.resources.strategy: Pack
  plugins.args.resources.accelerators: []
  plugins.args.topology-spread.spreadReplicas: false
  plugins.args.volumes.bindTimeoutSeconds: 60
  plugins.args.workloads.initialBackoffSeconds: 2
  plugins.args.workloads.maxBackoffSeconds: 300
commands:
  muster:
    --version: {values: 0}
  muster defrag:
    argument 1: {values: -1}
    --config: {values: 1}
    --max-moves: {values: 1}
    --kubeconfig: {values: 1}
    --context: {values: 1}
    -n: {values: 1}
    --namespace: {values: 1}
    -o:
      values: 1
      default: table
      one of: [table, json]
    --output:
      values: 1
      default: table
      one of: [table, json]
  muster demo:
    --scene: {values: 1, repeats: true}
    --list: {values: 0}
    --kubernetes-version: {values: 1}
  muster doctor:
    --kubeconfig: {values: 1}
    --context: {values: 1}
    -n: {values: 1}
    --namespace: {values: 1}
    -o:
      values: 1
      default: table
      one of: [table, json]
    --output:
      values: 1
      default: table
      one of: [table, json]
  muster explain:
    argument 1: {values: -1, required: true}
    --config: {values: 1}
    --kubeconfig: {values: 1}
    --context: {values: 1}
    -n: {values: 1}
    --namespace: {values: 1}
    -o:
      values: 1
      default: table
      one of: [table, json]
    --output:
      values: 1
      default: table
      one of: [table, json]
  muster import:
    argument 1: {values: -1}
    --live: {values: 0}
    -o:
      values: 1
      default: yaml
      one of: [yaml, json]
    --output:
      values: 1
      default: yaml
      one of: [yaml, json]
    --kubeconfig: {values: 1}
    --context: {values: 1}
    -n: {values: 1}
    --namespace: {values: 1}
  muster queues:
    --config: {values: 1}
    --kubeconfig: {values: 1}
    --context: {values: 1}
    -n: {values: 1}
    --namespace: {values: 1}
    -o:
      values: 1
      default: table
      one of: [table, json]
    --output:
      values: 1
      default: table
      one of: [table, json]
  muster release:
    --dry-run: {values: 0}
    --keep-suspended: {values: 0}
    --scheduler-name: {values: 1, default: muster}
    -o:
      values: 1
      default: table
      one of: [table, json]
    --output:
      values: 1
      default: table
      one of: [table, json]
    --kubeconfig: {values: 1}
    --context: {values: 1}
    -n: {values: 1}
    --namespace: {values: 1}
  muster run:
    --kubeconfig: {values: 1}
    --config: {values: 1}
    --listen: {values: 1}
    --ui-listen: {values: 1}
    --no-leader-elect: {values: 0}
    --log-level:
      values: 1
      default: info
      one of: [debug, info, warning, error]
    --log-format:
      values: 1
      default: json
      one of: [json, text]
  muster sandbox:
    --nodes: {values: 1, default: 4}
    --gpu-nodes: {values: 1, default: 2}
    --config: {values: 1}
    --no-scheduler: {values: 0}
    --kubernetes-version: {values: 1}
  muster simulate:
    argument 1: {values: -1}
    --config: {values: 1}
    --any-scheduler: {values: 0}
    --live: {values: 0}
    --kubeconfig: {values: 1}
    --context: {values: 1}
    -n: {values: 1}
    --namespace: {values: 1}
    -o:
      values: 1
      default: table
      one of: [table, json]
    --output:
      values: 1
      default: table
      one of: [table, json]
crds:
  muster.dev/v1alpha1 ClusterQueue:
    scope: Cluster
    names: [clusterqueues, cq]
    subresources: [status]
    paths:
      .: {type: object}
      .apiVersion: {type: string}
      .kind: {type: string}
      .metadata: {type: object}
      .spec: {type: object}
      .spec.cohortName: {type: string, maxLength: 253}
      .spec.resourceGroups: {type: array, maxItems: 16}
      .spec.resourceGroups[]:
        type: object
        required: [coveredResources, flavors]
      .spec.resourceGroups[].coveredResources: {type: array, minItems: 1, maxItems: 64}
      .spec.resourceGroups[].coveredResources[]: {type: string, minLength: 1, maxLength: 317}
      .spec.resourceGroups[].flavors: {type: array, minItems: 1, maxItems: 64}
      .spec.resourceGroups[].flavors[]:
        type: object
        required: [name, resources]
      .spec.resourceGroups[].flavors[].name: {type: string, maxLength: 253}
      .spec.resourceGroups[].flavors[].resources: {type: array, minItems: 1, maxItems: 64}
      .spec.resourceGroups[].flavors[].resources[]:
        type: object
        required: [name, nominalQuota]
      .spec.resourceGroups[].flavors[].resources[].name: {type: string, minLength: 1, maxLength: 317}
      .spec.resourceGroups[].flavors[].resources[].nominalQuota: {minimum: 0, maxLength: 64}
      .spec.resourceGroups[].flavors[].resources[].borrowingLimit: {minimum: 0, maxLength: 64}
      .spec.resourceGroups[].flavors[].resources[].lendingLimit: {minimum: 0, maxLength: 64}
      .spec.namespaceSelector: {type: object}
      .spec.namespaceSelector.matchLabels: {type: object}
      .spec.namespaceSelector.matchLabels.*: {type: string}
      .spec.namespaceSelector.matchExpressions: {type: array, maxItems: 256}
      .spec.namespaceSelector.matchExpressions[]:
        type: object
        required: [key, operator]
      .spec.namespaceSelector.matchExpressions[].key: {type: string}
      .spec.namespaceSelector.matchExpressions[].operator:
        type: string
        enum: [In, NotIn, Exists, DoesNotExist]
      .spec.namespaceSelector.matchExpressions[].values: {type: array}
      .spec.namespaceSelector.matchExpressions[].values[]: {type: string}
      .spec.queueingStrategy:
        type: string
        default: BestEffortFIFO
        enum: [BestEffortFIFO, StrictFIFO]
      .spec.preemption:
        type: object
        default: {}
      .spec.preemption.withinClusterQueue:
        type: string
        default: Never
        enum: [Never, LowerPriority, LowerOrNewerEqualPriority]
      .spec.preemption.reclaimWithinCohort:
        type: string
        default: Never
        enum: [Never, LowerPriority, Any]
      .spec.preemption.borrowWithinCohort:
        type: object
        default: {}
      .spec.preemption.borrowWithinCohort.policy:
        type: string
        default: Never
        enum: [Never, LowerPriority]
      .spec.preemption.borrowWithinCohort.maxPriorityThreshold: {type: integer}
      .spec.flavorFungibility:
        type: object
        default: {}
      .spec.flavorFungibility.whenCanBorrow:
        type: string
        default: MayStopSearch
        enum: [MayStopSearch, TryNextFlavor]
      .spec.flavorFungibility.whenCanPreempt:
        type: string
        default: TryNextFlavor
        enum: [MayStopSearch, TryNextFlavor]
      .spec.flavorFungibility.preference:
        type: string
        enum: [BorrowingOverPreemption, PreemptionOverBorrowing]
      .spec.fairSharing: {type: object}
      .spec.fairSharing.weight: {default: 1, minimum: 0, maxLength: 64}
      .spec.stopPolicy:
        type: string
        default: None
        enum: [None, Hold, HoldAndDrain]
      .spec.admissionScope: {type: object}
      .spec.admissionScope.admissionMode:
        type: string
        enum: [UsageBasedAdmissionFairSharing, NoAdmissionFairSharing]
      .spec.admissionChecksStrategy: {type: object}
      .spec.admissionChecksStrategy.admissionChecks: {type: array}
      .spec.admissionChecksStrategy.admissionChecks[]:
        type: object
        required: [name]
      .spec.admissionChecksStrategy.admissionChecks[].name: {type: string}
      .spec.admissionChecksStrategy.admissionChecks[].onFlavors: {type: array}
      .spec.admissionChecksStrategy.admissionChecks[].onFlavors[]: {type: string}
      .spec.concurrentAdmissionPolicy: {type: object, x-kubernetes-preserve-unknown-fields: true}
      .status: {type: object}
      .status.conditions: {type: array}
      .status.conditions[]:
        type: object
        required: [type, status]
      .status.conditions[].type: {type: string}
      .status.conditions[].status:
        type: string
        enum: ['True', 'False', Unknown]
      .status.conditions[].reason: {type: string}
      .status.conditions[].message: {type: string}
      .status.conditions[].lastTransitionTime: {type: string}
      .status.conditions[].observedGeneration: {type: integer}
      .status.pendingWorkloads: {type: integer}
      .status.reservingWorkloads: {type: integer}
      .status.admittedWorkloads: {type: integer}
      .status.flavorsReservation: {type: array}
      .status.flavorsReservation[]:
        type: object
        required: [name]
      .status.flavorsReservation[].name: {type: string}
      .status.flavorsReservation[].resources: {type: array}
      .status.flavorsReservation[].resources[]:
        type: object
        required: [name]
      .status.flavorsReservation[].resources[].name: {type: string}
      .status.flavorsReservation[].resources[].total: {}
      .status.flavorsReservation[].resources[].borrowed: {}
      .status.flavorsUsage: {type: array}
      .status.flavorsUsage[]:
        type: object
        required: [name]
      .status.flavorsUsage[].name: {type: string}
      .status.flavorsUsage[].resources: {type: array}
      .status.flavorsUsage[].resources[]:
        type: object
        required: [name]
      .status.flavorsUsage[].resources[].name: {type: string}
      .status.flavorsUsage[].resources[].total: {}
      .status.flavorsUsage[].resources[].borrowed: {}
      .status.fairSharing: {type: object}
      .status.fairSharing.weightedShare: {type: integer}
  muster.dev/v1alpha1 Cohort:
    scope: Cluster
    names: [cohorts]
    subresources: [status]
    paths:
      .: {type: object}
      .apiVersion: {type: string}
      .kind: {type: string}
      .metadata: {type: object}
      .spec: {type: object}
      .spec.parentName: {type: string, maxLength: 253}
      .spec.resourceGroups: {type: array, maxItems: 16}
      .spec.resourceGroups[]:
        type: object
        required: [coveredResources, flavors]
      .spec.resourceGroups[].coveredResources: {type: array, minItems: 1, maxItems: 64}
      .spec.resourceGroups[].coveredResources[]: {type: string, minLength: 1, maxLength: 317}
      .spec.resourceGroups[].flavors: {type: array, minItems: 1, maxItems: 64}
      .spec.resourceGroups[].flavors[]:
        type: object
        required: [name, resources]
      .spec.resourceGroups[].flavors[].name: {type: string, maxLength: 253}
      .spec.resourceGroups[].flavors[].resources: {type: array, minItems: 1, maxItems: 64}
      .spec.resourceGroups[].flavors[].resources[]:
        type: object
        required: [name, nominalQuota]
      .spec.resourceGroups[].flavors[].resources[].name: {type: string, minLength: 1, maxLength: 317}
      .spec.resourceGroups[].flavors[].resources[].nominalQuota: {minimum: 0, maxLength: 64}
      .spec.resourceGroups[].flavors[].resources[].borrowingLimit: {minimum: 0, maxLength: 64}
      .spec.resourceGroups[].flavors[].resources[].lendingLimit: {minimum: 0, maxLength: 64}
      .spec.fairSharing: {type: object}
      .spec.fairSharing.weight: {default: 1, minimum: 0, maxLength: 64}
      .status: {type: object}
      .status.conditions: {type: array}
      .status.conditions[]:
        type: object
        required: [type, status]
      .status.conditions[].type: {type: string}
      .status.conditions[].status:
        type: string
        enum: ['True', 'False', Unknown]
      .status.conditions[].reason: {type: string}
      .status.conditions[].message: {type: string}
      .status.conditions[].lastTransitionTime: {type: string}
      .status.conditions[].observedGeneration: {type: integer}
      .status.fairSharing: {type: object}
      .status.fairSharing.weightedShare: {type: integer}
  muster.dev/v1alpha1 ImageRetention:
    scope: Namespaced
    names: [imageretentions]
    subresources: [status]
    paths:
      .:
        type: object
        required: [spec]
      .apiVersion: {type: string}
      .kind: {type: string}
      .metadata: {type: object}
      .spec:
        type: object
        required: [selector]
      .spec.selector: {type: object}
      .spec.selector.matchLabels: {type: object, maxProperties: 64}
      .spec.selector.matchLabels.*: {type: string, maxLength: 63}
      .spec.selector.matchExpressions: {type: array, maxItems: 64}
      .spec.selector.matchExpressions[]:
        type: object
        required: [key, operator]
      .spec.selector.matchExpressions[].key: {type: string, minLength: 1, maxLength: 317}
      .spec.selector.matchExpressions[].operator:
        type: string
        enum: [In, NotIn, Exists, DoesNotExist]
      .spec.selector.matchExpressions[].values: {type: array, maxItems: 256}
      .spec.selector.matchExpressions[].values[]: {type: string, maxLength: 63}
      .spec.previousReleases: {type: integer, default: 2, minimum: 0, maximum: 50}
      .spec.copies: {type: integer, minimum: 1, maximum: 5000}
      .status: {type: object}
      .status.observedGeneration: {type: integer}
      .status.releases: {type: array}
      .status.releases[]:
        type: object
        required: [source, name, revision]
      .status.releases[].source: {type: string}
      .status.releases[].sourceUID: {type: string}
      .status.releases[].name: {type: string}
      .status.releases[].revision: {type: integer}
      .status.releases[].current: {type: boolean}
      .status.releases[].images: {type: array}
      .status.releases[].images[]:
        type: object
        required: [image]
      .status.releases[].images[].image: {type: string}
      .status.releases[].images[].digest: {type: string}
      .status.releases[].images[].holder: {type: string}
      .status.releases[].images[].readyCopies: {type: integer}
      .status.releases[].images[].desiredCopies: {type: integer}
      .status.releases[].images[].placement: {type: object, x-kubernetes-preserve-unknown-fields: true}
      .status.conditions: {type: array}
      .status.conditions[]:
        type: object
        required: [type, status]
      .status.conditions[].type: {type: string}
      .status.conditions[].status:
        type: string
        enum: ['True', 'False', Unknown]
      .status.conditions[].reason: {type: string}
      .status.conditions[].message: {type: string}
      .status.conditions[].lastTransitionTime: {type: string}
      .status.conditions[].observedGeneration: {type: integer}
  muster.dev/v1alpha1 LocalQueue:
    scope: Namespaced
    names: [localqueues, lq]
    subresources: [status]
    paths:
      .:
        type: object
        required: [spec]
      .apiVersion: {type: string}
      .kind: {type: string}
      .metadata: {type: object}
      .spec:
        type: object
        required: [clusterQueue]
      .spec.clusterQueue: {type: string, maxLength: 253}
      .spec.stopPolicy:
        type: string
        default: None
        enum: [None, Hold, HoldAndDrain]
      .spec.fairSharing: {type: object}
      .spec.fairSharing.weight: {default: 1, minimum: 0, maxLength: 64}
      .status: {type: object}
      .status.conditions: {type: array}
      .status.conditions[]:
        type: object
        required: [type, status]
      .status.conditions[].type: {type: string}
      .status.conditions[].status:
        type: string
        enum: ['True', 'False', Unknown]
      .status.conditions[].reason: {type: string}
      .status.conditions[].message: {type: string}
      .status.conditions[].lastTransitionTime: {type: string}
      .status.conditions[].observedGeneration: {type: integer}
      .status.pendingWorkloads: {type: integer}
      .status.reservingWorkloads: {type: integer}
      .status.admittedWorkloads: {type: integer}
      .status.flavorsReservation: {type: array}
      .status.flavorsReservation[]:
        type: object
        required: [name]
      .status.flavorsReservation[].name: {type: string}
      .status.flavorsReservation[].resources: {type: array}
      .status.flavorsReservation[].resources[]:
        type: object
        required: [name]
      .status.flavorsReservation[].resources[].name: {type: string}
      .status.flavorsReservation[].resources[].total: {}
      .status.flavorsUsage: {type: array}
      .status.flavorsUsage[]:
        type: object
        required: [name]
      .status.flavorsUsage[].name: {type: string}
      .status.flavorsUsage[].resources: {type: array}
      .status.flavorsUsage[].resources[]:
        type: object
        required: [name]
      .status.flavorsUsage[].resources[].name: {type: string}
      .status.flavorsUsage[].resources[].total: {}
  muster.dev/v1alpha1 PodGroup:
    scope: Namespaced
    names: [podgroups, mpg]
    subresources: [status]
    paths:
      .:
        type: object
        required: [spec]
      .apiVersion: {type: string}
      .kind: {type: string}
      .metadata: {type: object}
      .spec:
        type: object
        required: [schedulingPolicy]
      .spec.schedulingPolicy: {type: object}
      .spec.schedulingPolicy.gang:
        type: object
        required: [minCount]
      .spec.schedulingPolicy.gang.minCount: {type: integer, minimum: 1}
      .spec.schedulingPolicy.basic: {type: object}
      .spec.queueName: {type: string, maxLength: 253}
      .spec.priorityClassName: {type: string, maxLength: 253}
      .spec.minResources: {type: object, maxProperties: 32}
      .spec.minResources.*: {minimum: 0, maxLength: 64}
      .spec.scheduleTimeoutSeconds: {type: integer, minimum: 1}
      .spec.maxRunSeconds: {type: integer, minimum: 1}
      .spec.memberFailurePolicy:
        type: string
        enum: [RestartMember, RestartGroup, FailGroup]
      .spec.topology: {type: object}
      .spec.topology.required: {type: string, maxLength: 317}
      .spec.topology.preferred: {type: string, maxLength: 317}
      .status: {type: object}
      .status.phase:
        type: string
        enum: [PendingGroup, WaitingCapacity, Feasible, Bound, Running, Succeeded, Failed, Cancelled]
      .status.attempt: {type: integer}
      .status.reason: {type: string}
      .status.message: {type: string}
      .status.lastTransitionTime: {type: string}
      .status.observedGeneration: {type: integer}
      .status.scheduler: {type: string}
      .status.minCount: {type: integer}
      .status.members: {type: integer}
      .status.feasible: {type: integer}
      .status.bound: {type: integer}
      .status.running: {type: integer}
      .status.succeeded: {type: integer}
      .status.failed: {type: integer}
      .status.position: {type: integer}
      .status.projectedStart: {type: string}
      .status.startTime: {type: string}
      .status.degradedSince: {type: string}
      .status.domain: {type: string}
      .status.commit:
        type: object
        required: [pods, need, deadline]
      .status.commit.pods: {type: array}
      .status.commit.pods[]: {type: string}
      .status.commit.need: {type: integer}
      .status.commit.deadline: {type: string}
      .status.eviction:
        type: object
        required: [pods, reason]
      .status.eviction.pods: {type: array}
      .status.eviction.pods[]: {type: string}
      .status.eviction.reason: {type: string}
      .status.eviction.message: {type: string}
      .status.backoff:
        type: object
        required: [rollbacks, until]
      .status.backoff.rollbacks: {type: integer}
      .status.backoff.until: {type: string}
      .status.backoff.bindFirst: {type: string}
      .status.conditions: {type: array}
      .status.conditions[]:
        type: object
        required: [type, status]
      .status.conditions[].type: {type: string}
      .status.conditions[].status:
        type: string
        enum: ['True', 'False', Unknown]
      .status.conditions[].reason: {type: string}
      .status.conditions[].message: {type: string}
      .status.conditions[].lastTransitionTime: {type: string}
      .status.history: {type: array, maxItems: 16}
      .status.history[]:
        type: object
        required: [phase, attempt, reason, time]
      .status.history[].phase: {type: string}
      .status.history[].attempt: {type: integer}
      .status.history[].reason: {type: string}
      .status.history[].time: {type: string}
  muster.dev/v1alpha1 ResourceFlavor:
    scope: Cluster
    names: [resourceflavors, rf]
    subresources: []
    paths:
      .: {type: object}
      .apiVersion: {type: string}
      .kind: {type: string}
      .metadata: {type: object}
      .spec: {type: object}
      .spec.nodeLabels: {type: object, maxProperties: 8}
      .spec.nodeLabels.*: {type: string}
      .spec.nodeTaints: {type: array, maxItems: 8}
      .spec.nodeTaints[]:
        type: object
        required: [key, effect]
      .spec.nodeTaints[].key: {type: string, minLength: 1, maxLength: 317}
      .spec.nodeTaints[].value: {type: string, maxLength: 63}
      .spec.nodeTaints[].effect:
        type: string
        enum: [NoSchedule, PreferNoSchedule, NoExecute]
      .spec.nodeTaints[].timeAdded: {type: string}
      .spec.tolerations: {type: array, maxItems: 8}
      .spec.tolerations[]: {type: object}
      .spec.tolerations[].key: {type: string, maxLength: 317}
      .spec.tolerations[].operator:
        type: string
        enum: [Equal, Exists]
      .spec.tolerations[].value: {type: string, maxLength: 63}
      .spec.tolerations[].effect:
        type: string
        enum: ['', NoSchedule, PreferNoSchedule, NoExecute]
      .spec.tolerations[].tolerationSeconds: {type: integer}
      .spec.topologyName: {type: string, maxLength: 253}
  muster.dev/v1alpha1 WorkloadPriorityClass:
    scope: Cluster
    names: [workloadpriorityclasses]
    subresources: []
    paths:
      .:
        type: object
        required: [value]
      .apiVersion: {type: string}
      .kind: {type: string}
      .metadata: {type: object}
      .value: {type: integer}
      .description: {type: string, maxLength: 2048}
  muster.dev/v1alpha1 Workload:
    scope: Namespaced
    names: [workloads, mwl]
    subresources: [status]
    paths:
      .:
        type: object
        required: [spec]
      .apiVersion: {type: string}
      .kind: {type: string}
      .metadata: {type: object}
      .spec:
        type: object
        required: [podSets]
      .spec.podSets: {type: array, minItems: 1, maxItems: 32}
      .spec.podSets[]:
        type: object
        required: [name, template]
      .spec.podSets[].name: {type: string, maxLength: 30}
      .spec.podSets[].count: {type: integer, default: 1, minimum: 1}
      .spec.podSets[].template: {type: object, x-kubernetes-preserve-unknown-fields: true}
      .spec.maxRetries: {type: integer, default: 3, minimum: 0}
      .spec.group: {type: object}
      .spec.group.schedulingPolicy: {type: object}
      .spec.group.schedulingPolicy.gang:
        type: object
        required: [minCount]
      .spec.group.schedulingPolicy.gang.minCount: {type: integer, minimum: 1}
      .spec.group.schedulingPolicy.basic: {type: object}
      .spec.group.queueName: {type: string, maxLength: 253}
      .spec.group.priorityClassName: {type: string, maxLength: 253}
      .spec.group.minResources: {type: object, maxProperties: 32}
      .spec.group.minResources.*: {minimum: 0, maxLength: 64}
      .spec.group.scheduleTimeoutSeconds: {type: integer, minimum: 1}
      .spec.group.maxRunSeconds: {type: integer, minimum: 1}
      .spec.group.memberFailurePolicy:
        type: string
        enum: [RestartMember, RestartGroup, FailGroup]
      .spec.group.topology: {type: object}
      .spec.group.topology.required: {type: string, maxLength: 317}
      .spec.group.topology.preferred: {type: string, maxLength: 317}
      .status: {type: object}
      .status.phase:
        type: string
        enum: [Pending, Running, Backoff, Succeeded, Failed, Cancelled]
      .status.reason: {type: string}
      .status.message: {type: string}
      .status.attempt: {type: integer}
      .status.retries: {type: integer}
      .status.podGroup: {type: string}
      .status.lastTransitionTime: {type: string}
      .status.observedGeneration: {type: integer}
      .status.startTime: {type: string}
      .status.retryTime: {type: string}
      .status.replacing: {type: string}
      .status.succeededIndexes: {type: string}
chart values: [config, image.repository, image.tag, imagePullSecrets, nodeSelector, podCreator, priorityClassName,
  replicas, resources.limits.memory, resources.requests.cpu, resources.requests.memory, routing, shared, tolerations]
metrics:
  muster_defrag_movable_pods: [gauge]
  muster_defrag_moves_total: [counter, trigger]
  muster_defrag_rounds_total: [counter]
  muster_defrag_unclaimed_holds_total: [counter]
  muster_empty_nodes: [gauge]
  muster_events_dropped_total: [counter]
  muster_flush_rescued_pods_total: [counter]
  muster_fragmentation_ratio: [gauge, resource]
  muster_gang_commits_total: [counter, outcome]
  muster_gang_failures_total: [counter, reason]
  muster_gang_feasible_members: [gauge]
  muster_gang_groups: [gauge, phase]
  muster_gang_required_members: [gauge]
  muster_gang_wait_seconds: [histogram]
  muster_gang_waiting_pods: [gauge, reason]
  muster_gated_pods: [gauge, reason]
  muster_holds: [gauge, purpose]
  muster_image_retentions_unmet: [gauge]
  muster_job_actions_total: [counter, action]
  muster_plugin_errors_total: [counter, plugin]
  muster_preempted_pods_total: [counter, reason]
  muster_queue_active: [gauge, kind, name]
  muster_queue_borrowed: [gauge, kind, name, flavor, resource]
  muster_queue_nominal_quota: [gauge, kind, name, flavor, resource]
  muster_queue_pending_workloads: [gauge, kind, name]
  muster_queue_usage: [gauge, kind, name, flavor, resource]
  muster_queue_weighted_share: [gauge, kind, name]
  muster_queued_calls: [gauge, rank]
  muster_scale_up_requests_total: [counter, outcome]
  muster_unreadable_objects_total: [counter, kind]
  scheduler_cache_size: [gauge, type]
  scheduler_inflight_events: [gauge]
  scheduler_pending_pods: [gauge, queue]
  scheduler_pod_scheduling_sli_duration_seconds: [histogram, attempts]
  scheduler_preemption_attempts_total: [counter]
  scheduler_preemption_victims: [histogram]
  scheduler_queue_incoming_pods_total: [counter, queue, event]
  scheduler_schedule_attempts_total: [counter, result, profile]
  scheduler_scheduling_algorithm_duration_seconds: [histogram]
  scheduler_scheduling_attempt_duration_seconds: [histogram, result, profile]
  scheduler_unschedulable_pods: [gauge, plugin, profile]
keys: [kueue.x-k8s.io/job-completions-equal-parallelism, kueue.x-k8s.io/job-min-parallelism, kueue.x-k8s.io/max-exec-time-seconds,
  kueue.x-k8s.io/pod-group-name, kueue.x-k8s.io/pod-group-total-count, kueue.x-k8s.io/podset-group-name, kueue.x-k8s.io/podset-preferred-topology,
  kueue.x-k8s.io/podset-required-topology, kueue.x-k8s.io/podset-slice-required-topology, kueue.x-k8s.io/podset-slice-size,
  kueue.x-k8s.io/priority-class, kueue.x-k8s.io/queue-name, kueue.x-k8s.io/retriable-in-group, muster.dev/admission,
  muster.dev/attempt, muster.dev/charge, muster.dev/dialect, muster.dev/held-image, muster.dev/image-holder, muster.dev/managed,
  muster.dev/min-count, muster.dev/min-resources, muster.dev/movable, muster.dev/moved-at, muster.dev/needs, muster.dev/notes,
  muster.dev/original-size, muster.dev/pod-group, muster.dev/pool, muster.dev/queue, muster.dev/reservation-confirmed,
  muster.dev/routed-from, muster.dev/scheduler, muster.dev/workload]
pod reasons: [Unschedulable, SchedulingGated, SchedulerError, WaitingForGroup, WaitingForMembers, MembersGated,
  GroupBackingOff, InvalidGroup, StaleAttempt, GroupFailed, WaitingForQuota, QuotaUnreachable, QueueNotFound, PriorityClassNotFound,
  NamespaceNotAllowed, QueueInactive, WaitingForJob, ResourceClaimPending, ResourceClaimUnusable]
