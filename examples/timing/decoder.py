"""A recurrent decoder launches a few tiny kernels for each word. The limit is `launch`.

vramtrace run --timing --fold train_fold -- python examples/timing/decoder.py [--fixed]
"""

import sys

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SENTENCES = 512 if DEVICE == "cuda" else 128
LENGTH, WORDS, WIDTH = 32, 256, 128


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(WORDS, WIDTH)
        self.cell = nn.GRUCell(WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, sentences: torch.Tensor) -> torch.Tensor:
        state = None
        scores = []
        for word in self.embed(sentences[:, :-1]).unbind(1):
            state = self.cell(word, state)
            scores.append(self.head(state))
        return nn.functional.cross_entropy(torch.stack(scores, 2), sentences[:, 1:])


def train_fold(fixed: bool) -> None:
    batch_size = 128 if fixed else 16  # The fix: each launch does eight times as much.
    decoder = Decoder().to(DEVICE)
    optimizer = torch.optim.SGD(decoder.parameters(), lr=0.1)
    for sentences in torch.randint(WORDS, (SENTENCES, LENGTH), device=DEVICE).split(batch_size):
        optimizer.zero_grad()
        decoder(sentences).backward()
        optimizer.step()


if __name__ == "__main__":
    for _ in range(3):
        train_fold("--fixed" in sys.argv)
