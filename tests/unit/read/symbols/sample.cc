// A program that is built in several ways, and only read.
namespace training {

struct Store {
  int step;
  float* weights;
};
Store store;

[[gnu::always_inline]] inline void Step() { asm volatile("call_site: nop"); }  // Line 10.

[[gnu::noinline]] void Fit() {
  Step();  // Line 13.
}

}  // namespace training

int main() { training::Fit(); }
