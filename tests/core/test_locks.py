import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tuitbert.core.locks import Busy, locked


def test_a_lock_keeps_out_another_thread_and_outlasts_its_attempt(tmp_path):
    def take():
        with locked(tmp_path / "lock"):
            pass

    script = f"import fcntl; fcntl.lockf(open({str(tmp_path / 'lock')!r}, 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    with locked(tmp_path / "lock"), ThreadPoolExecutor(1) as pool:
        with pytest.raises(Busy):
            pool.submit(take).result()
        assert b"BlockingIOError" in subprocess.run([sys.executable, "-Pc", script], capture_output=True).stderr
    take()
