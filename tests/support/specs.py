"""Specs that the API server and pydantic must judge alike."""

ROLE = "arn:aws-us-gov:iam::111122223333:role/ci/terraform"

FULL_SPEC = {
    "cluster": {"name": "prod_1", "region": "eusc-de-east-1"},
    "interval": "1h30m",
    "gracePeriod": "0s",
    "namespaces": {"include": ["team-*", "kube-system"], "exclude": ["team-?"]},
    "repairs": {"enable": ["BridgeDNS"], "disable": ["RelocateImage"], "maxPerHour": 0},
    "serviceAccounts": [{"namespace": "ci", "name": "terraform", "roleArn": ROLE}],
    "runners": [
        {"name": "gitlab", "namespace": "ci-*", "selector": {"matchLabels": {"team": "infra"}}, "roleArn": ROLE},
        {"name": "arc", "selector": {"matchExpressions": [{"key": "job", "operator": "Exists"}]}},
    ],
    "dns": {"stale": ["10.100.0.10", "FD00:0:0::A"], "allowed": ["169.254.169.253"], "probe": False},
    "amis": [{"amiType": "AL2023_x86_64_STANDARD", "version": "1.30"}, {"parameter": "/aws/service/undefined"}],
    "ignore": [{"code": "WrongRegistry", "name": "legacy-*", "reason": "retired", "until": "2027-03-31T00:00:00Z"}],
}

# As YAML, each with the field that the refusal must name.
BAD_SPECS = [
    (
        "{serviceAccounts: [{namespace: ci, name: a, roleArn: 'arn:aws:iam::123:role/a'}]}",
        "spec.serviceAccounts[0].roleArn",
    ),
    ("{runners: [{name: a, roleArn: 'arn:aws:iam::111122223333:user/a'}]}", "spec.runners[0].roleArn"),
    ("{runners: [{name: a}, {name: a}]}", "runners"),
    ("{dns: {stale: [10.100.0.256]}}", "spec.dns.stale[0]"),
    ("{dns: {stale: ['010.100.0.10']}}", "spec.dns.stale[0]"),
    ("{dns: {allowed: ['fd00:::a']}}", "spec.dns.allowed[0]"),
    ("{interval: 5 minutes}", "spec.interval"),
    ("{interval: 0s}", "spec.interval"),
    ("{repairs: {enable: [DeletePods]}}", "spec.repairs.enable[0]"),
    ("{repairs: {maxPerHour: -1}}", "spec.repairs.maxPerHour"),
    ("{amis: [{amiType: AL2_x86_64, version: 1.30}]}", "spec.amis[0].version"),
    ("{amis: [{amiType: AL2_x86_64, parameter: /a}]}", "spec.amis[0]"),
    ("{cluster: {region: Ireland}}", "spec.cluster.region"),
    ("{ignore: [{until: tomorrow}]}", "spec.ignore[0].until"),
    ("{repair: {mode: DryRun}}", "spec.repair"),
]
