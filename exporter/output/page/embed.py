"""embed.py PAGE.html FILE.css... FILE.js... OUTPUT.c: turns the page's sources into C strings.

The page's Content-Security-Policy allows exactly this script and this style, by their hashes.
"""

import base64
import hashlib
import re
import sys
from pathlib import Path


def joined(paths, suffix):
    return "\n" + "\n".join(path.read_text("utf-8") for path in paths if path.suffix == suffix)


def digest(text):
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def c_array(name, text):
    numbers = [f"'\\x{byte:02x}'" for byte in text.encode() + b"\0"]
    rows = (",".join(numbers[at : at + 16]) for at in range(0, len(numbers), 16))
    return f"const char {name}[] = {{\n" + ",\n".join(rows) + "};\n"


def main():
    template, *sources, output = map(Path, sys.argv[1:])
    style = joined(sources, ".css")
    script = joined(sources, ".js")
    if "</script" in script.lower() or "<!--" in script:
        raise SystemExit("the script holds text that would end its element")
    page = template.read_text("utf-8")
    page = page.replace("@STYLE_HASH@", digest(style)).replace("@SCRIPT_HASH@", digest(script))
    page = page.replace("@STYLE@", style).replace("@SCRIPT@", script)
    parts = re.split("@GAUGES@|@DATA@", page)
    output.write_text("".join(map(c_array, ["page_head", "page_middle", "page_tail"], parts)))


main()
