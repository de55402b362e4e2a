"""How precisely corrections are heard without a model, beside looking for "no", "never" and "always"."""

import re
from pathlib import Path

from reknit_services.common.feedback.detection import detect, kind_of


def labelled(name="feedback"):
    label = None
    for line in (Path(__file__).parent / f"data/{name}.txt").read_text().splitlines():
        if line.startswith("["):
            label = line.strip("[]")
        elif line and not line.startswith("#"):
            yield line, label


def is_correction(text, confidences=("HIGH", "MEDIUM", "LOW")):
    return any(each.kind == "correction" and each.confidence in confidences for each in detect(text))


QUESTIONS = {
    "HIGH correction": (lambda text: is_correction(text, ["HIGH"]), {"rule"}),
    "any correction": (is_correction, {"rule", "fix"}),
    "keywords": (lambda text: re.search(r"(?i)\b(no|never|always|don't|stop)\b", text), {"rule", "fix"}),
    "approval": (lambda text: kind_of(text) == "approval", {"approval"}),
    "rejection": (lambda text: kind_of(text) == "rejection", {"rejection"}),
}


def measure(question, name="feedback"):
    """Precision, recall, and the messages that were wrongly picked."""
    picks, labels = QUESTIONS[question]
    picked = [(text, label) for text, label in labelled(name) if picks(text)]
    wrong = [text for text, label in picked if label not in labels]
    right = len(picked) - len(wrong)
    return right / len(picked), right / sum(label in labels for _, label in labelled(name)), wrong


if __name__ == "__main__":
    for name in ("feedback", "feedback-unseen"):
        print(f"{name}: {len(list(labelled(name)))} model-labelled messages")
        for question in QUESTIONS:
            precision, recall, wrong = measure(question, name)
            print(f"  {question:16} precision {precision:4.0%}  recall {recall:4.0%}  {wrong[:8]}")
