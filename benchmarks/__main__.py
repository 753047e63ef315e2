import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

lazy from speakerd.config.loading import load_settings

lazy from .material import Material

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before numpy is imported

SPEED = ("engine", "baselines", "calls", "feeds", "commands", "footprint")


def main() -> None:
    parser = argparse.ArgumentParser(
        "benchmarks", description="Needs two idle cores, mosquitto and the corpus."
    )
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(SPEED)} (the default), and decisions")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the banks between runs")
    parser.add_argument(
        "--resemblyzer", type=Path, metavar="PYTHON", help="an interpreter that has it installed"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        material = Material(
            load_settings().corpus_folder, arguments.keep or Path(folder), arguments.resemblyzer
        )
        for part in arguments.parts or SPEED:
            print(f"\n== {part}", flush=True)
            import_module(f".{part}", __package__).run(material)


main()
