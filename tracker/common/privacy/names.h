// Tells the names that a programmer chose from a program's data. See docs/privacy.md.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace vramtrace::privacy {

// In bytes. Nothing longer looks like a name.
inline constexpr size_t kLongestName = 256;

// Stands for text that was left out.
inline constexpr std::string_view kMask = "***";

// True of "val_loss", "encoder.layer.0.weight" and "fold 3". False of addresses, paths, long
// numbers, tokens and sentences. Findings' ids hash the names that pass, so a change here changes
// ids.
bool LooksLikeName(std::string_view text);

// Whether a variable or key of this name, such as "db_password" or "apiKey", may hold a credential.
bool NamesCredential(std::string_view name);

// One part of a layer's or parameter's dotted name: the key, or "*" if it is no name.
std::string NameOrStar(std::string_view key);

// For prose, such as a comment: masks each word that is no name, and all that follows "password:"
// or the like.
std::string MaskWords(std::string_view text);

}  // namespace vramtrace::privacy
