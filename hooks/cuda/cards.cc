#include "hooks/cuda/cards.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <utility>

#include "hooks/cuda/allocations.h"
#include "hooks/cuda/driver.h"
#include "hooks/cuda/nvml.h"
#include "hooks/cuda/private_pools.h"
#include "tracker/shim/recorder/recorder.h"
#include "tracker/shim/runtime/allowance.h"
#include "tracker/shim/runtime/proc_files.h"

namespace vramtrace::cuda {
namespace {

using format::Card;
using format::Device;
using recorder::BlockTable;
using recorder::Recorder;

struct CardState {
  Card card;  // Only the fields that do not change between readings.
  nvml::Handle handle = nullptr;
  uint32_t pid = 0;  // What NVML calls this process, which in a container is not getpid().
  bool has_context = false;
  bool had_context = false;
};

struct Cards {
  Mutex mutex;
  std::map<Device, CardState> known ABSL_GUARDED_BY(mutex);
  Allowance allowance;
  std::atomic<int64_t> readings = 0;
};

template <class Change>
void Update(Device device, Change change) {
  Cards& cards = PerProcess<Cards>();
  const MutexLock lock(cards.mutex);
  if (const auto found = cards.known.find(device); found != cards.known.end())
    change(found->second);
}

CardState StateOf(Device device) {
  std::optional<CardState> known;
  Update(device, [&](const CardState& found) { known = found; });
  if (known) return *known;
  known = {.card = {.device = device, .name = NameOfDevice(device)},
           .pid = static_cast<uint32_t>(getpid())};
  if (const std::optional<CUuuid> uuid = UuidOfDevice(device)) known->handle = nvml::Find(*uuid);
  known->card.index = nvml::IndexOf(known->handle);
  Cards& cards = PerProcess<Cards>();
  const MutexLock lock(cards.mutex);
  return cards.known.try_emplace(device, *known).first->second;
}

// The neighbours have no names yet.
Card Read(const CardState& known) {
  Card card = known.card;
  if (const std::optional<nvml::Memory> memory = nvml::MemoryOf(known.handle)) {
    card.total = memory->total;
    card.free = memory->free;
  } else if (!IsAnyCaptureActive() && CurrentContext() != nullptr &&
             CurrentDevice() == card.device) {
    ReadCurrentDevicesMemory(card.free, card.total);
  }
  card.neighbours = nvml::ProcessesOn(known.handle);
  std::erase_if(card.neighbours, [&](const format::Neighbour& process) {
    if (process.pid == known.pid) card.own = static_cast<int64_t>(process.bytes);
    return process.pid == known.pid;
  });
  return card;
}

std::optional<Reading> ReadingOf(const Card& card) {
  if (card.own < 0 && card.free < 0) return std::nullopt;
  Reading reading{card.device, card.own >= 0 ? card.own : card.total - card.free, card.own >= 0};
  reading.outside_blocks -=
      static_cast<int64_t>(Recorder::Get().Query(&BlockTable::FootprintOn, card.device));
  for (const format::Neighbour& process : card.neighbours) reading.pids.push_back(process.pid);
  return reading;
}

void AddToContextBytes(Device device, int64_t change) {
  Update(device, [&](CardState& known) {
    known.card.context = std::max<int64_t>(static_cast<int64_t>(known.card.context) + change, 0);
  });
}

}  // namespace

std::optional<Card> ReadCard(Device device) {
  const CardState known = StateOf(device);
  Card card = Read(known);
  // At exit the runtime may have released the context, and then the figures mean nothing.
  if (card.free < 0 || (card.own < 0 && IsExiting())) return std::nullopt;
  if (card.own < 0 && known.had_context && !known.has_context) card.own = 0;
  const std::vector<Device> used = Recorder::Get().Query(&BlockTable::Devices);
  card.is_used |= std::find(used.begin(), used.end(), device) != used.end();
  if (card.own < 0 && !known.has_context && !card.is_used && !card.neighbours.empty()) card.own = 0;
  if (card.own < 0) {
    card.gap = known.handle == nullptr ? "NVML could not be loaded, or does not know this card"
               : card.neighbours.empty()
                   ? "NVML has no figures by process here, as in WSL and many "
                     "containers"
                   : "NVML has the host's pids, and this process could not be "
                     "told from the others";
    card.neighbours.clear();
  }
  if (card.own > 0 && known.pid == static_cast<uint32_t>(getpid())) {
    for (format::Neighbour& process : card.neighbours) {
      process.name = ReadProcFile("/proc/" + std::to_string(process.pid) + "/comm");
      if (process.name.ends_with('\n')) process.name.pop_back();
    }
  }
  return card;
}

std::vector<Device> DevicesWithContext() {
  Cards& cards = PerProcess<Cards>();
  const MutexLock lock(cards.mutex);
  std::vector<Device> devices;
  for (const auto& [device, known] : cards.known) {
    if (known.has_context) devices.push_back(device);
  }
  return devices;
}

uint64_t ContextBytes(Device device) {
  uint64_t bytes = 0;
  Update(device, [&](const CardState& known) { bytes = known.card.context; });
  return bytes;
}

std::optional<Reading> TakeReading(Device device) {
  Allowance& allowance = PerProcess<Cards>().allowance;
  if (IsExiting()) return std::nullopt;
  const CardState known = StateOf(device);
  // The first calls take most of the memory, and NVML is slowest just then, as a job's ranks start.
  constexpr int kAlwaysMeasured = 256;
  constexpr int kRunTimePerReadingTime =
      500;  // Later ones may take a second, plus 0.2% of the run.
  if (++PerProcess<Cards>().readings > kAlwaysMeasured && known.has_context &&
      !allowance.IsWithin(std::chrono::seconds(1), kRunTimePerReadingTime))
    return std::nullopt;
  const auto begin = Allowance::Clock::now();
  std::optional<Reading> reading = ReadingOf(Read(known));
  allowance.ChargeSince(begin);
  return reading;
}

void ChargeContext(const Reading& before) {
  const auto begin = Allowance::Clock::now();
  const std::optional<Reading> after = ReadingOf(Read(StateOf(before.device)));
  if (after && after->is_by_process == before.is_by_process)
    AddToContextBytes(before.device, after->outside_blocks - before.outside_blocks);
  PerProcess<Cards>().allowance.ChargeSince(begin);
}

void NoteContextMade(Device device, const std::optional<Reading>& before) {
  ++internal::contexts_made;
  std::optional<Reading> after = ReadingOf(Read(StateOf(device)));
  if (before && after && !after->is_by_process) {
    // In a container, this process is the one that has just appeared on the card.
    std::erase_if(after->pids, [&](uint32_t pid) {
      return std::find(before->pids.begin(), before->pids.end(), pid) != before->pids.end();
    });
    if (after->pids.size() == 1) {
      Update(device, [&](CardState& known) { known.pid = after->pids.front(); });
      after = ReadingOf(Read(StateOf(device)));
    }
  }
  const uint32_t stack = Recorder::Get().CurrentStack();
  Update(device, [&](CardState& known) {
    if (after && after->is_by_process && !known.has_context) {
      known.card.context = std::max<int64_t>(after->outside_blocks, 0);
    } else if (after && before && after->is_by_process == before->is_by_process) {
      known.card.context += std::max<int64_t>(after->outside_blocks - before->outside_blocks, 0);
    }
    if (!std::exchange(known.has_context, true)) known.card.context_stack = stack;
    known.had_context = true;
  });
}

void NoteContextGone(Device device) {
  Update(device, [](CardState& known) {
    known.has_context = false;
    known.card.context = 0;
  });
}

bool HasContext(Device device) {
  bool has_context = false;
  Update(device, [&](const CardState& known) { has_context = known.has_context; });
  return has_context;
}

void NoteKernelOn(Device device) {
  Update(device, [](CardState& known) { known.card.is_used = true; });
}

}  // namespace vramtrace::cuda
