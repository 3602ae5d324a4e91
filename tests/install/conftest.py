import os

import pytest

from harness import ROOT, run, tracenote


@pytest.fixture(scope="session")
def make():
    """Runs make in the checkout, which takes BUILD from the environment."""
    return lambda *words, **options: run("make", "-sC", ROOT, *words, timeout=600, **options)


@pytest.fixture(scope="session")
def package(make):
    made = make("deb", "DEBFULLNAME=", "DEBEMAIL=The builder <builder@example.invalid>")
    return ROOT / made.stdout.splitlines()[-1]


@pytest.fixture
def use_prefix(monkeypatch):
    """Makes an installation the only one that compilers, the loader and the shell can find."""

    def use(prefix):
        [libdir] = [path.parent for path in prefix.rglob("libtracenote.a")]
        monkeypatch.setenv("PATH", f"{prefix}/bin:/usr/bin:/bin")
        monkeypatch.setenv("PKG_CONFIG_PATH", f"{libdir}/pkgconfig")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(libdir))
        return prefix

    return use


@pytest.fixture
def usr(lab, package, use_prefix, monkeypatch):
    """The package's contents, unpacked outside the checkout."""
    run("dpkg", "-x", package, "root")
    monkeypatch.setenv("PKG_CONFIG_SYSROOT_DIR", str(lab.folder / "root"))
    return use_prefix(lab.folder / "root/usr")


@pytest.fixture
def bpf():
    if os.geteuid() or tracenote("doctor", status=None).returncode:
        pytest.skip("BPF is not permitted here")
