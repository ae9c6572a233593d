#include "tracker/common/privacy/source.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>

namespace vramtrace::privacy {
namespace {

std::string Python(std::string_view source) { return MaskSource(source, Language::kPython); }
std::string Cpp(std::string_view source) { return MaskSource(source, Language::kCpp); }

TEST(Source, LinesWithOnlyNamesAreUnchanged) {
  for (const char* line : {
           R"(kept["val_loss"].append(x.to('cuda:0'))  # It's kept, and isn't freed.)",
           R"(log(f"fold {k + 1}: {loss:.3f}\n", ", ".join(a), "", b'\x00', "%d") // 2)",
           R"(cls_token = torch.zeros(8, device="cuda"); mode = "train")",
           R"(key = batch["image"])",
           R"(cache[key] = key.to("cuda"))",
           R"(load(token=token, split="train", password=""))",
           R"(x = {"key": k, "mode": "train"})",
       })
    EXPECT_EQ(Python(line), line);
  for (const char* line : {
           R"(Check(cudaMalloc(&p, 1'000'000), "cudaMalloc");  // Don't free it.)",
           R"(Split(text, '"', '\'', L'x', /*it's=*/u8"name");)",
           R"(if (key == 0) Fail(); Use("name");)",
       })
    EXPECT_EQ(Cpp(line), line);
}

TEST(Source, PythonLiteralsThatAreDataAreMasked) {
  EXPECT_EQ(Python(R"(f("ann@example.com", rb'/home/ann', "loss"))"),
            R"(f("***", rb'***', "loss"))");
  EXPECT_EQ(Python(R"(f("say \"a\" # b", 'it\'s', r"\\", x))"), R"(f("***", '***', r"\\", x))");
  EXPECT_EQ(Python(R"(f("\x61\x6e\x6e", """a "b" c""", x))"), R"(f("***", "***", x))");
  EXPECT_EQ(Python(R"(f(f"{to["ann@example.com"]}", f"{{", f"{n:'>9}", x))"),
            R"(f(f"***", f"{{", f"***", x))");
  EXPECT_EQ(Python(R"(f("{hf_madeUpForTheseTests}"))"), R"(f("***"))");
  EXPECT_EQ(Python("f('never closed\ng('loss')"), "f('***'\ng('loss')");
}

TEST(Source, CppLiteralsThatAreDataAreMasked) {
  EXPECT_EQ(Cpp(R"(F('"', L"ann@example.com", "a // b /* c", x);)"),
            R"(F('"', L"***", "***", x);)");
  EXPECT_EQ(Cpp(R"-(F(R"x(a )" b)x", u8R"(loss)", y);)-"), R"-(F(R"***", u8R"(loss)", y);)-");
}

TEST(Source, EachLineOfALongLiteralIsMaskedAndKeepsItsNumber) {
  EXPECT_EQ(Python("f('''Dear\nAnn\nbye''', g())\nh()"), "f('***'\n'***'\n'***', g())\nh()");
  EXPECT_EQ(Python("f('Dear \\\r\nAnn', g())"), "f('***'\n'***', g())");
  EXPECT_EQ(Python("# '''\nf('loss')"), "# '''\nf('loss')");
  EXPECT_EQ(Cpp("F(R\"(Dear\nAnn)\", G());"), "F(R\"***\"\n\"***\", G());");
  EXPECT_EQ(Cpp("/* It's\nann@example.com's */ F(\"loss\");"), "/* It's\n***'s */ F(\"loss\");");
}

TEST(Source, AWordThatIsGivenToACredentialIsMasked) {
  const auto expect_masked = [](std::string source, Language language) {
    const std::string masked = MaskSource(source, language);
    EXPECT_EQ(masked, source.replace(source.find("swordfish"), 9, "***"));
  };
  for (const char* source : {
           "load(token='swordfish', split='train')",
           "self.db_password: str = 'swordfish'\nmode = 'train'",
           "f({'api_key': 'swordfish', 'mode': 'train'})",
           "os.environ['HF_TOKEN'] = 'swordfish'",
           "os.getenv('HF_TOKEN', 'swordfish')",
           "secret = given or Secret(value='swordfish')",
           "f(password=\n  'swordfish', x=g('cuda'))",
           "secret = \\\n  'swordfish'",
           "f(auth=(user, 'swordfish'))",
           "f()  # password: swordfish",
       })
    expect_masked(source, Language::kPython);
  for (const char* source : {
           R"(const char kApiKey[] = "swordfish"; Use("name");)",
           R"(std::string token{"swordfish"};)",
           R"(F({.password = std::string("swordfish"), .mode = "train"});)",
           R"(client.SetPassword("swordfish");)",
           R"(F(/*token=*/"swordfish", "name");)",
           "#define TOKEN \"swordfish\"\nconst char* mode = \"train\";",
       })
    expect_masked(source, Language::kCpp);
}

TEST(Source, ALoneLineMayBeTheEndOfALongLiteral) {
  EXPECT_EQ(MaskLine(R"(yours, Ann""", g()))", Language::kPython), R"("***")");
  EXPECT_EQ(MaskLine(R"(f(g(), """Dear Ann)", Language::kPython), R"(f(g(), "***")");
  EXPECT_EQ(MaskLine(R"-(yours, Ann)", G());)-", Language::kCpp), R"("***")");
}

TEST(Source, TheLanguageIsKnownByTheExtension) {
  for (const char* file : {"train.py", "/a.b/train", "<stdin>"})
    EXPECT_EQ(LanguageOf(file), Language::kPython) << file;
  for (const char* file : {"a.c", "a.cc", "a.cu", "/a.py/b.h"})
    EXPECT_EQ(LanguageOf(file), Language::kCpp) << file;
}

// A stored line is masked again as it is read, and ids hash the result.
TEST(Source, AnyTextKeepsItsLinesAndAMaskedLineIsStable) {
  const char* const pieces[] = {"\"", "'", "\"\"\"", "\\", "\n", " ",    "f",   "R",    "(",
                                ")",  "{", "}",      "[",  "]",  "#",    "//",  "/*",   "*/",
                                "=",  ":", ",",      "1",  "x",  "\xff", "a@b", "token"};
  std::mt19937 random(1);
  for (int i = 0; i < 20000; ++i) {
    std::string text;
    for (size_t count = random() % 14; count > 0; --count)
      text += pieces[random() % std::size(pieces)];
    for (const Language language : {Language::kPython, Language::kCpp}) {
      ASSERT_EQ(std::ranges::count(MaskSource(text, language), '\n'),
                std::ranges::count(text, '\n'))
          << text;
      const std::string line = MaskLine(text.substr(0, text.find('\n')), language);
      ASSERT_EQ(MaskLine(line, language), line) << text;
    }
  }
}

}  // namespace
}  // namespace vramtrace::privacy
