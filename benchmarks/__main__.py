import argparse
import os
import tempfile
from importlib import import_module
from pathlib import Path

lazy from speakerd.config.loading import load_settings

lazy from .material import Material

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # before numpy is imported

SPEED = ("engine", "baselines", "calls", "feeds", "api", "commands", "footprint", "neural")


def main() -> None:
    parser = argparse.ArgumentParser(
        "benchmarks", description="Needs two idle cores, mosquitto and the corpus."
    )
    parser.add_argument(
        "parts",
        nargs="*",
        help=f"any of {', '.join(SPEED)} (the default), decisions, places, enrolment and fraud",
    )
    parser.add_argument(
        "--keep", type=Path, help="a folder in which to keep the banks and calibrations between runs"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        settings = load_settings()
        material = Material(settings.corpus_folder, arguments.keep or Path(folder), settings.neural_model)
        os.environ["SPEAKERD_NEURAL_MODEL"] = "off"  # for the commands, unless a benchmark asks for it
        for part in arguments.parts or SPEED:
            print(f"\n== {part}", flush=True)
            import_module(f".{part}", __package__).run(material)


main()
