"""How long the flame graph page takes to open and to answer, with 100,000 distinct stacks."""

import subprocess
import sys
import tempfile
from pathlib import Path

from figures import BUILD, figure, heading

sys.path.append(str(Path(__file__).parents[1] / "support"))
import browser  # noqa: E402 (found through the line above)

RUNS = 5
# Milliseconds from the start of the navigation until the frame with the graph has been painted.
OPENED = "requestAnimationFrame(() => setTimeout(() => arguments[0](performance.now())))"
ACTIONS = {
    "invert": "byId('inverted').click()",
    "search": "app.setQuery('function_1')",
    "choose a range": "app.setRange({first: 1, last: 500})",
}


def main():
    with tempfile.TemporaryDirectory() as folder, browser.start() as driver:
        page = Path(folder, "large.html")
        subprocess.run([BUILD / "tests/workloads/made-profile", "100000", page], check=True)
        times = {name: [] for name in ["open", *ACTIONS]}
        for _ in range(RUNS):
            driver.get("about:blank")
            driver.get(page.as_uri())
            times["open"].append(driver.execute_async_script(OPENED))
            assert driver.execute_script("return app.data.stackCount") == 100_000
            for name, action in ACTIONS.items():
                timed = (
                    f"const start = performance.now(); {action}; return performance.now() - start"
                )
                times[name].append(driver.execute_script(timed))
        heading("The flame graph page, with 100,000 distinct stacks of 32 frames")
        figure("size", [page.stat().st_size / 1e6], "MB")
        for name, values in times.items():
            figure(name, values, "ms", at_most=1000 if name == "open" else None)


main()
