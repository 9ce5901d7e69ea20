"""`l1query info`."""

from dataclasses import asdict
from typing import Any

from .._recognizer import Recognizer
from .._text import printable
from . import _options as options
from ._opening import open_gallery
from ._output import print_json, show_ranks


def info(index_path: options.AnyIndex, as_json: options.Json = False, scheduler: options.Scheduler = None) -> None:
    """Describe a recogniser or an index.

    \b
    Examples:
      l1query info people.l1q
      l1query info people.l1q --json
    """
    with open_gallery(index_path, scheduler, None) as gallery:
        index, report = (gallery.index, gallery.report) if isinstance(gallery, Recognizer) else (gallery, None)
        labels, shape, calibrated = gallery.labels.tolist(), gallery.shape, bool(report) or index.calibrated
        facts = {"labels": labels, "shape": shape, "scaled": gallery.scaled}
        facts |= {"threshold": gallery.threshold, "calibrated": calibrated}
        lines = {
            "labels": f"{len(labels):,}: {', '.join(map(str, labels[:8]))}{', …' if labels[8:] else ''}"
            if labels
            else "0",
            "size": f"{shape[1]}x{shape[0]}{', scaled' if gallery.scaled else ''}"
            if shape and len(shape) == 2
            else shape,
            "threshold": f"{gallery.threshold:.3f}, {'calibrated' if calibrated else 'the default'}",
        }
        facts |= {"ranks": index.ranks.tolist(), **(storage := index.storage)}
        lines["rank"] = show_ranks(index) if labels else "none"
        lines |= {name: _show_storage(value) for name, value in storage.items()}
        if isinstance(gallery, Recognizer):
            facts["find"], lines["find"] = gallery.find, str(gallery.find or "none")
            lines["misfit"] = f"below {gallery.report.misfit_limit:.3f}"
            lines["colour"] = "compared" if gallery.color else "left out"
        facts["kind"] = lines["kind"] = "recogniser" if report else "plain index"
    if as_json:
        print_json(facts | (asdict(report) if report else {}))
    else:
        print("\n".join(f"{name:<10} {printable(value)}" for name, value in lines.items()))
        print("".join(f"{printable(sentence)}\n" for sentence in (report.sentences() if report else ())), end="")


def _show_storage(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {setting}" for key, setting in value.items())
    return str(len(value) if isinstance(value, list) else f"{value:,}" if isinstance(value, int) else value or "none")
