"""A trainer holds a callback that holds the trainer. Reference counts cannot free the pair, so each
fold's model stays until the collector happens to run, and a full card does not make it run.

    vramtrace run --fold train_fold -- python examples/cycle.py [--fixed]
"""

import sys
import weakref

import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class DecayLearningRate:
    def __init__(self, trainer: "Trainer") -> None:
        if "--fixed" in sys.argv:
            self.trainer = weakref.proxy(trainer)  # The fix: a weak reference holds nothing.
        else:
            self.trainer = trainer  # The leak: this closes the cycle.

    def on_epoch_end(self) -> None:
        self.trainer.learning_rate *= 0.9


class Trainer:
    def __init__(self) -> None:
        self.net = nn.Linear(1024, 1024).to(DEVICE)
        self.learning_rate = 0.5
        self.callback = DecayLearningRate(self)

    def fit(self) -> None:
        """Teaches the layer to copy its input."""
        for _ in range(5):
            inputs = torch.randn(64, 1024, device=DEVICE)
            self.net.zero_grad()
            nn.functional.mse_loss(self.net(inputs), inputs).backward()
            for weight in self.net.parameters():
                if weight.grad is not None:
                    weight.detach().sub_(weight.grad, alpha=self.learning_rate)
            self.callback.on_epoch_end()


def train_fold() -> None:
    Trainer().fit()


if __name__ == "__main__":
    for _ in range(3):
        train_fold()
