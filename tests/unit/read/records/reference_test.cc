#include "tracker/read/records/reference.h"

#include <gtest/gtest.h>

namespace vramtrace::format {
namespace {

TEST(References, APythonEdgeHasOne) {
  EXPECT_EQ(DecodePythonEdge(".model"), (Reference{Reference::kAttribute, "model"}));
  EXPECT_EQ(DecodePythonEdge("['a.b']"), (Reference{Reference::kKey, "a.b"}));
  EXPECT_EQ(DecodePythonEdge("[3]"), (Reference{Reference::kIndex, "3"}));
  EXPECT_EQ(DecodePythonEdge("(closure)"), (Reference{Reference::kCell, ""}));
  EXPECT_EQ(DecodePythonEdge("loss"), (Reference{Reference::kLocal, "loss"}));
  EXPECT_EQ(DecodePythonEdge(""), std::nullopt);
}

TEST(References, ANativeEdgeIsNotSplitInsideTemplateArguments) {
  const std::vector<Reference> expected = {
      {Reference::kLocal, "Cache<int[2]>::all"}, {Reference::kField, "best"}, {Reference::kItem}};
  EXPECT_EQ(DecodeNativeEdge("Cache<int[2]>::all.best[*]"), expected);
}

}  // namespace
}  // namespace vramtrace::format
