"""The basic usage of Grafana's Python SDK, with only the import changed."""

import os

import ringprof as pyroscope

pyroscope.configure(
    application_name=os.environ.get("APP", "shop"),
    server_address=os.environ.get("SERVER", "http://localhost:4040"),
    tags={"region": "eu"},
)


def find_nearest(places):
    return min(abs(place % 1009 - 500) for place in range(places))


with pyroscope.tag_wrapper({"vehicle": "car"}):
    find_nearest(3_000_000)
with pyroscope.tag_wrapper({"vehicle": "bike"}):
    find_nearest(1_000_000)

pyroscope.shutdown()
