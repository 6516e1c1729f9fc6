"""What the manual points at exists: pages, anchors, flags, variables and messages."""

import re

import pytest
import tomllib
from harness import ASAN_RUNTIME, EXPORTER, SOURCE
from manual import BLOCKS, FENCE, PAGES, prose

pytestmark = pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the same text as without a sanitizer")

RUN = {"sh", "c", "python", "ruby", "rust"}
# Of other programs.
FOREIGN_FLAGS = {"--enable-prof", "--preload", "--disable", "--shm-size", "--perf-basic-prof"}


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?://)([^)]*)\)", prose(page))


def spans():
    return [(page.name, code) for page in PAGES for code in re.findall("`([^`]+)`", prose(page))]


@pytest.fixture(scope="module")
def product():
    """All source text, with adjacent string literals joined."""
    folders = [SOURCE / name for name in ("collector", "exporter", "shm", "tools")]
    paths = [p for folder in folders for p in folder.rglob("*") if "target" not in p.parts]
    text = "\n".join(path.read_text(errors="replace") for path in paths if path.is_file())
    return re.sub(r'"\s+"', "", text)


def test_every_link_and_anchor_leads_somewhere():
    broken = []
    for page in PAGES:
        for link in links(page):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, link))
    assert broken == []


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"docs/{page.name}" not in links(readme)] == []


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda p: p.name)
def test_a_page_opens_with_a_question_and_a_command(page):
    title, opening, rest = page.read_text().split("\n\n", 2)
    assert title.startswith("# ")
    assert re.match(r"[A-Z](?:(?!\.\s).)*\?\s", opening, re.DOTALL), "no question comes first"
    block = FENCE.match(rest)
    assert block, "no command follows the first paragraph"
    assert block[2] in RUN


def test_no_example_escapes_by_its_label():
    assert {block.language for block in BLOCKS} <= RUN | {"", "text", "toml", "dockerfile"}
    unlabelled = [block for block in BLOCKS if block.language in ("", "text")]
    commands = re.compile(r"(?m)^(\$ )?(ringprof[ -]|tools/|meson )")
    assert [str(block) for block in unlabelled if commands.search(block.text)] == []


def test_examples_that_are_not_run_name_real_scripts_options_and_features():
    options = re.findall(r"option\(\s*'(\w+)'", (SOURCE / "meson_options.txt").read_text())
    crate = tomllib.loads((SOURCE / "collector/bindings/rust/Cargo.toml").read_text())
    for block in BLOCKS:
        for script in re.findall(r"(?m)^tools/(?!ringprof\b)\S+", block.text):
            assert (SOURCE / script).is_file(), block
        assert set(re.findall(r" -D([a-z]\w+)=", block.text)) <= set(options), block
        if block.language == "toml":
            table = tomllib.loads(block.text)
            for dependency in table.get("dependencies", table).values():
                assert set(dependency.get("features", [])) <= set(crate["features"]), block


def test_flags_in_the_text_are_in_their_commands_help(harness):
    commands = re.findall(r"(?m)^  (\w+)", harness.ringprof("--help").stdout)
    helps = {f"ringprof {name}": harness.ringprof(name, "--help").stdout for name in commands}
    helps[EXPORTER.name] = harness.run([EXPORTER, "--help"]).stdout
    helps[""] = "".join(helps.values())

    def flags(text):
        return set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", re.sub(r"--\[?no-\]?", "--", text)))

    stale = []
    for page, code in spans():
        if start := re.match(r"ringprof \w+|ringprof-exporter|(?=-)", code):
            unknown = flags(code) - flags(helps[start[0]]) - FOREIGN_FLAGS
            stale += [(page, code)] * bool(unknown)
    assert stale == []


def test_calls_and_variables_in_the_text_exist(product):
    table = (SOURCE / "shm/settings/table.c").read_text()
    settings = re.findall(r'\.name = "(.*?)"', table)
    known = {"RINGPROF_" + name.upper().replace("-", "_") for name in settings}
    known |= {f"ringprof_{name}" for name in re.findall(r'"(\w+)"', product)}  # metrics
    known |= set(re.findall(r"\w+", product))
    for path in SOURCE.glob("tests/**/*.py"):
        known |= set(re.findall(r"RINGPROF_(?:TEST|BENCH|STRESS)_\w+", path.read_text()))
    named = {
        (page, name)
        for page, code in spans()
        for name in re.findall(r"\b(?:RINGPROF|ringprof)_\w+", code)
        if page != "memory-telemetry.md"  # whose metrics are put together, and tested with it
    }
    assert sorted(pair for pair in named if pair[1] not in known) == []


def test_troubleshooting_quotes_real_messages(product):
    quoted = re.findall(r'(?m)^\| "(.*?)" \|', prose(SOURCE / "docs/troubleshooting.md"))
    assert len(quoted) > 10
    assert [message for message in quoted if message not in product] == []


def test_the_settings_page_gives_the_real_defaults(harness):
    said = " ".join(harness.ringprof("run", "--help").stdout.split())
    defaults = re.findall(r"--(?:\[no-\])?([a-z-]+)(?:(?! --).)*\(default: (\w[\w-]*)\)", said)
    rows = re.findall(r"`--([a-z-]+)` \|[^|]*\| `?(.*?)`? ?\|", prose(SOURCE / "docs/settings.md"))
    assert len(defaults) > 10
    assert set(defaults) - set(rows) == set()
