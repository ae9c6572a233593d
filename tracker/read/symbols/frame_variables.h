// The variables of one live call, and which words of its frame they are in.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "tracker/common/format/graph.h"
#include "tracker/read/symbols/binary.h"
#include "tracker/read/symbols/places.h"
#include "tracker/read/symbols/words.h"

namespace vramtrace::symbols {

struct Call {
  Binary* binary = nullptr;
  uint64_t pc = 0;
};

class FrameVariables {
 public:
  // `callee` is the frame that `call` is calling. Its binary is null if that is not known.
  FrameVariables(Types& types, const Call& call, const Call& callee);

  // Empty if the DWARF does not say.
  std::optional<Word> WordAt(const format::Edge& edge) const;

 private:
  struct Variable {
    std::string_view name;
    const Type* type;
    std::vector<Place> places;
    bool is_live;
  };

  void ReadScope(const Die& scope, const format::SourceLine& line, const FrameGeometry& geometry,
                 const Die& ending_fold);
  bool MayBeTemporary(const Type& argument) const;
  bool MayPassTemporary(DebugInfo& info, const Die& function) const;
  bool MayPassTemporary(const Call& callee) const;

  Types& types_;
  DebugInfo* info_;
  std::vector<Variable> variables_;
  // Whether everything that may own memory has a known place, so that other words are left over.
  bool is_complete_ = false;
};

}  // namespace vramtrace::symbols
