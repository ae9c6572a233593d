// How much each pair of letters tells of random text against a word. letter_pairs.py makes the
// table.
#pragma once

namespace vramtrace::privacy {

// The log-odds in bits, plus 3. A row is the first letter, and a column the second.
inline constexpr char kLetterPairs[26][27] = {
    // clang-format off
    "93237638395122738121455449",  // a
    "15442557236144238324266637",  // b
    "26452562492245157331356859",  // c
    "24430456176344247323356559",  // d
    "35224347586331535112644357",  // e
    "28443256098245147233266759",  // f
    "36440443297342459224355686",  // g
    "15540666295445158343476759",  // h
    "44334439798230249322849493",  // i
    "24441664366446146434166646",  // j
    "34440435297363445413453759",  // k
    "26530576187265149633367749",  // l
    "13540577295435229534367859",  // m
    "25211326384454247621347879",  // n
    "54226447584221329133243588",  // o
    "15441475395266238132365939",  // p
    "55544575557453557325055777",  // q
    "16330537295434259322456749",  // r
    "35341553283455326420355749",  // s
    "25341472196445248223455636",  // t
    "42442358399221428221899699",  // u
    "05450575277545359444956599",  // v
    "15332463176442247224655679",  // w
    "35242355297335319430556446",  // x
    "44333356499332409312644565",  // y
    "37650476277466257546577755",  // z
    // clang-format on
};

// Both are lower-case letters. Negative for a pair that is common in words.
constexpr int BitsOfPair(char first, char second) {
  return kLetterPairs[first - 'a'][second - 'a'] - '3';
}

}  // namespace vramtrace::privacy
