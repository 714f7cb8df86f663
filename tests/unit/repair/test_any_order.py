"""Whatever the order of drifts, reverts, rollouts and crashes, the planner keeps its promises."""

from datetime import timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from tests.support.passes import RIGHT, Passes

FREE = {"aws-node": "kube-system", "kube-proxy": "kube-system", "one": "apps", "two": "apps"}
HELD = {
    "owned": {"labels": {"argocd.argoproj.io/instance": "infra"}},
    "opted-out": {"annotations": {"ekshealth.io/repair": "disabled"}},
    "ignored": {},
}
NAMES = st.sampled_from([*FREE, *HELD])


class Planning(RuleBasedStateMachine):
    @initialize(budget=st.integers(1, 5))
    def start(self, budget):
        self.budget = budget
        self.passes = Passes()
        self.switch("Auto")
        for name, namespace in FREE.items():
            self.passes.add(name, namespace)
        for name, metadata in HELD.items():
            self.passes.add(name)["metadata"].update(metadata)

    @rule(mode=st.sampled_from(["Auto", "Auto", "DryRun"]))
    def switch(self, mode):
        self.passes.respec({"repairs": {"mode": mode, "maxPerHour": self.budget}, "ignore": [{"name": "ignored"}]})
        self.mode, self.epoch_began = mode, len(self.passes.writes)

    @rule(name=NAMES)
    def drift(self, name):
        self.passes.edit(name)

    @rule(name=NAMES, available=st.integers(0, 2))
    def roll(self, name, available):
        self.passes.roll(name, available)

    @rule(seconds=st.sampled_from([1, 6, 601, 3601, 90_000]))
    def wait(self, seconds):
        self.passes.later(seconds=seconds)

    @rule(name=NAMES, rounds=st.integers(1, 5))
    def fight(self, name, rounds):
        for _ in range(rounds):
            self.drift(name)
            self.run(None)

    @rule(crash=st.sampled_from([None, None, "before", "after"]))
    def run(self, crash):
        written = len(self.passes.writes)
        self.passes.run(crash)
        assert self.mode == "Auto" or len(self.passes.writes) == written

    def repairs(self, since=0):
        return [(time, name) for time, name, undo in self.passes.writes[since:] if not undo]

    @invariant()
    def keeps_within_each_budget(self):
        for start, name in self.repairs():
            hour = [t for t, n in self.repairs() if FREE[n] == FREE[name] and start <= t < start + timedelta(hours=1)]
            assert len(hour) <= self.budget

    @invariant()
    def never_touches_what_is_held(self):
        assert not {name for _, name, _ in self.passes.writes} & HELD.keys()

    @invariant()
    def gives_a_rival_three_writes_a_day(self):
        repairs = self.repairs(self.epoch_began)
        for start, name in repairs:
            assert sum(n == name and start <= t < start + timedelta(days=1) for t, n in repairs) <= 3

    @invariant()
    def never_repeats_what_it_undid(self):
        writes = self.passes.writes[self.epoch_began :]
        for position, (_, name, undo) in enumerate(writes):
            assert not undo or name not in {later for _, later, _ in writes[position + 1 :]}

    @invariant()
    def rolls_one_healthy_workload_at_a_time(self):
        history = self.passes.resource.status.repair_history
        assert sum(bool(record.available_before) and record.result in ("Pending", "Applied") for record in history) <= 1

    def teardown(self):
        """Left alone, it settles: each free workload is sound or says why not, and nothing more is written."""
        if not hasattr(self, "passes"):
            return
        for _ in range(len(FREE) + 2):
            for name in FREE:
                self.passes.roll(name)
            self.wait(3601)
            self.run(None)
        written, status = len(self.passes.writes), self.passes.resource.status
        self.wait(3601)
        left = self.passes.repairs()
        assert len(self.passes.writes) == written
        assert self.passes.resource.status.findings == status.findings
        for name in FREE:
            assert self.passes.image(name) == RIGHT or left[name] in ("Failed", "Contested", "DryRun")


TestPlanning = Planning.TestCase
TestPlanning.settings = settings(max_examples=50, stateful_step_count=30, derandomize=True)
