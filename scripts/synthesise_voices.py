"""Makes the demo's synthetic voices in models/shipped/voices/. Needs flite (Debian: apt install flite)."""

import subprocess
import tempfile
from pathlib import Path

import soundfile

ENROLMENT = (
    "The kitchen window looks out on a narrow garden, where the beans climb higher every week. "
    "On most mornings I make a pot of coffee, feed the cat, and read the news before the others wake. "
    "Yesterday a delivery van blocked the road for an hour, so we walked to the station through the park. "
    "If the weather holds until Sunday, we should finally paint the shed and fix the loose hinge "
    "on the gate. "
    "Please remind me to buy oranges, rice, and a jar of honey."
)
CALLS = {
    "slt": "Good afternoon, I am calling about my account. A payment went out twice last Thursday, "
    "and I would like one of them returned. Could you check that for me, please?",
    "rms": "Hello, sorry about the noise, I am standing right beside the motorway. The engine stopped "
    "ten minutes ago and it will not start again. How soon can somebody come?",
    "kal16": "Hi there, I have never called this number before. A friend told me that you repair old "
    "bicycles, and I wondered what a new chain and two tyres might cost.",
    "awb": "Yes, this is the account holder speaking. I have lost my card, and I need you to send the new "
    "one to a different address. It is rather urgent, as I travel tomorrow.",
}
STRANGER = "kal16"
FOLDER = Path(__file__).parent.parent / "models/shipped/voices"


def synthesise(voice: str, text: str, target: Path) -> None:
    with tempfile.NamedTemporaryFile(suffix=".wav") as wav:
        subprocess.run(["flite", "-voice", voice, "-t", text, "-o", wav.name], check=True)
        soundfile.write(target, *soundfile.read(wav.name), format="OGG", subtype="OPUS")


if __name__ == "__main__":
    for name, words in CALLS.items():
        synthesise(name, words, FOLDER / f"{name}-call.opus")
        if name != STRANGER:
            synthesise(name, ENROLMENT, FOLDER / f"{name}-enrol.opus")
