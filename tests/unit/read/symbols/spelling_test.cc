#include "tracker/read/symbols/spelling.h"

#include <gtest/gtest.h>

namespace vramtrace::symbols {
namespace {

TEST(Spelling, FunctionsLoseAllButTheirName) {
  EXPECT_EQ(FunctionName("main.cold"), "main");
  EXPECT_EQ(FunctionName("memcpy@@GLIBC_2.14"), "memcpy");
  EXPECT_EQ(FunctionName("_ZN3Net7forwardERKN2at6TensorE.cold"), "Net::forward");
  EXPECT_EQ(FunctionName("_ZNK3Net4nameB5cxx11Ev"), "Net::name");
  EXPECT_EQ(FunctionName("_Z3FitI3NetESt6vectorIiSaIiEERT_"), "Fit<Net>");
  EXPECT_EQ(FunctionName("_ZN12_GLOBAL__N_15TrainEi"), "Train");
  EXPECT_EQ(FunctionName("_ZThn8_N3NetD1Ev"), "Net::~Net");
}

TEST(Spelling, Operators) {
  EXPECT_EQ(FunctionName("_Znwm"), "operator new");
  EXPECT_EQ(FunctionName("_ZN3NetclEi"), "Net::operator()");
  EXPECT_EQ(FunctionName("_ZN3NetptEv"), "Net::operator->");
  EXPECT_EQ(FunctionName("_ZlsRSoRK3Net"), "operator<<");
}

TEST(Spelling, LambdasAreNamedAfterTheirFunction) {
  EXPECT_EQ(FunctionName("_ZZ5TrainiENKUlfE_clEf"), "Train()::{lambda}");
  EXPECT_EQ(FunctionName("_ZZ5TrainiENK3$_0clEf"), "Train()::{lambda}");
}

TEST(Spelling, ANameTooLongToDemangleKeepsItsStart) {
  EXPECT_EQ(
      FunctionName("_ZN3c104impl4wrapIJ" + std::string(5000, 'i') + "EE4callEv").substr(0, 20),
      "c10::impl::wrap<...>");
}

TEST(Spelling, TheDemanglerAndDwarfAgree) {
  const std::string tidy = "std::map<std::string, std::array<const Net*, 3>>";
  EXPECT_EQ(RttiName("St3mapINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESt5arrayIPK3NetLm3"
                     "EESt4lessIS5_ESaISt4pairIKS5_SA_EEE"),
            tidy);
  EXPECT_EQ(Tidy("std::map<std::__cxx11::basic_string<char>, std::array<const Net *, 3UL> >"),
            tidy);
  EXPECT_EQ(Tidy("Pool<long unsigned int>"), RttiName("4PoolImE"));
  EXPECT_EQ(Tidy("Pool<main(int, char**)::Local>"), RttiName("4PoolIZ4mainE5LocalE"));
}

TEST(Spelling, UnbalancedTextIsSurvived) {
  EXPECT_EQ(Tidy("a>b"), "a>b");
  EXPECT_EQ(Tidy("a<b"), "a<b>");
  EXPECT_FALSE(Tidy(std::string(100'000, '<')).empty());
}

}  // namespace
}  // namespace vramtrace::symbols
