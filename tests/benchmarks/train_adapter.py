"""Trains the default embedding model's adapter, on the training sets of the retrieval benchmark alone.

Each later task is drawn toward its own lesson, and away from the others of its batch. It also rewrites the
vectors against which the tests check the conversion to ONNX.

    pip install -e . torch transformers peft && python tests/benchmarks/train_adapter.py
"""

import json
import random
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from retrieval import HELD_OUT, TRAINING, cases, lesson
from safetensors.torch import save_file
from torch.nn.functional import cross_entropy, normalize
from transformers import AutoModel, AutoTokenizer

from reknit.embedding.onnx_model import ADAPTER, DEFAULT_MODEL, DEFAULT_REVISION, TOKENS
from reknit.lessons.ranking import searchable_text
from reknit.lessons.terms import terms
from reknit.util import files

LORA = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
EPOCHS, BATCH, RATE, TEMPERATURE = 2, 50, 1e-3, 0.02
MOST_ALIKE = 0.3  # of two cases' words, the share that both have
EXPECTED = Path(__file__).parents[1] / "data/default-embeddings.json"


def unlike_held_out():
    """Each training set's pairs, less the writer's favourite traps, which would flatter the benchmark."""
    held_out = [set(terms(" ".join(case))) for case in cases(*HELD_OUT)]

    def is_new(*case):
        words = set(terms(" ".join(case)))
        return all(len(words & other) <= MOST_ALIKE * len(words | other) for other in held_out)

    kept = [[case for case in cases(name) if is_new(*case)] for name in TRAINING]
    print(f"{sum(map(len, kept))} of {len(cases(*TRAINING))} cases are unlike every held-out one")
    return [[(searchable_text(lesson(task, error, 0)), later) for task, error, later in it] for it in kept]


def batches(sets):
    """Each from one set, so that a company's lessons must be told from each other."""
    found = []
    for pairs in sets:
        random.shuffle(pairs)
        count = round(len(pairs) / BATCH)
        found += [pairs[start::count] for start in range(count)]
    random.shuffle(found)
    return found


def train(model, embed):
    sets = unlike_held_out()
    steps = [batch for _ in range(EPOCHS) for batch in batches(sets)]
    optimizer = torch.optim.AdamW([it for it in model.parameters() if it.requires_grad], RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.1, len(steps))
    for step, batch in enumerate(steps, 1):
        lessons, tasks = map(embed, zip(*batch, strict=True))
        scores, own = tasks @ lessons.T / TEMPERATURE, torch.arange(len(tasks))
        loss = cross_entropy(scores, own) + cross_entropy(scores.T, own)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        print(f"step {step} of {len(steps)}: loss {loss.item():.2f}", flush=True)


def save(model):
    factors = {}
    for name, layer in model.base_model.model.named_modules():
        if isinstance(layer, LoraLayer):
            factors[f"{name}.down"] = layer.lora_A["default"].weight.half()
            factors[f"{name}.up"] = (layer.lora_B["default"].weight * layer.scaling["default"]).half()
    base = hf_hub_download(DEFAULT_MODEL, "model.safetensors", revision=DEFAULT_REVISION)
    save_file(factors, ADAPTER, {"base_sha256": files.sha256(Path(base))})


def main():
    random.seed(0)
    torch.manual_seed(0)
    tokenize = AutoTokenizer.from_pretrained(DEFAULT_MODEL, revision=DEFAULT_REVISION)
    base = AutoModel.from_pretrained(DEFAULT_MODEL, revision=DEFAULT_REVISION).float()
    model = get_peft_model(base, LORA).eval()

    def encode(texts):
        batch = tokenize(texts, padding=True, truncation=True, max_length=TOKENS, return_tensors="pt")
        return normalize(model(**batch).last_hidden_state[:, 0])

    def embed(texts):
        """In groups of about one length, which saves padding."""
        order = torch.tensor([len(ids) for ids in tokenize(texts).input_ids]).argsort()
        vectors = torch.cat([encode([texts[place] for place in group]) for group in order.split(7)])
        return vectors[order.argsort()]

    train(model, embed)
    with torch.no_grad():
        save(model)
        texts = list(json.loads(EXPECTED.read_bytes()))
        vectors = (1000 * embed(texts)[:, :96]).round().int().tolist()
    lines = [f" {json.dumps(text)}:\n  {vector}" for text, vector in zip(texts, vectors, strict=True)]
    EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
