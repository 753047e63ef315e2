"""What to evaluate on: a folder for each speaker, or a Kaldi or VoxCeleb trial list."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..config.errors import SpeakerdError
from ..config.messages import speaker_id
from ..config.text import read_text
from ..dsp.audio.files import find_recordings, read_pieces, subfolders

_LABELS = {"1": True, "target": True, "true": True, "0": False, "nontarget": False, "false": False}
_COMMENT = re.compile(r"sep=|#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's error, such as #REF!
_HEADING = re.compile(
    r"(?i)((enroll?|enroll?ment|test|trial|label|key|is|target|same|model|speaker|spk|segment|utt|utterance"
    r"|file|path|wav|audio|id|name|type|column)[ _-]?)+[123]?"
)
_ENROLMENT_S = 20


@dataclass
class Dataset:
    enrolments: dict[str, list[Path]] = field(default_factory=dict)
    trials: dict[Path, dict[str, bool]] = field(
        default_factory=dict
    )  # each test's claims, and if they are true
    people: dict[str | Path, str] = field(default_factory=dict)  # of each enrolment and test


def _duration_s(file: Path) -> float:
    """As far as an enrolment needs. A file that cannot be read is named when it is used."""
    try:
        first = next(read_pieces(file, channel=1))
    except SpeakerdError:
        return 0
    return len(first.samples) / first.rate


def from_folders(folder: Path) -> Dataset:
    """Files named enrol* enrol, or else the first 20 s or so. Someone with one file is a stranger."""
    dataset, tests = Dataset(), dict[Path, str]()
    for each in subfolders(folder):
        name, files = speaker_id(each.name), find_recordings(each)
        enrolment = [file for file in files if file.name.lower().startswith("enrol")]
        if not enrolment:
            seconds = 0.0
            while seconds < _ENROLMENT_S and len(enrolment) < len(files) // 2:
                enrolment.append(files[len(enrolment)])
                seconds += _duration_s(enrolment[-1])
        if enrolment:
            dataset.enrolments[name], dataset.people[name] = enrolment, name
        tests |= {file: name for file in files if file not in enrolment}
    if not tests or not dataset.enrolments:
        raise SpeakerdError(f"{folder} must hold a folder for each speaker, with two recordings or more")
    for file, name in tests.items():
        dataset.people[file] = name
        dataset.trials[file] = {claim: claim == name for claim in dataset.enrolments}
    return dataset


def _fields(line: str) -> list[str]:
    for delimiter in "\t,;| ":
        row = next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True))
        if len(fields := [each.strip() for each in row if each.strip()]) >= 3:
            return fields
    return line.split()


def _label(text: str) -> bool | None:
    return _LABELS.get(text.lower().replace("-", "").replace("_", "").removesuffix(".0"))


def _places(header: list[str]) -> list[int]:
    """Of the enrolment, the test and the label, as far as the headings tell them apart."""
    meanings = ("enrol|model", "test|segment", "label|key|target|same")
    found = [[at for at, each in enumerate(header) if re.search(words, each.lower())] for words in meanings]
    return list(dict.fromkeys(places[0] for places in found if len(places) == 1))


def read_trials(path: Path) -> Iterator[tuple[str, str, bool]]:
    """Lines of `1|0 ENROLMENT TEST` or `ENROLMENT TEST target|nontarget`."""
    lines = dict(enumerate(read_text(path, "the trial list").split("\n"), 1))
    try:
        rows = [
            (n, _fields(line))
            for n, line in lines.items()
            if line.strip(" \t,;") and not _COMMENT.match(line)
        ]
    except csv.Error as error:
        raise SpeakerdError(f"{path} is not a trial list: {error}") from None
    # Whatever stands above a header is a title, unless it has a label and so may be a trial.
    unlabelled = takewhile(
        lambda row: all(_label(each) is None or _HEADING.fullmatch(each) for each in row[1]), rows
    )
    headers = [
        at for at, (_, row) in enumerate(unlabelled) if sum(bool(_HEADING.fullmatch(x)) for x in row) >= 2
    ]
    if headers:
        header, rows = rows[headers[-1]][1], rows[headers[-1] + 1 :]
        if len(places := _places(header)) == 3:
            rows = [(n, [row[at] for at in places] if len(row) == len(header) else []) for n, row in rows]
    labels = [[_label(fields[at]) is not None for _, fields in rows if fields] for at in (0, -1)]
    label_is_first = sum(labels[0]) > sum(labels[1])
    for number, fields in rows:
        if len(fields) != 3 or (label := _label(fields[0 if label_is_first else 2])) is None:
            raise SpeakerdError(
                f"{path}, line {number}: expected 1|0 ENROL TEST, or ENROL TEST target|nontarget, "
                f"not {lines[number].strip()[:80]!r}; start a title or a note with #"
            )
        yield fields[label_is_first], fields[label_is_first + 1], label


def _kaldi_table(path: Path) -> dict[str, str]:
    rows = (
        [line.split(maxsplit=1) for line in read_text(path, "the table").split("\n")]
        if path.is_file()
        else []
    )
    return {row[0]: row[1].strip() for row in rows if len(row) == 2}


def from_list(path: Path, audio: Path | None) -> Dataset:
    """Names are paths under `audio`, or ids in a wav.scp and spk2utt beside the list."""
    scp, utterances = (_kaldi_table(path.with_name(name)) for name in ("wav.scp", "spk2utt"))
    files: dict[str, Path] = {}

    def file_of(name: str) -> Path:
        if name not in files:
            if (given := scp.get(name, name)).endswith("|"):
                raise SpeakerdError(f"wav.scp gives a command for {name}, which is never run; name the file")
            files[name] = (audio or path.parent) / given.replace("\\", "/")
            if not files[name].is_file():
                raise SpeakerdError(f"{path} names {name}, but {files[name]} is not a file; see --audio")
        return files[name]

    dataset, links = Dataset(), list[tuple[str | Path, str | Path]]()
    for enrolment, test, is_target in read_trials(path):
        if enrolment not in dataset.enrolments:
            dataset.enrolments[enrolment] = [
                file_of(each) for each in utterances.get(enrolment, "").split() or [enrolment]
            ]
            links += [(enrolment, file) for file in dataset.enrolments[enrolment]]
        if dataset.trials.setdefault(file_of(test), {}).setdefault(enrolment, is_target) != is_target:
            raise SpeakerdError(f"{path} calls {enrolment} against {test} both a target and not")
        links.append((enrolment if is_target else file_of(test), file_of(test)))
    if not links:
        raise SpeakerdError(f"{path} holds no trials")
    # A list does not name its people, but target trials join each one's recordings.
    nodes = {node: at for at, node in enumerate(dict.fromkeys(node for link in links for node in link))}
    ends = np.array([[nodes[node] for node in link] for link in links]).T
    _, components = connected_components(
        coo_array((np.ones(len(links)), ends), (len(nodes),) * 2), directed=False
    )
    names: dict[int, str] = {}
    dataset.people = {node: names.setdefault(components[at], str(node)) for node, at in nodes.items()}
    return dataset
