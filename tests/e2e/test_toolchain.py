"""The build says what it lacks before it compiles anything."""

import os
import subprocess
from pathlib import Path


def test_an_old_clang_is_refused_with_the_remedy(tmp_path):
    clang = tmp_path / "clang"
    clang.write_text("#!/bin/sh\necho 15.0.6\n")
    clang.chmod(0o755)

    result = subprocess.run(
        ["make", "-C", Path(__file__).parents[2], f"CLANG={clang}", f"BUILD={tmp_path}/build"],
        capture_output=True, text=True, env={"PATH": os.environ["PATH"]})

    assert result.returncode
    assert "version 15.0.6, and the BPF programs need 16 or later" in result.stderr
    assert "make deps-build" in result.stderr
    assert not (tmp_path / "build").exists()
