// Turns the names that compilers write into the names that people write. The demangler's and
// DWARF's spellings of one type come out the same, so a tidy name is also a key for look-up.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace vramtrace::symbols {

inline constexpr std::string_view kLambda = "{lambda}";

// Drops inline and anonymous namespaces, ABI tags, default template arguments and the parameters
// of enclosing functions.
std::string Tidy(std::string_view name);

// A tidy function name without its return type, its parameters and long template arguments.
std::string ShortFunctionName(std::string_view tidy);

// Each takes a mangled name, and gives a tidy one.
std::string FunctionName(std::string_view symbol);
std::string VariableName(std::string_view symbol);
std::string RttiName(std::string_view mangled);

// "std::map<int, Net>::iterator" gives "std::map::iterator".
std::string WithoutArguments(std::string_view tidy);

// "std::map<int, Net>" gives "int" and "Net".
std::vector<std::string> TemplateArguments(std::string_view tidy);

// "std::map<int, Net>" gives "map".
std::string LastIdentifier(std::string_view tidy);

}  // namespace vramtrace::symbols
