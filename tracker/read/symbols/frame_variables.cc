#include "tracker/read/symbols/frame_variables.h"

#include <algorithm>
#include <string>
#include <utility>

#include "tracker/read/symbols/spelling.h"

namespace vramtrace::symbols {
namespace {

using format::Ownership;

constexpr std::string_view kFold = "vramtrace::Fold";
constexpr std::string_view kFoldDestructor = "vramtrace::Fold::~Fold";
constexpr uint64_t kLongestCall = 15;  // In bytes, as for any x86-64 instruction.

bool IsFoldDestructor(DebugInfo& info, const Die& function) {
  return function.name() == "~Fold" &&
         info.QualifiedName(function.Declaration()) == kFoldDestructor;
}

// Optimized code records what each call goes to, which holds even if that ends in a tail call.
Die CalledAt(const Die& scope, uint64_t pc) {
  Die called;
  uint64_t nearest = pc + kLongestCall;
  for (Die site = scope.child(); site; site = site.sibling()) {
    const bool is_standard = site.tag() == DW_TAG_call_site;
    if (!is_standard && site.tag() != DW_TAG_GNU_call_site) continue;
    const uint64_t next = site.Address(is_standard ? DW_AT_call_return_pc : DW_AT_low_pc);
    if (next <= pc || next > nearest) continue;
    nearest = next;
    called = site.Reference(is_standard ? DW_AT_call_origin : DW_AT_abstract_origin);
  }
  return called;
}

// The Fold variable whose destructor is running, if any.
Die EndingFold(Types& types, DebugInfo& info, const std::vector<Die>& scopes, uint64_t pc,
               const Call& callee) {
  size_t end = 1;
  while (end < scopes.size() && !IsFoldDestructor(info, scopes[end])) ++end;
  if (end == scopes.size()) {
    const bool is_callee = callee.binary != nullptr &&
                           callee.binary->LinesAt(callee.pc).back().function == kFoldDestructor;
    if (!is_callee && !IsFoldDestructor(info, CalledAt(scopes.back(), pc))) return {};
  }
  for (size_t i = end; i-- > 0;) {
    Die fold;
    for (Die die = scopes[i].child(); die; die = die.sibling()) {
      // Of two in one scope, the last: what follows it is gone whichever one is ending.
      if (die.tag() == DW_TAG_variable && types.Get({&info, die.type()}).name == kFold) fold = die;
    }
    if (fold || scopes[i].tag() != DW_TAG_lexical_block) return fold;
  }
  return {};
}

bool IsDeclaredAfter(const Die& variable, const Die& other) {
  const auto order = [](const Die& die) {
    return std::tuple(die.Number(DW_AT_decl_line), die.Number(DW_AT_decl_column), die.key());
  };
  return order(variable) > order(other);
}

// A scope's entry spans the whole block, though a variable begins only at its declaration.
bool IsDeclaredBelow(const Die& variable, const format::SourceLine& line) {
  return line.line > 0 && variable.Number(DW_AT_decl_line) > line.line &&
         variable.File(DW_AT_decl_file) == line.file;
}

const Type& Referent(Types& types, const Type& type) {
  return type.kind == Type::Kind::kPointer ? types.ElementOf(type) : type;
}

bool Includes(const Type& whole, const Type& part) {
  return whole.name == part.name ||
         std::any_of(whole.fields.begin(), whole.fields.end(),
                     [&](const Field& field) { return Includes(*field.type, part); });
}

}  // namespace

FrameVariables::FrameVariables(Types& types, const Call& call, const Call& callee)
    : types_(types), info_(call.binary->debug_info()) {
  if (info_ == nullptr) return;
  const std::vector<Die> scopes = info_->ScopesAt(call.pc);
  if (scopes.empty() || !info_->HasTypes(scopes[0].unit())) return;
  is_complete_ = true;
  const FrameGeometry geometry(*call.binary, scopes[0], call.pc);
  const Die fold = EndingFold(types, *info_, scopes, call.pc, callee);
  const std::vector<format::SourceLine>& lines = call.binary->LinesAt(call.pc);
  auto line = lines.rbegin();
  for (const Die& scope : scopes) {
    if (scope.tag() == DW_TAG_inlined_subroutine) {
      if (MayPassTemporary(*info_, scope)) is_complete_ = false;
      ++line;
    }
    ReadScope(scope, *line, geometry, fold);
  }
  if (MayPassTemporary(callee)) is_complete_ = false;
}

void FrameVariables::ReadScope(const Die& scope, const format::SourceLine& line,
                               const FrameGeometry& geometry, const Die& ending_fold) {
  std::vector<Die> declared;
  bool has_fold = false;
  for (Die die = scope.child(); die; die = die.sibling()) {
    has_fold |= die.key() == ending_fold.key();
    if (die.tag() == DW_TAG_variable || die.tag() == DW_TAG_formal_parameter)
      declared.push_back(die);
    if (die.tag() != DW_TAG_GNU_formal_parameter_pack) continue;
    for (Die item = die.child(); item; item = item.sibling()) declared.push_back(item);
  }
  for (const Die& die : declared) {
    if (die.Has(DW_AT_declaration)) continue;
    const Type& type = types_.Get({info_, die.type()});
    const bool is_live =
        die.tag() == DW_TAG_formal_parameter ||
        !(IsDeclaredBelow(die, line) || (has_fold && IsDeclaredAfter(die, ending_fold)));
    Places places = geometry.Find(die, type.size);
    const bool is_unsized = type.size == 0 && !places.known.empty();
    if (is_live && (places.is_unplaced || is_unsized || (!places.is_complete && IsOwner(type)))) {
      is_complete_ = false;
    }
    variables_.push_back({die.name(), &type, std::move(places.known), is_live});
  }
}

// A temporary has no entry in the DWARF, yet it lives for as long as the call that it is given to,
// as in `Trainer().Run()`. An argument that no variable here accounts for may be one.
bool FrameVariables::MayBeTemporary(const Type& argument) const {
  return IsOwner(argument) &&
         std::none_of(variables_.begin(), variables_.end(), [&](const Variable& variable) {
           const Type& type = *variable.type;
           const bool is_pointer = !type.links.empty() && !IsStorage(type.links[0].form);
           return variable.is_live && (Includes(Referent(types_, type), argument) ||
                                       (is_pointer && Includes(types_.ElementOf(type), argument)));
         });
}

bool FrameVariables::MayPassTemporary(DebugInfo& info, const Die& function) const {
  if (MayBeTemporary(types_.Get({&info, function.type()}))) return true;
  for (Die die = function.child(); die; die = die.sibling()) {
    if (die.tag() != DW_TAG_formal_parameter) continue;
    const Type& type = types_.Get({&info, die.type()});
    // An object that is passed by value is always a copy.
    if (IsOwner(type) || MayBeTemporary(Referent(types_, type))) return true;
  }
  return false;
}

bool FrameVariables::MayPassTemporary(const Call& callee) const {
  if (callee.binary == nullptr) return false;
  if (DebugInfo* info = callee.binary->debug_info()) {
    const std::vector<Die> scopes = info->ScopesAt(callee.pc);
    if (!scopes.empty() && info->HasTypes(scopes[0].unit()))
      return MayPassTemporary(*info, scopes[0]);
  }
  // Its parameters are not known. A C function takes no objects, but LibTorch's take tensors.
  const std::string& name = callee.binary->LinesAt(callee.pc).back().function;
  return name.find("::") != std::string::npos && !name.starts_with("std::") &&
         !name.starts_with("vramtrace::");
}

std::optional<Word> FrameVariables::WordAt(const format::Edge& edge) const {
  std::optional<Word> best;
  // Of variables that share a word, an owner says most, and otherwise the outermost.
  const auto rank = [](const Word& word) {
    return word.ownership == Ownership::kNone ? 0 : word.ownership == Ownership::kOwning ? 2 : 1;
  };
  for (const Variable& variable : variables_) {
    for (const Place& place : variable.places) {
      const uint64_t offset =
          edge.in_register == format::kNoRegister ? edge.offset - place.offset : 0;
      if (place.in_register != edge.in_register || offset >= place.size) continue;
      const std::string name(variable.name);
      Word word = {.name = name, .ownership = Ownership::kRaw, .field_type = variable.type->name};
      if (!place.is_indirect) {
        word = WordOfVariable(types_, name, *variable.type, place.variable_offset + offset);
      }
      if (!variable.is_live) word = {.name = word.name, .ownership = Ownership::kNone};
      if (!best || rank(word) > rank(*best)) best = std::move(word);
    }
  }
  if (!best && is_complete_) return Word{.ownership = Ownership::kNone};
  return best;
}

}  // namespace vramtrace::symbols
