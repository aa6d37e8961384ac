"""The measurements that the hub's parts record as they work."""

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]

SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)

SCHEDULING = Histogram("berth_scheduling_duration_seconds", "Time to run one placement.", buckets=SECONDS)
DECISION_LAG = Histogram(
    "berth_decision_lag_seconds", "Time from a change to the commit of its run.", buckets=SECONDS
)
BACKLOG = Gauge("berth_scheduler_queue_depth", "Placements that are waiting to run.")
AUDITS = Counter("berth_audits", "Audits that have finished.")
AUDIT_REPAIRS = Counter("berth_audit_repairs", "Faults that the audit has repaired.", ["what"])
BRAKE = Gauge("berth_health_brake", "1 while so many clusters are silent that none is failed over.")
BRAKES = Counter("berth_health_brakes", "Times that the brake has come on.")

REQUESTS = Histogram(
    "berth_request_duration_seconds",
    "Time until an answer begins.",
    ["method", "route", "code"],
    buckets=SECONDS,
)
LOOP_LAG = Histogram("berth_event_loop_lag_seconds", "How late the event loop runs a timer.", buckets=SECONDS)
THROTTLED = Counter("berth_throttled_requests", "Requests refused with 429, by what was full.", ["queue"])
INTERRUPTED = Counter("berth_interrupted_writes", "Long writes that gave way to a failover, and ran again.")
LEADER = Gauge("berth_leader", "1 while this replica runs the controllers.")
ELECTIONS = Counter("berth_leader_elections", "Times that this replica has become the leader.")
CRASHES = Counter("berth_task_crashes", "Background tasks that crashed and were restarted.", ["task"])
WRITE_FAILURES = Counter("berth_write_failures", "Batches of writes that the database did not take.")
CERTIFICATE_EXPIRY = Gauge("berth_certificate_expiry_timestamp_seconds", "When the TLS certificate expires.")
