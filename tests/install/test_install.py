"""The package, the source archive and `make install`, used as a stranger would use them."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Tracer, info, run, texts, wait_until

GREETER = '#include <tracenote.h>\nint main(void) { TN_EVENT(own, greet, "hello %s", "you"); }\n'


def files_under(folder):
    return sorted(path for path in Path(folder).rglob("*") if not path.is_dir())


def pkg_config(*arguments):
    return run("pkg-config", *arguments).stdout.split()


def check_programs_work(greeter, hello, hottest):
    run("tracenote", "run", "-o", "t.tn", greeter)
    assert "hello you" in run("tracenote", "format", "t.tn").stdout
    assert "Event id 1, text = " in run("tracenote", "run", "-X", "none", hello).stderr
    assert "net.call" in run(hottest, ROOT / "tests/kept/trace-1.tn").stdout


def check_builds_with_pkg_config(prefix):
    examples = prefix / "share/doc/tracenote/examples"
    run("cc", "-xc", "-", "-o", "greeter", *pkg_config("--cflags", "tracenote"), input=GREETER)
    for source in examples.glob("*.c"):
        run("cc", "-Wall", "-Werror", "-fsyntax-only", source, *pkg_config("--cflags", "tracenote"))
    for flags in ([], ["--static"]):
        for name, library in (("hello", "tracenote"), ("hottest", "tracenote-reader")):
            found = pkg_config("--cflags", "--libs", *flags, library)
            run("cc", *flags, examples / f"{name}.c", "-o", name, *found)
        check_programs_work("./greeter", "./hello", "./hottest")


def test_a_program_built_against_the_package_is_traced(usr, bpf):
    check_builds_with_pkg_config(usr)


def test_a_program_built_with_cmake_is_traced(lab, usr, bpf, monkeypatch):
    Path("greeter.c").write_text(GREETER)
    project = f"""cmake_minimum_required(VERSION 3.13)
        project(user C)
        find_package(tracenote ${{WANTED}} REQUIRED)
        find_package(tracenote REQUIRED)
        add_executable(greeter greeter.c)
        target_link_libraries(greeter PRIVATE tracenote::headers)
        add_executable(hello {usr}/share/doc/tracenote/examples/hello.c)
        target_link_libraries(hello PRIVATE tracenote::tracenote)
        add_executable(hottest {usr}/share/doc/tracenote/examples/hottest.c)
        target_link_libraries(hottest PRIVATE tracenote::reader)
    """
    Path("CMakeLists.txt").write_text(project)
    configure = ["cmake", "-S.", "-Bmade", f"-DCMAKE_PREFIX_PATH={usr}"]
    assert "requested version" in run(*configure, "-DWANTED=99", status=1).stderr
    run(*configure, "-DWANTED=0.1")
    run("cmake", "--build", "made")
    monkeypatch.delenv("LD_LIBRARY_PATH")
    check_programs_work("made/greeter", "made/hello", "made/hottest")
    assert "libtracenote" not in run("readelf", "-d", "made/greeter").stdout


def test_the_package_describes_itself(package, usr):
    version = run("tracenote", "--version").stdout.split()[1]
    assert run("dpkg-deb", "-f", package, "Version").stdout.split() == [version]
    assert pkg_config("--modversion", "tracenote") == [version]
    maintainer = run("dpkg-deb", "-f", package, "Maintainer").stdout
    assert maintainer == "The builder <builder@example.invalid>\n"
    changes = run("dpkg-parsechangelog", "-l", usr / "share/doc/tracenote/changelog.gz")
    assert f"Version: {version}\n" in changes.stdout and changes.stderr == ""
    assert f"Maintainer: {maintainer}" in changes.stdout
    assert {"libbpf1", "libelf1"} < set(run("dpkg-deb", "-f", package, "Depends").stdout.split())
    for line in run("dpkg-deb", "-c", package).stdout.splitlines():
        assert re.match(r"(drwxr-xr-x|-rwxr-xr-x|-rw-r--r--|lrwxrwxrwx) root/root ", line), line
    run("dpkg-deb", "-e", package, "control")
    run("md5sum", "--quiet", "-c", "../control/md5sums", cwd="root")
    for path in files_under(usr):
        assert os.fsencode(ROOT) not in path.read_bytes(), path


def test_the_libraries_export_only_what_the_headers_declare(usr):
    headers = "".join(path.read_text() for path in files_under(usr / "include"))
    exported = set()
    for library in usr.rglob("*.so"):
        assert f"soname: [{os.readlink(library)}]" in run("readelf", "-d", library).stdout
        shared = re.findall(r" [B-Z] (\S+)", run("nm", "-D", "--defined-only", library).stdout)
        static = run("nm", "-g", "--defined-only", library.with_suffix(".a")).stdout
        assert all("@@TRACENOTE_" in symbol for symbol in shared)
        names = {symbol.partition("@")[0] for symbol in shared}
        assert set(re.findall(r" T (\w+)$", static, re.M)) == names
        assert not re.search(r" [A-Z] (?!tn_)\w+$", static, re.M)
        exported |= names
    assert exported == set(re.findall(r"^(?!static|typedef)\w[\w *]*\b(tn_(?!i_)\w+)\(", headers, re.M))


def test_a_clone_builds_installs_and_traces(lab, use_prefix, bpf, monkeypatch):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    for inherited in ("BUILD", "MAKEFLAGS"):
        monkeypatch.delenv(inherited, raising=False)
    run("git", "clone", "-q", ROOT, "clone")
    archive = run("make", "-sC", "clone", "dist").stdout.strip()
    run("tar", "-xf", f"clone/{archive}")
    unpacked = Path(archive).name.removesuffix(".tar.gz")
    run("diff", "-r", "-x.git", "-xbuild", "clone", unpacked)
    assert "in a clone" in run("make", "-C", unpacked, "dist", status=2).stderr
    prefix = lab.folder / "prefix"
    run("make", "-C", "clone", f"-j{os.cpu_count()}", "install", f"PREFIX={prefix}", "CFLAGS=-O0", timeout=600)
    assert run("git", "-C", "clone", "status", "--porcelain").stdout == ""
    shutil.rmtree("clone")
    check_builds_with_pkg_config(use_prefix(prefix))


def test_a_change_of_version_rebuilds_what_holds_it(make):
    planned = make("--dry-run", "--what-if=Makefile", "all").stdout
    holders = run("grep", "-rlw", "TRACENOTE_VERSION", "user", "usdt", cwd=ROOT).stdout.split()
    assert [source for source in holders if source not in planned] == []


def test_uninstall_takes_away_just_what_install_put(lab, make):
    places = [f"DESTDIR={lab.folder}/a root", "PREFIX=/opt/t&n", "LIBDIR=/opt/t&n/lib64"]
    prefix = lab.folder / "a root/opt/t&n"
    neighbour = prefix / "share/man/man1/tracenote-other.1"
    neighbour.parent.mkdir(parents=True)
    neighbour.touch()
    for _ in range(2):
        make(*places, "install", umask=0o077)
    assert all(path.stat().st_mode & 0o004 for path in prefix.rglob("*"))
    assert "libdir=/opt/t&n/lib64\n" in (prefix / "lib64/pkgconfig/tracenote.pc").read_text()
    make(*places, "uninstall")
    assert files_under(lab.folder) == [neighbour]
    assert list(lab.folder.rglob("tracenote")) == []
    assert "absolute" in make(places[0], "PREFIX=here", "install", status=2).stderr


def test_the_unit_is_valid_and_its_commands_work(lab, make, bpf):
    """No unit is started: the commands are run as systemd would run them."""
    make(f"PREFIX={lab.folder}/prefix", "install")
    unit = lab.folder / "prefix/lib/systemd/system/tracenote@.service"
    for each in (unit, unit.with_name("tracenote-serve@.service")):
        verified = run("systemd-analyze", "verify", "--man=no", f"{each}:{each.name.replace('@', '@shop')}")
        assert "tracenote" not in verified.stderr
    text = unit.read_text().replace("%i", "shop")
    program = shutil.copy(BUILD / "examples/shop", lab.folder)
    flags, start, stop = (
        re.search(f"^{key}(.*)", text, re.M)[1]
        for key in ("#   FLAGS=", "ExecStart=", "ExecStopPost=-")
    )
    words = shlex.split(start.replace("$$", "$").replace("$FLAGS", flags))
    assert "/none" in run("env", "CGROUP=/none", *words, status=1).stderr
    assert "a/b is not a unit's name" in run("env", "UNIT=a/b", *words, status=None).stderr
    tracer = lab.keep(Tracer("shop", "env", f"EXE={program}", *words, stdout=subprocess.DEVNULL))
    tracer.wait_for_message("attached:")
    # It stops as the clock's second changes, which may be at once.
    recorded = wait_until(lambda: run(program, 1) and texts(tracer.snap("-o", "now.tn")))
    assert tracer.status()["destinations"]["print"]["records"] == 0
    assert "RATE/s" in run(words[4], "top", "--name", "shop", "--for", "1ms").stdout
    tracer.kill()
    run("sh", "-c", stop.replace("$$", "$"), env={**os.environ, "SERVICE_RESULT": "signal"})
    [recovered] = [snap for snap in lab.snaps() if not info(snap)["complete"]]
    assert texts(recovered) == recorded
