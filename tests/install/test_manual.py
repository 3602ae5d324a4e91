"""The installed manual: its links lead somewhere, and its commands print what it shows."""

import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, ROOT, TIMEOUT, assume, run, wait_until

CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
# Text that each guide page shows as output, and that does not vary between runs.
GUIDE_OUTPUT = {
    "first-trace": [
        "oven.bake__entry                 id 0   entry          level 3\n",
        '    "%s at %.1f degrees"  string what, double 180.5  at oven.c:7\n',
        "- bread at 180.5 degrees",
        "snapped      trigger slow{oven.bake",
        "open span    oven.bake",
        "\n@[",
    ],
    "slow-request": [
        "@us:",
        "shop.checkout was still open after",
        "bank timed out, attempt 1",
        "open span    shop.payment on thread",
        "exit_text = ",
    ],
    "why": ["waited for a lock in reserve (shop.c:", "held by rebuild (", "runnable us", "died of SIGABRT, on "],
    "service": [
        "trigger      slow{shop.checkout,90ms,snap}",
        "seconds of history",
        "died of signal 11 (SIGSEGV)",
        "complete     yes",
    ],
    "production": [
        'tracenote_lost_total{recorder="shop"} 0',
        'tracenote_span_duration_seconds_count{span="shop.payment"} ',
    ],
    "requests": ["queued us", "20    pool.look_up", "was queued, with no thread in a scope for it"],
    "ask-a-question": ["@[ada]: ", ": 38.00\n", "@us[0]: count ", "@us[1]: count ", "@[shop.payment]: "],
    "no-tracepoints": ["  > fetch\n", "      mt.fetch\n", "page 2\n", "< keyword: loaded\n"],
    "lane": ["at pump.c:9  (lane)", "drop 999 of water"],
    "view-a-trace": [">photo 1, 1569 KiB", "      gallery.encode\n"],
}
# Those that appear only if nothing is held up. A slow{} trigger, for one, may fire only as its span ends.
NEED_TIMING = re.compile("still open|open span|in reserve|held by|38.00|_count|timed out")


@pytest.fixture
def manual(usr: Path) -> Path:
    return usr / "share/doc/tracenote"


def blocks_of(page: str, language: str) -> list[str]:
    return [text for kind, text in CODE_BLOCK.findall(page) if kind == language]


def prose_of(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text())


def links_of(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor that each link names."""
    links = [link.partition("#") for link in re.findall(r"\]\((\S+?)\)", prose_of(page))]
    return [((page.parent / name).resolve() if name else page, anchor) for name, _, anchor in links]


def anchors_of(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def run_commands(script: str) -> str:
    """Runs a page's commands as in a built checkout, and returns all that they print."""
    shutil.copytree(BUILD / "examples", "build/examples")
    start = """exec 2>&1; sudo() { "$@"; }; USER=$(id -un)
        trap 'set +e; kill $pid; tracenote detach --name shop' ERR TERM
    """
    # A person types the next command long after the shell's child has executed the program.
    script = script.replace("pid=$!", "pid=$!; while [ /proc/$pid/exe -ef $BASH ]; do sleep 0.01; done")
    # Other suites run meanwhile, and a request that they hold up would fire a page's slow{} trigger.
    output: str = run("nice", "-n", -15, "timeout", TIMEOUT - 5, "bash", "-ec", start + script).stdout
    wait_until(lambda: not any(Path("runtime").iterdir()))
    return output


def test_no_link_or_anchor_is_broken(manual: Path) -> None:
    links = [(page, *link) for page in manual.rglob("*.md") for link in links_of(page)]
    assert any(anchor and target.parent != page.parent for page, target, anchor in links)
    for page, target, anchor in links:
        assert target.exists() and target.is_relative_to(manual), (page, target)
        assert not anchor or anchor in anchors_of(target), (page, target, anchor)


def test_every_page_is_installed_and_listed_in_the_readme(manual: Path) -> None:
    pages = {manual / page.relative_to(ROOT) for page in ROOT.glob("docs/*/**/*.md")}
    assert pages == set(manual.glob("docs/**/*.md"))
    assert pages <= {target for target, _ in links_of(manual / "README.md")}
    assert {page.stem for page in manual.glob("docs/guide/*.md")} == {"installing", *GUIDE_OUTPUT}


@pytest.mark.parametrize("name", GUIDE_OUTPUT)
def test_a_guide_page_s_commands(
    manual: Path, usr: Path, bpf: None, monkeypatch: pytest.MonkeyPatch, name: str
) -> None:
    page = (manual / f"docs/guide/{name}.md").read_text()
    for source in re.findall(r"Save this as `(.*?)`", page):
        Path(source).write_text(blocks_of(page, "c")[0])
    monkeypatch.setenv("CPATH", str(usr / "include"))
    for variable in ("LIBRARY_PATH", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(variable, str(next(usr.rglob("libtracenote.so")).parent))
    output = run_commands("".join(blocks_of(page, "sh")))
    assume(all(text in output for text in GUIDE_OUTPUT[name] if NEED_TIMING.search(text)))
    for text in GUIDE_OUTPUT[name]:
        assert text in output and text in page


def test_the_readme_s_commands(manual: Path, bpf: None) -> None:
    script = blocks_of((manual / "README.md").read_text(), "sh")[1]
    output = run_commands(script + "kill $pid\n")
    assert "@us:" in output and ">cart " in output
    assert "gallery.upload" in Path("gallery.html").read_text()
