#!/usr/bin/env bash
# Installs Home Assistant in a folder of its own, for the tests: give them FOLDER/bin/python as HOME_ASSISTANT_PYTHON.
set -euo pipefail
folder=$1
cd /  # away from this project's own Python version
uv venv --quiet --clear --python 3.14 "$folder"  # it does not run on 3.15 yet
uv pip install --quiet --python "$folder" homeassistant==2027.1.0
package=$(echo "$folder"/lib/python3.14/site-packages/homeassistant)

# Its integrations name their requirements in manifests, and it would fetch those while it runs.
"$folder/bin/python" - "$package" >"$folder/requirements.txt" <<'PYTHON'
import json, pathlib, sys
wanted, seen = ["mqtt", "wyoming", "assist_pipeline", "automation", "config", "onboarding", "person", "http"], set()
while wanted:
    if (name := wanted.pop()) not in seen:
        seen.add(name)
        manifest = json.loads(pathlib.Path(sys.argv[1], "components", name, "manifest.json").read_text())
        print(*manifest.get("requirements", []), sep="\n")
        wanted += manifest.get("dependencies", [])
PYTHON
uv pip install --quiet --compile-bytecode --python "$folder" --constraints "$package/package_constraints.txt" \
    --requirements "$folder/requirements.txt" aiohasupervisor
