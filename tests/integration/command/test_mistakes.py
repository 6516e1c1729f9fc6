"""Typos in commands and variables, and token and rule files saved in various encodings."""

import re
import shutil

import pytest
from folded import Folded
from harness import ASAN_RUNTIME, BUILD, EXPORTER, LIBRARY, RINGPROF, SOURCE
from processes import wait_until
from receiver import Receiver

unsanitized = pytest.mark.skipif(bool(ASAN_RUNTIME), reason="the sanitizer has its own malloc")


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("stauts", "did you mean status?"),
        ("./program", "ringprof run -- PROGRAM"),
        ("run --sever x true", "did you mean --server?"),
        ("run --server-address=x true", "did you mean --server?"),
        ("run --application_name x true", "did you mean --app?"),
        ("run -rate 5 true", "did you mean --rate?"),
        ("run --post-morten-file 5 true", "did you mean --post-mortem-files?"),
        ("run --nothing-like-it true", "--help lists them"),
        ("run --pid=1", "can't attach"),
        ("run --duration 10 true", "timeout 30 PROGRAM"),
        ("run --heap true", "--profile heap"),
        ("replay a.rcap --rate 5", "an option of `ringprof run`"),
        ("replay a.rcap --pid shop", "use --app"),
    ],
)
def test_a_wrong_command_line_gets_a_suggestion(harness, typed, advice):
    result = harness.ringprof(*typed.split(), check=False)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert advice in result.stderr


def test_misspelt_variables_are_named_once_and_others_are_left_alone(harness):
    env = {"RINGPROF_SEVER": "user:secret@host", "RINGPROF_TAG": "a=b", "RINGPROF_HOME": "/opt"}
    expected = [("RINGPROF_SEVER", "RINGPROF_SERVER"), ("RINGPROF_TAG", "RINGPROF_TAGS")]
    for said in (
        harness.ringprof("run", "-o", "a.folded", "true", env=env).stderr,
        harness.ringprof("doctor", env=env).stdout,
    ):
        assert re.findall(r"(\w+) is ignored; did you mean (\w+)", said) == expected
        assert "secret" not in said


def test_the_exporter_takes_its_folder_from_the_hosts_variable(harness):
    env = {"RINGPROF_SIDECAR": harness.runtime_dir / "shared", "RINGPROF_TAG": "a=b"}
    exporter = harness.start([EXPORTER, "--listen", "0"], env=env)
    assert "did you mean RINGPROF_TAGS?" in exporter.stderr.readline()
    wait_until(lambda: not harness.ringprof("status", env=env, check=False).returncode, "status")


def saved_forms(text):
    return {
        "plain": text.encode(),
        "no last line end": text.rstrip().encode(),
        "Windows": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "PowerShell": text.replace("\n", "\r\n").encode("utf-16"),
        "blanks": ("\n" + "".join(f"\t{line}  \n" for line in text.splitlines()) + "\n").encode(),
    }


def test_a_token_file_is_read_however_it_was_saved_or_pasted(harness):
    pasted = [b'"glc_a1=="', b"Bearer glc_a1==\n", b"Authorization:  bearer glc_a1=="]
    with Receiver(required_headers={"Authorization": "Bearer glc_a1=="}) as receiver:
        flags = ["--server", receiver.url, "--auth-token-file", "my token (1).txt"]
        for content in [*saved_forms("glc_a1==\n").values(), *pasted]:
            (harness.folder / flags[-1]).write_bytes(content)
            harness.ringprof("doctor", *flags)
        for text in ("\u201cglc_a1==\u201d", "glc_a1==\u200b", "\u00a0glc_a1=="):
            (harness.folder / flags[-1]).write_text(text, encoding="utf-8")
            result = harness.ringprof("run", *flags, "true", check=False)
            assert result.returncode == 2
            assert "not ASCII" in result.stderr and "glc_a1" not in result.stderr


def test_a_rule_file_is_read_however_it_was_saved(harness):
    capture = SOURCE / "tests/formats/version-1-types.rcap"
    for form, content in saved_forms("# ours\nrename * -> all of it\ndrop-tag user\n").items():
        (harness.folder / "shop.rules").write_bytes(content)
        harness.ringprof("replay", capture, "--rules-file", "shop.rules", "-o", "a.folded")
        names = {name for stack in Folded(harness.folder / "a.folded").stacks for name in stack}
        assert {name for name in names if not name.startswith("[")} == {"all of it"}, form


@unsanitized
def test_the_summary_names_the_callers_of_a_shared_leaf_that_leak_or_wait(harness):
    (harness.folder / "a.c").write_text("""
        #include <stdlib.h>
        #include <unistd.h>
        void *wrapper(size_t size) { return malloc(size); }
        void leaks(void) { wrapper(48 << 20); }
        void leaks_less(void) { wrapper(16 << 20); }
        void frees(void) { free(wrapper(64 << 20)); }
        void waits(void) { sleep(1); }
        int main(void) { leaks(); leaks_less(); frees(); waits(); }
    """)
    harness.run(["cc", "a.c"])
    said = harness.ringprof("run", "--profile", "heap,wall", "./a.out").stderr
    wall, _, in_use = (part.partition("largest stacks")[2] for part in said.split("\n\n"))
    assert "< waits < main" in wall
    assert re.findall(r"([\d.]+)MiB  wrapper < (\w+) < main", in_use) == [
        ("48.0", "leaks"),
        ("16.0", "leaks_less"),
    ]


@unsanitized
def test_doctor_knows_which_profiles_and_languages_are_installed(harness):
    said = harness.ringprof("doctor", "--profile", "heap,wall").stdout
    assert re.search(r"ok +heap profiles .*libringprof-heap", said)
    assert re.search(r"(ok|note) +wall profiles", said)
    for language, pattern in (("Python", r"cpython-3(\d+)"), ("Ruby", r"ringprof_\d_(\d+)\.so")):
        built = re.findall(pattern, " ".join(map(str, BUILD.glob("collector/bindings/**/*.so"))))
        (line,) = re.findall(rf"{language} .*", said)
        assert sorted(re.findall(r"\d\.(\d+)", line)) == sorted(set(built))

    for part in (RINGPROF, EXPORTER, LIBRARY):
        shutil.copy(part, harness.folder)
    said = harness.run(["./ringprof", "doctor"]).stdout
    assert re.findall(r"note +(heap|Python|Ruby)", said) == ["heap", "Python", "Ruby"]
    result = harness.run(["./ringprof", "doctor", "--profile", "heap"], check=False)
    assert result.returncode == 1 and "FAIL  heap profiles" in result.stdout
