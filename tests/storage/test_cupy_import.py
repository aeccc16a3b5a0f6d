import os
import subprocess
import sys

# CuPy 14 creates its cache directory when it is imported.
FAKE_CUPY = 'import os; os.makedirs(os.environ["CUPY_CACHE_DIR"], exist_ok=True); ndarray = object'


def test_the_store_imports_where_cupy_cannot_create_its_cache_directory(tmp_path):
    (tmp_path / "cupy.py").write_text(FAKE_CUPY)
    environment = os.environ | {"CUPY_CACHE_DIR": str(tmp_path / "cupy.py" / "cache")}
    script = "import sys; sys.path.insert(0, sys.argv[1]); import dpngram.storage.store; print('cupy' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path], env=environment, text=True)
    assert output.strip() == "True"
