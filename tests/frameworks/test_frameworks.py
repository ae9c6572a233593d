"""Real cross-validation and search loops, with no flag. `tools/dev test-frameworks` runs these.

Each program keeps 1 MiB in each fold if it is told to leak, and collects its framework's cycles.
"""

import pytest

from support.device import DEVICE
from support.tracking import MIB, line_of, python, track

FOLDS = 3

COMMON = f"""
import gc, sys, torch
from torch import nn

FOLDS = {FOLDS}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
inputs, targets = torch.randn(48, 64), torch.randn(48, 1)
predictions = []

def split(k):
    held_out = torch.arange(48) % FOLDS == k
    return [list(zip(inputs[rows], targets[rows])) for rows in (~held_out, held_out)]

def keep():
    if "leak" in sys.argv:
        predictions.append(torch.zeros(1 << 18, device=DEVICE))
"""

PROGRAMS = {
    "fastai": """
from fastai.basics import DataLoaders, Learner
from fastai.callback.tracker import SaveModelCallback

for k in range(FOLDS):
    loaders = DataLoaders.from_dsets(*split(k), bs=16, device=DEVICE, num_workers=0)
    model = nn.Sequential(nn.Linear(64, 4096), nn.ReLU(), nn.Linear(4096, 1))  # boundary
    learner = Learner(loaders, model, loss_func=nn.MSELoss(), cbs=SaveModelCallback())
    learner.fit(2)
    keep()
    gc.collect()
""",
    "lightning": """
import lightning
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import DataLoader

class Regressor(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(64, 4096), nn.ReLU(), nn.Linear(4096, 1))

    def training_step(self, batch):
        return nn.MSELoss()(self.net(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("loss", self.training_step(batch))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

def train_fold(k):
    training, validation = (DataLoader(part, batch_size=16) for part in split(k))
    best = ModelCheckpoint(monitor="loss")
    trainer = lightning.Trainer(
        devices=1, max_epochs=2, callbacks=[best], logger=False, enable_progress_bar=False
    )
    trainer.fit(Regressor(), training, validation)  # boundary
    trainer.validate(Regressor.load_from_checkpoint(best.best_model_path), validation)

for k in range(FOLDS):
    train_fold(k)
    keep()
    gc.collect()
""",
    "transformers": """
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

config = BertConfig(
    vocab_size=2048, hidden_size=64, num_hidden_layers=2, num_attention_heads=2,
    intermediate_size=128, max_position_embeddings=16,
)
rows = [{"input_ids": torch.randint(2048, (8,)), "labels": i % 2} for i in range(48)]

def main():
    for k in range(FOLDS):
        arguments = TrainingArguments(
            f"fold-{k}", num_train_epochs=2, per_device_train_batch_size=16, report_to=[],
            eval_strategy="epoch", save_strategy="epoch", load_best_model_at_end=True,
            disable_tqdm=True, dataloader_pin_memory=False,
        )
        model = BertForSequenceClassification(config)  # boundary
        training = [row for i, row in enumerate(rows) if i % FOLDS != k]
        trainer = Trainer(model, arguments, train_dataset=training, eval_dataset=rows[k::FOLDS])
        trainer.train()
        keep()
        gc.collect()

main()
""",
    "optuna": """
import optuna

def objective(trial):
    layers, width = [], 64
    for i in range(trial.suggest_int("depth", 1, 3)):
        size = trial.suggest_int(f"width{i}", 256, 2048)
        layers += [nn.Linear(width, size), nn.ReLU()]  # boundary
        width = size
    model = nn.Sequential(*layers, nn.Linear(width, 1)).to(DEVICE)
    name = trial.suggest_categorical("optimizer", ["Adam", "SGD"])
    optimizer = getattr(torch.optim, name)(model.parameters(), lr=1e-3)
    for epoch in range(3):
        optimizer.zero_grad()
        loss = nn.MSELoss()(model(inputs.to(DEVICE)), targets.to(DEVICE))
        loss.backward()
        optimizer.step()
        trial.report(loss.item(), epoch)
        if trial.number == 1:
            keep()
            raise optuna.TrialPruned
    keep()
    return loss.item()

study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
for depth in (2, 3, 1):
    study.enqueue_trial({"depth": depth})
study.optimize(objective, n_trials=FOLDS, gc_after_trial=True)
""",
}


def run(name, *arguments):
    source = COMMON + PROGRAMS[name]
    done = track([*python(source), *arguments], env={"HF_HUB_OFFLINE": "1"})
    boundaries = [fold["boundary"] or "" for fold in done.report.process["folds"]]
    place = f" is built at script.py:{line_of(source, '# boundary')}"
    assert [text.endswith(place) for text in boundaries] == [True] * FOLDS, done.report.text
    return done


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_clean_loop_does_not_grow(name):
    done = run(name)
    assert done.report.growth(DEVICE) == 0, done.report.text
    assert "each fold leaves" not in done.stderr


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_leak_is_found(name):
    report = run(name, "leak").report
    (finding,) = (f for f in report.findings(DEVICE) if f["bytes_per_fold"])
    assert (finding["bytes"], finding["bytes_per_fold"]) == (FOLDS * MIB, MIB), report.text
    assert finding["holders"][0][0] == "__main__.predictions"
