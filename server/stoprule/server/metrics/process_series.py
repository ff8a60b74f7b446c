"""The Prometheus series."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from stoprule.policies.core.results import Outcome
from stoprule.server.machine.events import Event, Expired, Finished, Issued, Reported
from stoprule.wire.types.replies import Fate

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_CALL = ("grpc_type", "grpc_service", "grpc_method")


class Metrics:
    """One server's series. Each counts only what this process did, so sums over replicas are right."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.calls_started = Counter("grpc_server_started_total", "Calls started.", _CALL, registry=registry)
        self.calls_handled = Counter(
            "grpc_server_handled_total", "Calls ended, by status code.", (*_CALL, "grpc_code"), registry=registry
        )
        self.call_seconds = Histogram(
            "grpc_server_handling_seconds", "Time to handle a call.", _CALL, buckets=_SECONDS, registry=registry
        )
        self.commit_seconds = Histogram(
            "stoprule_commit_seconds", "Time to make a transaction durable.", buckets=_SECONDS, registry=registry
        )
        self.queue_depth = Gauge("stoprule_queue_depth", "Calls that wait for their turn.", registry=registry)
        self.store_errors = Counter("stoprule_store_errors_total", "Transactions the store failed.", registry=registry)
        self._pulls = Counter("stoprule_pulls_total", "Pulls issued.", registry=registry)
        self._expired = Counter("stoprule_expired_total", "Pulls that expired with no reward.", registry=registry)
        rewards = Counter("stoprule_rewards_total", "Rewards reported, by fate.", ["fate"], registry=registry)
        results = Counter("stoprule_results_total", "Experiments ended, by outcome.", ["outcome"], registry=registry)
        self._rewards = {fate: rewards.labels(fate) for fate in Fate}
        self._results = {outcome: results.labels(outcome) for outcome in Outcome}

    def count(self, event: Event) -> None:
        match event:
            case Issued(pulls):
                self._pulls.inc(pulls)
            case Reported(fates):
                for fate, rewards in fates.items():
                    self._rewards[fate].inc(rewards)
            case Expired(pulls):
                self._expired.inc(pulls)
            case Finished(_, result):
                self._results[result.outcome].inc()
            case _:
                pass
