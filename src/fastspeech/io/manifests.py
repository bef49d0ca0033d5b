"""Finds the recordings in any mix of audio files, folders and manifests."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator

from fastspeech.errors import InputError
from fastspeech.io.atomic import StrPath
from fastspeech.io.recordings import Recording
from fastspeech.io.text import nfc

COLUMNS = ("path", "label", "annotation", "transcript", "speaker", "take")

# The last four cannot be read, but a recording should be named as such, not passed over.
_AUDIO = {".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".aifc", ".au", ".snd", ".sph"}
_AUDIO |= {".nist", ".caf", ".w64", ".rf64", ".m4a", ".aac", ".wma", ".amr"}
_MANIFESTS = (".csv", ".tsv", ".txt", ".tab")
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers")
_ANNOTATIONS = (".textgrid", ".phn", ".lab")  # In order of preference.
_TRANSCRIPTS = (".txt", ".lab")


def collect(inputs: StrPath | Iterable[StrPath], channel: int | None = None, sidecars: bool = True) -> list[Recording]:
    """The recordings, in the order given; a folder's are sorted. An audio file that is missing fails when it is read.

    With `sidecars`, the annotation and transcript beside each file are looked for. A manifest's row that gives a
    transcript is taken as it stands, so that an aligner never learns from boundaries that the row does not name.
    """
    paths = [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    named_audio = {_folded(stem) for stem, suffix in map(_split_suffix, paths) if suffix in _AUDIO}
    folders = _Folders()
    recordings: list[Recording] = []
    for path in paths:
        stem, suffix = _split_suffix(path)
        if os.path.isdir(path):
            recordings += _from_folder(path)
        elif suffix in (*_ANNOTATIONS, *_TRANSCRIPTS, ".wrd") and _folded(stem) in named_audio:
            continue  # A wildcard brought it along with its audio.
        elif suffix in _MANIFESTS:
            recordings += _from_manifest(path, folders)
        elif suffix in _SPREADSHEETS:
            raise InputError(f"{path}: a manifest must be text. Save the sheet as CSV.")
        else:
            recordings.append(Recording(path, os.path.basename(stem), _folder_label(os.path.dirname(path))))
    for recording in recordings:
        recording.channel = channel
        if sidecars and recording.transcript is None and recording.transcript_file is None:
            recording.annotation = recording.annotation or folders.beside(recording.path, _ANNOTATIONS)
            recording.transcript_file = folders.beside(recording.path, _TRANSCRIPTS)
    _make_names_unique(recordings)
    return recordings


def _split_suffix(path: str) -> tuple[str, str]:
    stem, suffix = os.path.splitext(path)
    return stem, suffix.lower()


def _folded(name: str) -> str:
    """Names that some file system takes for the same."""
    return nfc(name).casefold()


def _folder_label(folder: str) -> str:
    return nfc(os.path.basename(os.path.abspath(folder))).strip()


def _from_folder(root: str) -> list[Recording]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: the folder cannot be read ({error.strerror}). Check its permissions.")

    recordings, loose = [], 0
    for folder, subfolders, files in os.walk(root, onerror=refuse, followlinks=True):
        subfolders[:] = sorted((name for name in subfolders if _is_worth_entering(folder, name)), key=nfc)
        label, prefix = _folder_label(folder), os.path.join(folder, "")
        place = "" if folder == root else os.path.relpath(folder, root) + os.sep
        for file in sorted(files, key=nfc):
            stem, suffix = _split_suffix(file)
            if suffix in _AUDIO and file[0] != ".":
                recordings.append(Recording(prefix + file, place + stem, label))
                loose += not place
    if not recordings:
        raise InputError(f"{root}: the folder has no audio files, such as .wav or .flac. Check the name.")
    if loose < len(recordings):  # Beside subfolders of words, a loose file is not a word named after the whole folder.
        for recording in recordings[:loose]:
            recording.label = None
    return recordings


def _is_worth_entering(parent: str, name: str) -> bool:
    if name[0] == "." or name == "__MACOSX":
        return False
    if not os.path.islink(path := os.path.join(parent, name)):
        return True
    target = os.path.join(os.path.realpath(path), "")
    while parent:  # A link to a folder on the way here would never end.
        if os.path.join(os.path.realpath(parent), "").startswith(target):
            return False
        parent = "" if parent == os.path.dirname(parent) else os.path.dirname(parent)
    return True


def _from_manifest(manifest: str, folders: _Folders) -> list[Recording]:
    from fastspeech.io.tables import read_table

    base = os.path.dirname(manifest)
    recordings, outside = [], []
    for line, row in read_table(manifest, COLUMNS):
        if "path" not in row:
            raise InputError(f"{manifest}, line {line}: the row has no path. Fill it in or delete the row.")
        written = row.pop("path")
        recording = Recording(folders.resolve(base, written), **row)  # type: ignore[arg-type]
        recording.name = os.path.splitext(os.path.normpath(written.replace("\\", "/")))[0]
        if os.path.isabs(recording.name) or os.path.splitdrive(recording.name)[0] or recording.name.startswith(".."):
            outside.append(recording)
        if recording.annotation:
            recording.annotation = folders.resolve(base, recording.annotation)
        if recording.transcript and _split_suffix(recording.transcript)[1] in _TRANSCRIPTS:
            recording.transcript, recording.transcript_file = None, folders.resolve(base, row["transcript"])
        recordings.append(recording)
    if not recordings:
        raise InputError(f"{manifest}: the manifest has no rows under its header. Add a row for each recording.")
    _name_from_common_folder(outside)
    return recordings


def _name_from_common_folder(recordings: list[Recording]) -> None:
    paths = [os.path.splitdrive(os.path.abspath(recording.path))[1] for recording in recordings]
    common = os.path.join(os.path.commonpath(list({os.path.dirname(path) for path in paths})), "") if paths else ""
    for recording, path in zip(recordings, paths, strict=True):
        recording.name = os.path.splitext(path[len(common) :])[0]


def _make_names_unique(recordings: list[Recording]) -> None:
    """Names that clash take on their folders, then their suffixes, then a number."""
    if not (clashes := _clashes(recordings)):
        return
    if any(len({os.path.dirname(os.path.abspath(each.path)) for each in clash}) > 1 for clash in clashes):
        _name_from_common_folder(recordings)
    for clash in _clashes(recordings):
        if len({_split_suffix(recording.path)[1] for recording in clash}) > 1:
            for recording in clash:
                recording.name += _split_suffix(recording.path)[1]
    taken = {_folded(recording.name) for recording in recordings}
    for clash in _clashes(recordings):
        number = 1
        for recording in clash[1:]:
            while _folded(name := f"{recording.name}-{(number := number + 1)}") in taken:
                pass
            recording.name = name
            taken.add(_folded(name))


def _clashes(recordings: list[Recording]) -> list[list[Recording]]:
    keys = [_folded(recording.name) for recording in recordings]
    clashes: dict[str, list[Recording]] = {key: [] for key, count in Counter(keys).items() if count > 1}
    for key, recording in zip(keys, recordings, strict=True):
        if key in clashes:
            clashes[key].append(recording)
    return list(clashes.values())


class _Folders:
    """Finds files whose names differ from those asked for only in case or composition. Lists each folder once."""

    def __init__(self) -> None:
        self.listings: dict[str, dict[str, list[str]]] = {}

    def alike(self, folder: str, name: str) -> list[str]:
        if folder not in self.listings:
            listing = self.listings[folder] = {}
            for entry in _entries(folder):
                listing.setdefault(_folded(entry), []).append(entry)
        return self.listings[folder].get(_folded(name), [])

    def resolve(self, base: str, written: str) -> str:
        path = os.path.join(base, written)
        if os.path.exists(path):
            return path
        written = written.replace("\\", "/")
        path = "/" if written.startswith("/") else base
        for part in written.split("/"):
            alike = self.alike(path, part)
            exact = [entry for entry in alike if nfc(entry) == part]
            path = os.path.join(path, exact[0] if exact else alike[0] if len(alike) == 1 else part)
        return path

    def beside(self, path: str, suffixes: Iterable[str]) -> str | None:
        folder, file = os.path.split(path)
        stem = nfc(os.path.splitext(file)[0])
        for suffix in suffixes:
            for entry in self.alike(folder, stem + suffix):
                # a.TextGrid serves A.WAV, unless there is an a.wav too.
                if nfc(entry).startswith(stem) or len(self.alike(folder, file)) == 1:
                    return os.path.join(folder, entry)
        return None


def _entries(folder: str) -> Iterator[str]:
    try:
        return iter(sorted(os.listdir(folder or ".")))
    except OSError, ValueError:  # The second is for a name that this system's encoding cannot spell.
        return iter(())
