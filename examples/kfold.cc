// Five-fold cross-validation with LibTorch. It keeps each fold's last loss for a summary, and the
// loss's autograd graph keeps that fold's whole model.
//
//   vramtrace run -- build/examples/kfold [--fixed]
#include <torch/cuda.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/sgd.h>
#include <torch/serialize.h>
#include <torch/utils.h>
#include <vramtrace/vramtrace.h>

#include <cstdio>
#include <numeric>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

constexpr int kFolds = 5;
constexpr int kSamples = 1000;
constexpr int kFeatures = 128;
constexpr int kClasses = 10;
constexpr int kEpochs = 10;
constexpr int kBatch = 100;

struct Data {
  torch::Tensor inputs;
  torch::Tensor labels;

  Data Rows(const torch::Tensor& rows) const {
    return {inputs.index({rows}), labels.index({rows})};
  }
};

// A noisy cloud of points for each class.
Data MakeData(torch::Device device) {
  const torch::Tensor centers = 0.35 * torch::randn({kClasses, kFeatures});
  const torch::Tensor labels = torch::randint(kClasses, {kSamples}, torch::kLong);
  const torch::Tensor inputs = centers.index({labels}) + torch::randn({kSamples, kFeatures});
  return {inputs.to(device), labels.to(device)};
}

struct NetImpl : torch::nn::Module {
  torch::nn::Linear encoder = register_module("encoder", torch::nn::Linear(kFeatures, 1024));
  torch::nn::Linear hidden = register_module("hidden", torch::nn::Linear(1024, 512));
  torch::nn::Linear head = register_module("head", torch::nn::Linear(512, kClasses));

  torch::Tensor forward(const torch::Tensor& x) { return head(hidden(encoder(x).relu()).relu()); }
};
TORCH_MODULE(Net);

// Saves the best model. After two epochs with none better, reloads it and halves the learning rate.
class PlateauScheduler {
 public:
  void Step(double accuracy, Net& net, torch::optim::Optimizer& optimizer) {
    if (accuracy > best_accuracy_) {
      std::ostringstream checkpoint;
      torch::save(net, checkpoint);
      best_model_ = checkpoint.str();
      best_accuracy_ = accuracy;
      stale_epochs_ = 0;
    } else if (++stale_epochs_ == 2) {
      torch::load(net, best_model_.data(), best_model_.size());
      for (auto& group : optimizer.param_groups()) {
        group.options().set_lr(group.options().get_lr() / 2);
      }
      stale_epochs_ = 0;
      ++reloads_;
    }
  }

  double best_accuracy() const { return best_accuracy_; }
  int reloads() const { return reloads_; }

 private:
  std::string best_model_;
  double best_accuracy_ = -1;
  int stale_epochs_ = 0;
  int reloads_ = 0;
};

double Accuracy(Net& net, const Data& data) {
  const torch::NoGradGuard no_grad;
  return net(data.inputs).argmax(1).eq(data.labels).to(torch::kFloat).mean().item<double>();
}

// Trains a new model on all but the k-th part of the data, and returns its last loss.
torch::Tensor TrainFold(int k, const Data& data) {
  const torch::Tensor held_out = torch::arange(kSamples, data.labels.options()) % kFolds == k;
  const Data training = data.Rows(~held_out);
  const Data validation = data.Rows(held_out);

  Net net;
  net->to(data.inputs.device());
  torch::optim::SGD optimizer(net->parameters(), torch::optim::SGDOptions(0.1).momentum(0.9));
  PlateauScheduler scheduler;
  torch::Tensor loss;
  for (int epoch = 0; epoch < kEpochs; ++epoch) {
    const torch::Tensor order = torch::randperm(training.labels.size(0), data.labels.options());
    for (const torch::Tensor& rows : order.split(kBatch)) {
      const Data batch = training.Rows(rows);
      optimizer.zero_grad();
      loss = torch::cross_entropy_loss(net(batch.inputs), batch.labels);
      loss.backward();
      optimizer.step();
    }
    scheduler.Step(Accuracy(net, validation), net, optimizer);
  }
  std::printf("fold %d: validation accuracy %.1f%%, reloads %d\n", k,
              100 * scheduler.best_accuracy(), scheduler.reloads());
  return loss;
}

int main(int argc, char** argv) {
  const bool fixed = argc > 1 && std::string_view(argv[1]) == "--fixed";
  torch::manual_seed(0);
  const Data data = MakeData(torch::cuda::is_available() ? torch::kCUDA : torch::kCPU);

  std::vector<torch::Tensor> fold_losses;
  std::vector<double> loss_values;
  for (int k = 0; k < kFolds; ++k) {
    const vramtrace::Fold fold("fold " +
                               std::to_string(k));  // First in its scope, so it ends last.
    const torch::Tensor loss = TrainFold(k, data);
    if (fixed) {
      loss_values.push_back(loss.item<double>());  // The fix: a number holds nothing.
    } else {
      fold_losses.push_back(loss);  // The leak: its graph holds every weight and gradient.
    }
  }

  for (const torch::Tensor& loss : fold_losses) loss_values.push_back(loss.item<double>());
  std::printf("mean loss %.4f\n", std::reduce(loss_values.begin(), loss_values.end()) / kFolds);
}
