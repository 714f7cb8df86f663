apiVersion: ekshealth.io/v1alpha1
kind: EKSHealth
metadata:
  name: cluster
  generation: 1
spec:
  cluster:
    name: prod_1
    region: eusc-de-east-1
  interval: 1h30m
  gracePeriod: 0s
  namespaces:
    include:
    - team-*
    - kube-system
    exclude:
    - team-?
  repairs:
    enable:
    - BridgeDNS
    disable:
    - RelocateImage
    maxPerHour: 0
  serviceAccounts:
  - namespace: ci
    name: terraform
    roleArn: arn:aws-us-gov:iam::111122223333:role/ci/terraform
  runners:
  - name: gitlab
    namespace: ci-*
    selector:
      matchLabels:
        team: infra
    roleArn: arn:aws-us-gov:iam::111122223333:role/ci/terraform
  - name: arc
    selector:
      matchExpressions:
      - key: job
        operator: Exists
  dns:
    stale:
    - 10.100.0.10
    - FD00:0:0::A
    allowed:
    - 169.254.169.253
    probe: false
  amis:
  - amiType: AL2023_x86_64_STANDARD
    version: '1.30'
  - parameter: /aws/service/undefined
  ignore:
  - code: WrongRegistry
    name: legacy-*
    reason: retired
    until: '2027-03-31T00:00:00Z'
status:
  observedGeneration: 1
  lastCheckTime: '2026-06-01T12:10:00Z'
  cluster:
    region: us-gov-west-1
    version: '1.34'
  summary:
    critical: 1
    warning: 3
    info: 0
    ignored: 0
  conditions:
  - type: ImagesHealthy
    status: 'False'
    reason: WrongRegistry
    message: 'DaemonSet kube-system/aws-node: Container main pulls from 602401143452.dkr.ecr.us-west-2.amazonaws.com, but the add-on registry of us-gov-west-1 is 013241004608.dkr.ecr.us-gov-west-1.amazonaws.com.'
    observedGeneration: 1
    lastTransitionTime: '2026-06-01T12:10:00Z'
  - type: IdentityHealthy
    status: 'True'
    reason: PartlyChecked
    message: 'Not checked: IAM roles and Pod Identity associations.'
    observedGeneration: 1
    lastTransitionTime: '2026-06-01T12:00:00Z'
  - type: DNSHealthy
    status: 'True'
    reason: PartlyChecked
    message: 'Not checked: CoreDNS''s pods and Resolvers that nodes hand out.'
    observedGeneration: 1
    lastTransitionTime: '2026-06-01T12:00:00Z'
  - type: NodesHealthy
    status: 'True'
    reason: PartlyChecked
    message: 'Kubelets are within the skew policy of 1.34. Not checked: Managed node groups.'
    observedGeneration: 1
    lastTransitionTime: '2026-06-01T12:00:00Z'
  - type: AddonsHealthy
    status: 'True'
    reason: PartlyChecked
    message: '1 finding, none critical. Not checked: Managed add-ons.'
    observedGeneration: 1
    lastTransitionTime: '2026-06-01T12:00:00Z'
  - type: Ready
    status: 'False'
    reason: WrongRegistry
    message: 'DaemonSet kube-system/aws-node: Container main pulls from 602401143452.dkr.ecr.us-west-2.amazonaws.com, but the add-on registry of us-gov-west-1 is 013241004608.dkr.ecr.us-gov-west-1.amazonaws.com.'
    observedGeneration: 1
    lastTransitionTime: '2026-06-01T12:10:00Z'
  findings:
  - code: WrongRegistry
    family: Images
    severity: Critical
    object:
      kind: DaemonSet
      namespace: kube-system
      name: aws-node
    message: Container main pulls from 602401143452.dkr.ecr.us-west-2.amazonaws.com, but the add-on registry of us-gov-west-1 is 013241004608.dkr.ecr.us-gov-west-1.amazonaws.com.
    hint: Use this region's registry.
    evidence:
    - 'main: 602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/tool:v1 (2 pods cannot pull it)'
    since: '2026-06-01T12:10:00Z'
    affected:
      count: 2
      nodeGroups:
      - general
      sample:
      - aws-node-14
      - aws-node-16
    repair:
      action: RelocateImage
      state: Applied
      message: It has been made, and is being verified.
      patch: '{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"013241004608.dkr.ecr.us-gov-west-1.amazonaws.com/eks/tool:v1"}]}}}}'
  - code: WrongRegistry
    family: Images
    severity: Warning
    object:
      kind: CronJob
      namespace: apps
      name: fought
    message: Container main pulls from 602401143452.dkr.ecr.us-west-2.amazonaws.com, but the add-on registry of us-gov-west-1 is 013241004608.dkr.ecr.us-gov-west-1.amazonaws.com.
    hint: 'Use this region''s registry.

      kubectl -n apps patch cronjob/fought -p ''{"spec":{"jobTemplate":{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"013241004608.dkr.ecr.us-gov-west-1.amazonaws.com/eks/tool:v1"}]}}}}}}'''
    evidence:
    - 'main: 602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/tool:v1 (nodes have no credentials for that partition)'
    since: '2026-06-01T12:00:00Z'
    repair:
      action: RelocateImage
      state: Held
      reason: Contested
      message: 'Someone has reverted it three times in a day: change it at its source. To try again, set a new ekshealth.io/requested-at on the EKSHealth.'
      patch: '{"spec":{"jobTemplate":{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"013241004608.dkr.ecr.us-gov-west-1.amazonaws.com/eks/tool:v1"}]}}}}}}'
  - code: WrongRegistry
    family: Images
    severity: Warning
    object:
      kind: DaemonSet
      namespace: apps
      name: worse
    message: Container main pulls from 602401143452.dkr.ecr.us-west-2.amazonaws.com, but the add-on registry of us-gov-west-1 is 013241004608.dkr.ecr.us-gov-west-1.amazonaws.com.
    hint: Use this region's registry.
    evidence:
    - 'main: 602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/tool:v1 (nodes have no credentials for that partition)'
    since: '2026-06-01T12:10:00Z'
    repair:
      action: RelocateImage
      state: Failed
      message: It left 0 of 2 pods available, down from 2. To try again, set a new ekshealth.io/requested-at on the EKSHealth.
      patch: '{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"013241004608.dkr.ecr.us-gov-west-1.amazonaws.com/eks/tool:v1"}]}}}}'
  - code: AddonMissingOnNode
    family: Addons
    severity: Warning
    object:
      kind: DaemonSet
      namespace: kube-system
      name: kube-proxy
    message: 'kube-proxy has no pod on 2 nodes, so Service addresses are not kept up there: the DaemonSet does not exist, and no replacement was found.'
    hint: 'Install it, unless something else is about to take its place.

      aws eks create-addon --cluster-name CLUSTER --addon-name kube-proxy'
    evidence: []
    since: '2026-06-01T12:10:00Z'
    affected:
      count: 2
      nodeGroups:
      - general
      sample:
      - a
      - b
  unchecked:
  - check: CoreDNS's pods
    reason: there is neither CoreDNS nor Service kube-system/kube-dns; dns.service can name another
  - check: IAM roles and Pod Identity associations
    reason: it takes AWS
  repairHistory:
  - action: RelocateImage
    object:
      kind: DaemonSet
      namespace: kube-system
      name: aws-node
    before: 602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/tool:v1
    after: 013241004608.dkr.ecr.us-gov-west-1.amazonaws.com/eks/tool:v1
    time: '2026-06-01T12:10:00Z'
    result: Applied
    serial: 5
    epoch: 068d1287
    verb: patch
    patch: '{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"013241004608.dkr.ecr.us-gov-west-1.amazonaws.com/eks/tool:v1"}]}}}}'
    undo: '{"spec":{"template":{"spec":{"containers":[{"name":"main","image":"602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/tool:v1"}]}}}}'
    uid: uid-13
    availableBefore: 0
  - action: RelocateImage
    object:
      kind: DaemonSet
      namespace: apps
      name: worse
    before: 602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/tool:v1
    after: 013241004608.dkr.ecr.us-gov-west-1.amazonaws.com/eks/tool:v1
    time: '2026-06-01T12:00:00Z'
    result: Failed
    message: It left 0 of 2 pods available, down from 2.
    undone: true
    serial: 4
    epoch: 068d1287
  - action: RelocateImage
    object:
      kind: CronJob
      namespace: apps
      name: fought
    before: 602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/tool:v1
    after: 013241004608.dkr.ecr.us-gov-west-1.amazonaws.com/eks/tool:v1
    time: '2026-06-01T12:00:00Z'
    result: Reverted
    message: Someone changed it again.
    contested: true
    serial: 3
    epoch: 068d1287
  - action: RelocateImage
    object:
      kind: CronJob
      namespace: apps
      name: fought
    before: 602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/tool:v1
    after: 013241004608.dkr.ecr.us-gov-west-1.amazonaws.com/eks/tool:v1
    time: '2026-06-01T12:00:00Z'
    result: Reverted
    message: Someone changed it again.
    serial: 2
    epoch: 068d1287
  - action: RelocateImage
    object:
      kind: CronJob
      namespace: apps
      name: fought
    before: 602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/tool:v1
    after: 013241004608.dkr.ecr.us-gov-west-1.amazonaws.com/eks/tool:v1
    time: '2026-06-01T12:00:00Z'
    result: Reverted
    message: Someone changed it again.
    serial: 1
    epoch: 068d1287
  amis: []
  soundJobs: []
