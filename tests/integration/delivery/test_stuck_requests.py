"""A request that the server never accepts does not block the others."""

import pytest
from receiver import ACCEPT, RESET, Answer, Receiver


@pytest.mark.parametrize(
    ("protocol", "failure"), [("otlp", Answer(429)), ("pyroscope", RESET)], ids=["429", "reset"]
)
def test_later_requests_overtake_a_stuck_one_and_nothing_is_lost_or_sent_twice(
    folder, protocol, failure
):
    def all_but_the_first(push):
        return failure if push.labels["service_name"] == "stuck" else ACCEPT

    def stored():
        return sorted(push.labels["service_name"] for push in receiver.pushes)

    with Receiver(otherwise=all_but_the_first, listening=False) as receiver:
        flags = ["--server", receiver.url, "--protocol", protocol, "--interval", "20m"]
        for apps in (["stuck", "same window"], ["later"]):
            for app in apps:
                host = folder.host(app)
                host.do("write 10")
                host.end()
            folder.serve(*flags, "--stop-timeout", "0")
            folder.finish(status=1)

        receiver.listen()
        exporter = folder.serve(*flags, "--stop-timeout", "0")
        assert any("takes other profiles, but not" in line for line in exporter.stderr)
        receiver.wait_for(lambda: stored() == ["later", "same window"])
        assert folder.ask() != ""
        assert "1 profile (0.01s of CPU time) did not reach" in folder.finish(status=1)

        receiver.otherwise = ACCEPT
        # The exporter before it stopped at once, so its last attempt may still be arriving.
        folder.serve(*flags, "--header", "X-Exporter: last")
        folder.finish()
    sent = [request for request in receiver.requests if request.headers["X-Exporter"] == "last"]
    assert (stored(), len(sent)) == (["later", "same window", "stuck"], 1)
