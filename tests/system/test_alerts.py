import logging

from pipeline.system.alerts import AlertRegistry


def test_alerts_are_sorted_by_severity_and_deduplicated():
    alerts = AlertRegistry()
    alerts.set_alert("a", "warm", "warning")
    alerts.set_alert("b", "no disk")
    alerts.set_alert("c", "no disk")
    alerts.set_alert("d", "gone")
    alerts.set_alert("d", None)
    assert [alert.message for alert in alerts.get_alerts()] == ["no disk", "warm"]


def test_logging_of_a_flapping_alert_is_rate_limited(caplog):
    caplog.set_level(logging.INFO)
    alerts = AlertRegistry()
    for tick in range(150):
        alerts.set_alert("camera", None if tick % 2 else "lost")
        alerts.log_changes(lambda tick=tick: tick / 10)
    assert caplog.messages == ["lost", "resolved: lost"] * 2
