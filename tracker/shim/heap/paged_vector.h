// A growing array that never moves its items or holds two copies of them.
#pragma once

#include <cstddef>
#include <new>
#include <type_traits>
#include <vector>

namespace vramtrace::heap {

template <class T>
class PagedVector {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  PagedVector() = default;
  PagedVector(const PagedVector&) = delete;
  PagedVector& operator=(const PagedVector&) = delete;
  ~PagedVector() {
    for (T* page : pages_) operator delete(page);
  }

  size_t size() const { return size_; }
  T& operator[](size_t index) { return pages_[index / kPageItems][index % kPageItems]; }
  const T& operator[](size_t index) const { return pages_[index / kPageItems][index % kPageItems]; }
  T& back() { return (*this)[size_ - 1]; }

  void push_back(const T& item) {
    if (size_ == pages_.size() * kPageItems) {
      pages_.push_back(static_cast<T*>(operator new(kPageItems * sizeof(T))));
    }
    new (&(*this)[size_++]) T(item);
  }

 private:
  static constexpr size_t kPageItems = 1 << 19;

  std::vector<T*> pages_;
  size_t size_ = 0;
};

}  // namespace vramtrace::heap
