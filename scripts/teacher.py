"""Fine-tuning BERT on the treebanks, to label raw text for the pretrained segmenter.

Only this file needs torch and transformers. The encoder learns from GSDSimp alone. Each informal
treebank gets its own copy of the top layers, so that a model can be built without one of them and
then measured on it.

References
----------
Huang, Cheng, Chen, Wang and Chu (2020). Toward fast and accurate neural Chinese word segmentation
with multi-criteria learning. COLING.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm
from transformers import AutoModel, AutoTokenizer, get_linear_schedule_with_warmup

ENCODER = "google-bert/bert-base-chinese"
_FROZEN_LAYERS = 2  # The lowest layers change little, and holding them saves time.
_SHARED_LAYERS, _LAYERS = 7, 9  # Of BERT's twelve, so that one core labels the text in minutes
_N_CLASSES = 16  # Enough for every task
_UNLABELLED = -100  # What torch's cross-entropy ignores
_TRAINING_BATCH, _LABELLING_BATCH = 512, 1024  # In characters
_MAIN_EPOCHS, _BRANCH_EPOCHS = 2, 4
_ENCODER_RATE, _HEAD_RATE = 8e-5, 1e-3
_IN_VOCABULARY = str.maketrans("“”‘’—…", "「」『』-⋯")

# A text, and for each task a class for each of its characters.
Example = tuple[str, Mapping[str, Sequence[int]]]


class Branch(nn.Module):
    """The encoder's top layers, with a linear classifier of characters for each task."""

    def __init__(self, layers: nn.ModuleList, heads: Mapping[str, nn.Module]) -> None:
        super().__init__()
        self.layers, self.heads = layers, nn.ModuleDict(heads)

    def forward(self, hidden: Tensor, mask: Tensor) -> dict[str, Tensor]:
        """Give each task's logits, of shape (n_texts, n_characters + 1, n_classes)."""
        for layer in self.layers:
            hidden = layer(hidden, mask)
        return {task: head(hidden[:, 1:]) for task, head in self.heads.items()}


class Teacher(nn.Module):
    """BERT's lower layers, and a `Branch` for each treebank."""

    def __init__(self, main: Sequence[Example], informal: Mapping[str, Sequence[Example]]) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.ids = AutoTokenizer.from_pretrained(ENCODER).get_vocab()
        bert = AutoModel.from_pretrained(ENCODER, add_pooling_layer=False)
        self.embeddings, self.layers = bert.embeddings, bert.encoder.layer[:_SHARED_LAYERS]
        heads = {task: nn.Linear(bert.config.hidden_size, _N_CLASSES) for task in main[0][1]}
        top = Branch(bert.encoder.layer[_SHARED_LAYERS:_LAYERS], heads)
        self.branches = nn.ModuleDict({"main": top})

        self.embeddings.requires_grad_(False)
        self.layers[:_FROZEN_LAYERS].requires_grad_(False)
        self._learn(top, main, _MAIN_EPOCHS)
        for name, examples in informal.items():
            self.requires_grad_(False)
            self.branches[name] = copy.deepcopy(top).requires_grad_(True)
            self._learn(self.branches[name], examples, _BRANCH_EPOCHS)
        self.bfloat16()

    def forward(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Give the shared layers' output, with a token for each character, and its mask."""
        rows = [["[CLS]", *text.translate(_IN_VOCABULARY), "[SEP]"] for text in texts]
        unknown = self.ids["[UNK]"]
        ids = _padded(
            [[self.ids.get(c, self.ids.get(c.lower(), unknown)) for c in r] for r in rows], 0
        )
        hidden, mask = self.embeddings(ids), (ids > 0)[:, None, None]
        for layer in self.layers:
            hidden = layer(hidden, mask)
        return hidden, mask

    def _learn(self, branch: Branch, examples: Sequence[Example], epochs: int) -> None:
        batches = list(_batches([text for text, _ in examples], _TRAINING_BATCH))
        rng = np.random.default_rng(0)
        order = np.concatenate([rng.permutation(len(batches)) for _ in range(epochs)])
        encoder = [*self.layers.parameters(), *branch.layers.parameters()]
        groups = [{"params": encoder}, {"params": branch.heads.parameters(), "lr": _HEAD_RATE}]
        optimizer = torch.optim.AdamW(groups, _ENCODER_RATE, fused=True)
        schedule = get_linear_schedule_with_warmup(optimizer, len(order) // 10, len(order))
        self.train()
        for k in tqdm(order, "Fine-tuning", mininterval=10):
            texts, labels = zip(*(examples[i] for i in batches[k]), strict=True)
            with torch.autocast("cpu", torch.bfloat16):
                logits = branch(*self(texts))
            losses = [
                nn.functional.cross_entropy(
                    logits[task].float().transpose(1, 2),
                    _padded([[*row[task], _UNLABELLED] for row in labels], _UNLABELLED),
                )
                for task in labels[0]
            ]
            torch.stack(losses).sum().backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        self.eval()

    @torch.no_grad()
    def label(self, texts: Sequence[str]) -> dict[str, NDArray[np.uint8]]:
        """Give probabilities out of 255, of shape (n_characters, n_classes), by branch and task."""
        starts = np.cumsum([0, *map(len, texts)])
        found = {
            f"{name}_{task}": np.zeros((starts[-1], _N_CLASSES), np.uint8)
            for name, branch in self.branches.items()
            for task in branch.heads
        }
        for batch in tqdm(list(_batches(texts, _LABELLING_BATCH)), "Labelling", mininterval=10):
            shared = self([texts[i] for i in batch])
            for name, branch in self.branches.items():
                for task, logits in branch(*shared).items():
                    shares = (255 * logits.float().softmax(-1)).round().numpy()
                    for row, i in zip(shares, batch, strict=True):
                        found[f"{name}_{task}"][starts[i] : starts[i + 1]] = row[: len(texts[i])]
        return found


def _padded(rows: Sequence[Sequence[int]], filler: int) -> Tensor:
    return nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), True, filler)


def _batches(texts: Sequence[str], size: int) -> Iterator[list[int]]:
    """Group the indices of texts of like length, so that little is spent on padding."""
    batch: list[int] = []
    for i in sorted(range(len(texts)), key=lambda i: len(texts[i])):
        if batch and (len(batch) + 1) * len(texts[i]) > size:
            yield batch
            batch = []
        batch.append(i)
    yield batch
