// A static libstdc++ that was built against glibc 2.36 refers to its arc4random, for
// std::random_device. With this definition, the command runs on 2.35 too.
#include <sys/random.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>

extern "C" uint32_t arc4random() noexcept {
  uint32_t value = 0;
  if (TEMP_FAILURE_RETRY(getrandom(&value, sizeof value, 0)) != sizeof value) std::abort();
  return value;
}
