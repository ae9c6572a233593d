// A few bits for each 16 bytes of the address space, kept beside it. They start as zero, and only
// the pages that are written take memory. It takes no lock and needs no constructor.
#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "tracker/shim/arch/linux.h"

namespace vramtrace::heap {

template <size_t kBits>
class ShadowMemory {
 public:
  using Word = std::atomic<uint64_t>;
  static constexpr size_t kGranule = 16;
  static constexpr size_t kBytesPerWord = 64 / kBits * kGranule;
  static constexpr size_t kLeafSpan = size_t{1} << 22;  // Bits are made for this much at a time.
  static constexpr size_t kLeafBytes = kLeafSpan / kBytesPerWord * sizeof(Word);

  // Where the bits of `address` are in their word.
  static int ShiftOf(uintptr_t address) { return address % kBytesPerWord / kGranule * kBits; }

  // The word with the bits of `address`, or null if none near it has been made.
  Word* Find(uintptr_t address) const {
    const Branch* branch = branches_[address / kBranchSpan % kBranches];
    if (branch == nullptr) return nullptr;
    Leaf* leaf = (*branch)[address % kBranchSpan / kLeafSpan];
    return leaf != nullptr ? &(*leaf)[address % kLeafSpan / kBytesPerWord] : nullptr;
  }

  // The same, but null only if there is no memory for it.
  Word* Make(uintptr_t address) {
    Branch* branch = MapOnce(branches_[address / kBranchSpan % kBranches]);
    if (branch != nullptr) MapOnce((*branch)[address % kBranchSpan / kLeafSpan]);
    return Find(address);
  }

  // Calls visit(first address, word) for each word that is not zero, in order of address.
  template <class Visit>
  void ForEachWord(const Visit& visit) const {
    ForEachLeaf([&](uintptr_t begin, const Leaf& leaf) {
      for (size_t i = 0; i < leaf.size(); ++i) {
        if (const uint64_t word = leaf[i]; word != 0) visit(begin + i * kBytesPerWord, word);
      }
    });
  }

  // No other thread may be using it.
  void Clear() {
    ForEachLeaf([](uintptr_t /*begin*/, Leaf& leaf) { munmap(&leaf, sizeof leaf); });
    for (std::atomic<Branch*>& slot : branches_) {
      if (Branch* branch = slot.exchange(nullptr)) munmap(branch, sizeof(Branch));
    }
  }

 private:
  static constexpr size_t kBranchSpan = size_t{1} << 38;
  static constexpr size_t kBranches = (size_t{1} << arch::kAddressBits) / kBranchSpan;
  using Leaf = std::array<Word, kLeafSpan / kBytesPerWord>;
  using Branch = std::array<std::atomic<Leaf*>, kBranchSpan / kLeafSpan>;

  template <class Table>
  static Table* MapOnce(std::atomic<Table*>& slot) {
    Table* known = slot;
    if (known != nullptr) return known;
    void* fresh =
        mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fresh == MAP_FAILED) return nullptr;
    if (slot.compare_exchange_strong(known, static_cast<Table*>(fresh))) return slot;
    munmap(fresh, sizeof(Table));
    return known;
  }

  template <class Visit>
  void ForEachLeaf(const Visit& visit) const {
    for (size_t i = 0; i < kBranches; ++i) {
      const Branch* branch = branches_[i];
      for (size_t j = 0; branch != nullptr && j < branch->size(); ++j) {
        if (Leaf* leaf = (*branch)[j]) visit(i * kBranchSpan + j * kLeafSpan, *leaf);
      }
    }
  }

  std::array<std::atomic<Branch*>, kBranches> branches_ = {};
};

}  // namespace vramtrace::heap
