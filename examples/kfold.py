"""Five-fold cross-validation with PyTorch, the twin of kfold.cc. It keeps each fold's last loss for
a summary, and the loss's autograd graph keeps that fold's whole model.

    vramtrace run --fold train_fold -- python examples/kfold.py [--fixed]
"""

import io
import sys

import torch
from torch import Tensor, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FOLDS, SAMPLES, FEATURES, CLASSES, EPOCHS, BATCH = 5, 1000, 128, 10, 10, 100


def make_data() -> tuple[Tensor, Tensor]:
    """A noisy cloud of points for each class."""
    centers = 0.35 * torch.randn(CLASSES, FEATURES)
    labels = torch.randint(CLASSES, (SAMPLES,))
    inputs = centers[labels] + torch.randn(SAMPLES, FEATURES)
    return inputs.to(DEVICE), labels.to(DEVICE)


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Linear(FEATURES, 1024)
        self.hidden = nn.Linear(1024, 512)
        self.head = nn.Linear(512, CLASSES)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.hidden(self.encoder(x).relu()).relu())
        return logits


class PlateauScheduler:
    """Saves the best model. After two epochs with none better, reloads it and halves the rate."""

    def __init__(self) -> None:
        self.best_model = b""
        self.best_accuracy = -1.0
        self.stale_epochs = 0
        self.reloads = 0

    def step(self, accuracy: float, net: Net, optimizer: torch.optim.Optimizer) -> None:
        self.stale_epochs += 1
        if accuracy > self.best_accuracy:
            checkpoint = io.BytesIO()
            torch.save(net.state_dict(), checkpoint)
            self.best_model = checkpoint.getvalue()
            self.best_accuracy = accuracy
            self.stale_epochs = 0
        elif self.stale_epochs == 2:
            net.load_state_dict(torch.load(io.BytesIO(self.best_model)))
            for group in optimizer.param_groups:
                group["lr"] /= 2
            self.stale_epochs = 0
            self.reloads += 1


def accuracy(net: Net, inputs: Tensor, labels: Tensor) -> float:
    with torch.no_grad():
        return float(net(inputs).argmax(1).eq(labels).float().mean())


def train_fold(k: int, inputs: Tensor, labels: Tensor) -> Tensor:
    """Trains a new model on all but the k-th part of the data, and returns its last loss."""
    held_out = torch.arange(SAMPLES, device=DEVICE) % FOLDS == k
    train_inputs, train_labels = inputs[~held_out], labels[~held_out]

    net = Net().to(DEVICE)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
    scheduler = PlateauScheduler()
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(train_labels), device=DEVICE).split(BATCH):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(net(train_inputs[rows]), train_labels[rows])
            loss.backward()
            optimizer.step()
        scheduler.step(accuracy(net, inputs[held_out], labels[held_out]), net, optimizer)
    best = scheduler.best_accuracy
    print(f"fold {k}: validation accuracy {best:.1%}, reloads {scheduler.reloads}")
    return loss


def main() -> None:
    torch.manual_seed(0)
    inputs, labels = make_data()

    fold_losses: list[Tensor | float] = []
    for k in range(FOLDS):
        if "--fixed" in sys.argv:
            # The fix: a number holds nothing.
            fold_losses.append(train_fold(k, inputs, labels).item())
        else:
            # The leak: its graph holds every weight and gradient.
            fold_losses.append(train_fold(k, inputs, labels))
    print(f"mean loss {sum(fold_losses) / FOLDS:.4f}")


if __name__ == "__main__":
    main()
