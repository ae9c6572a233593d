#include "tracker/common/privacy/names.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace vramtrace::privacy {
namespace {

TEST(Names, ThoseThatProgrammersChooseStay) {
  for (const char* name : {"loss",
                           "val_loss",
                           "encoder.layer.0.weight",
                           "fold 3",
                           "fold_3",
                           "train/loss",
                           "exp_avg_sq",
                           "resnet50",
                           "cuda:0",
                           "Conv2d_1a_3x3",
                           "mAP",
                           "0",
                           "-1",
                           "999999",
                           "mAP@0.5",
                           "recall@10",
                           "top@k",
                           "lr=0.0001",
                           "0.000001",
                           "mean squared error",
                           "model.net",
                           "blocks.0.1.2.3.weight",
                           "mlp_1024_4096",
                           "resnext101_32x8d",
                           "Conv3x3BNReLU",
                           "params/Dense_0/kernel",
                           "meta-llama/Llama-2-7b-hf",
                           "hf_device_map",
                           "token",
                           "key",
                           "past_key_values",
                           "aten::mm",
                           "__main__",
                           "x1y1x2y2",
                           "Mixed_7c.branch3x3dbl_3a.bn.bias",
                           "потеря",
                           "损失",
                           "検証データの損失",
                           "손실 값",
                           "précision",
                           "θ_0",
                           "خسارة",
                           "हानि"}) {
    EXPECT_TRUE(LooksLikeName(name)) << name;
  }
}

TEST(Names, DataDoesNot) {
  for (const char* data : {"",
                           "ann@example.com",
                           "ann@example_com",
                           "аня@пример.рф",
                           "https://example.test/a",
                           "s3://bucket",
                           "example.com",
                           "www.example.test",
                           "example.net/ann",
                           "/home/ann",
                           "~/data",
                           "../data",
                           "C:\\Users\\ann",
                           "data/ann/scan.png",
                           "ann.jpg",
                           "a/b/c/d",
                           "192.0.2.1",
                           "host 10.0.0.1:80",
                           "2001:db8::1",
                           "fe80::1",
                           "02:00:5e:00:53:01",
                           "+1 202 555 0100",
                           "(202) 555-0100",
                           "555-0100",
                           "tel_202_555_0100",
                           "٢٠٢٥٥٥٠١٠٠",
                           "4111 1111 1111 1111",
                           "user_12345678",
                           "000-00-0000",
                           "00000000-0000-4000-8000-000000000000",
                           "run-deadbeef01",
                           "hf_madeUpForTheseTests",
                           "sk-made-up-for-tests",
                           "ghp_madeUpForTests",
                           "AKIAMADEUPFORTESTS00",
                           "Bearer eyJtYWRlIjoidXAifQ",
                           "password=swordfish",
                           "translate this text into French",
                           "I feel ill",
                           "help me",
                           "Why?",
                           "Call Ann.",
                           "请把这段文字翻译成法语好吗",
                           "你好，世界",
                           "two\nlines",
                           "\x1b[2J",
                           "\xff",
                           "\xe6\x8d"}) {
    EXPECT_FALSE(LooksLikeName(data)) << data;
  }
}

TEST(Names, RandomTokensOfTheUsualShapesDoNot) {
  const std::string digits = "0123456789";
  const std::string lower = "abcdefghijklmnopqrstuvwxyz";
  const std::string upper = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  const std::string hex = digits + "abcdef";
  const std::string base62 = digits + lower + upper;
  struct Shape {
    std::string pattern;  // Each '*' is drawn from the alphabet.
    std::string alphabet;
    int most_kept = 0;
  };
  const auto any = [](size_t count) { return std::string(count, '*'); };
  constexpr int kDraws = 5000;
  const Shape shapes[] = {
      {"hf_" + any(34), lower + upper},
      {"ghp_" + any(36), base62},
      {"sk-" + any(45), base62},
      {"AKIA" + any(16), upper + "234567"},
      {"eyJ" + any(12) + "." + any(12) + "." + any(12), base62 + "-_"},
      {"********-****-4***-a***-************", hex},
      {any(12), hex},
      {"session_" + any(32), hex},
      {"****-****-****-****", digits},
      {"+1 *** *** ****", digits},
      {any(32), base62},
      {any(32), lower},
      {any(40), base62 + "+/"},
      {any(43), base62 + "-_"},
      {"acme_" + any(24), base62, kDraws / 1000},
      {any(22), base62 + "-_", kDraws / 50},
      {any(16), base62, kDraws * 3 / 100},
  };
  std::mt19937 random(1);
  for (const Shape& shape : shapes) {
    int kept = 0;
    for (int i = 0; i < kDraws; ++i) {
      std::string token = shape.pattern;
      for (char& c : token) {
        if (c == '*') c = shape.alphabet[random() % shape.alphabet.size()];
      }
      kept += LooksLikeName(token);
    }
    EXPECT_LE(kept, shape.most_kept) << shape.pattern;
  }
}

TEST(Names, ACredentialIsKnownByAWholeWord) {
  for (const char* name : {"password", "DB_PASSWORD_2", "apiKey", "APIKey", "kHubToken", "token_",
                           "X-Api-Key", "secret_value"})
    EXPECT_TRUE(NamesCredential(name)) << name;
  for (const char* name : {"", "tokenizer", "token_ids", "keys", "monkey", "key_padding_mask"})
    EXPECT_FALSE(NamesCredential(name)) << name;
}

TEST(Names, ProseLosesOnlyItsData) {
  for (const char* text : {"It's never freed: see Free(), O(n^2) and/or 4 * 1024 bytes.",
                           "Optimizer.step#Adam.step", "这块显存在每一折之后都不会被释放，见 Free"})
    EXPECT_EQ(MaskWords(text), text);
  EXPECT_EQ(MaskWords("ask <ann@example.com> first"), "ask <***> first");
  EXPECT_EQ(MaskWords("see https://example.test/?user=ann too"), "see *** too");
  EXPECT_EQ(MaskWords("card 4111 1111 1111 1111 fails"), "card *** fails");
  EXPECT_EQ(MaskWords("the password is open sesame"), "the password is ***");
  EXPECT_EQ(MaskWords("token='swordfish'"), "token=***");
}

}  // namespace
}  // namespace vramtrace::privacy
