"""host.py [SETTING=VALUE]...: works in one method for each profile type, until ./stop exists."""

import os
import sys
import time

BLOCK_BYTES = 1 << 20


class Till:
    def keep_memory(self):
        self.kept = bytes(16 * BLOCK_BYTES)

    def churn_memory(self):
        bytes(BLOCK_BYTES)

    def burn_cpu(self):
        total = 0
        for number in range(300_000):
            total += number

    def take_nap(self):
        time.sleep(0.02)


def serve(environ, start_response):
    till.churn_memory()
    till.burn_cpu()
    till.take_nap()
    return []


app = serve
if sys.argv[1:]:
    import ringprof
    from ringprof.wsgi import RouteMiddleware

    settings = {}
    for word in sys.argv[1:]:
        name, _, value = word.partition("=")
        settings.setdefault(name, []).append(value)
    assert ringprof.configure(settings=settings)
    app = RouteMiddleware(serve, route=lambda environ: "/till")

till = Till()
till.keep_memory()
print("ready", flush=True)
while not os.path.exists("stop"):
    app({}, None)
