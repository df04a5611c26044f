# Every key is optional, and these are the defaults. Use with: muster run --config config/muster.yaml
apiVersion: muster.dev/v1alpha1
kind: Config

schedulerNames: [muster]        # pods with one of these in spec.schedulerName are muster's to place
nodeSelector: {}                # use only nodes with these labels

queue:
  initialBackoffSeconds: 1      # the wait after a failed attempt; it doubles each time
  maxBackoffSeconds: 10
  flushSeconds: 300             # safety net: retry a pod that no event has woken for this long

plugins:                        # by entry-point name, in the group muster.plugins
  enabled: []
  disabled: []
  weights: {}                   # plugin name: weight of its score
  args: {}                      # plugin name: its own settings

gangs:
  commitTimeoutSeconds: 30      # a gang not wholly bound by then is rolled back
  maxSize: 10000
  reserveAfterSeconds: 60       # the first in line gets room held after waiting this long
  nodeLostSeconds: 300          # a member on a node lost for this long has failed
  recoveryTimeoutSeconds: 600   # a gang below minCount for this long is evicted and waits again
  startTimeoutSeconds: null     # a bound gang that is not running by then begins a new attempt
  suspectNodeSeconds: 3600      # a node that failed a member is tried last for this long
  maxReservations: 8            # how many waiters may have room held at once

quotas:
  apiGroup: muster.dev          # or kueue.x-k8s.io, to read Kueue's objects
  fairSharing: true
  requireQueue: false           # true: work that names no queue waits
  reclaimTimeoutSeconds: 300    # how long a disruption budget may keep a lender from its guarantee
  usageHalfLifeSeconds: 604800  # past usage counts half after this long

jobKinds: []                    # operators' kinds of job beside the built-in ones: see docs/operators.md

defrag:
  movable: OptIn                # OptIn: pods marked movable; Controlled: any with a controller; Never
  intervalSeconds: 60
  maxMovesPerMinute: 10

client:
  requestTimeoutSeconds: 10
  watchTimeoutSeconds: 20       # each watch is renewed this often, which is how a stall is noticed
  maxCallsInFlight: 32

leaderElection:
  leaseDurationSeconds: 15
  renewDeadlineSeconds: 10
  retrySeconds: 2
