#include "hpclaunch/control/diagnosis.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

namespace hpclaunch::control {
namespace {
using protocol::Cause;
using testing::HasSubstr;
using testing::Not;

Cause diagnosed(const Evidence& evidence, std::optional<int> signal = std::nullopt) {
  Cause cause{.signal = signal};
  diagnose(cause, evidence);
  return cause;
}

TEST(Diagnosis, HintsNeedEvidence) {
  EXPECT_THAT(diagnosed({"torch.OutOfMemoryError: CUDA out of memory."}).hint,
              HasSubstr("GPU ran out of memory"));
  EXPECT_THAT(diagnosed({"CUDA error: invalid device ordinal"}).hint, HasSubstr("--nproc-per-node"));
  EXPECT_THAT(diagnosed({"OSError: [Errno 98] Address already in use"}).hint, HasSubstr("port is in use"));
  EXPECT_THAT(diagnosed({"NCCL WARN Bootstrap : no socket interface found"}).hint,
              HasSubstr("NCCL_SOCKET_IFNAME"));
  EXPECT_THAT(diagnosed({.oom_killed = true}, SIGKILL).hint, HasSubstr("lack of memory"));
  EXPECT_THAT(diagnosed({}, SIGKILL).hint, Not(HasSubstr("memory")));
  EXPECT_EQ(diagnosed({.stderr_tail = "ValueError", .oom_killed = true}).hint, "");
}

TEST(Diagnosis, AnErrorThatWasSurvivedIsNotTheCauseButAChainedOneIs) {
  const std::string out_of_memory = "Traceback (most recent call last):\n  File\nCUDA out of memory\n";
  std::string steps;
  std::string frames;
  for (int line = 0; line < 30; ++line) {
    steps += "step\n";
    frames += "[rank1]: frame #1: c10::Error\n[rank1]:   more\n";
  }
  EXPECT_EQ(diagnosed({out_of_memory + steps + "loss is NaN"}).hint, "");
  EXPECT_THAT(diagnosed({out_of_memory + frames.substr(frames.size() / 2)}).hint, HasSubstr("GPU ran out"));
  const std::string chained =
      "\nThe above exception was the direct cause of the following exception:\n\n"
      "Traceback (most recent call last):\nValueError\n";
  EXPECT_THAT(diagnosed({out_of_memory + chained}).hint, HasSubstr("GPU ran out"));
}

TEST(Diagnosis, OnlyALostPeerIsCollateral) {
  EXPECT_TRUE(
      diagnosed({"RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer"}).collateral);
  EXPECT_FALSE(diagnosed({"ConnectionResetError: [Errno 104] Connection reset by peer"}).collateral);
  EXPECT_FALSE(diagnosed({"Connection closed by peer"}, SIGKILL).collateral);
}

TEST(Diagnosis, TheExcerptIsWhatATerminalWouldHaveShown) {
  EXPECT_EQ(diagnosed({"10%\r99%\r\n\x1b[31mred\x1b[0m\x07\n"}).excerpt, "99%\nred\\x07");
  EXPECT_EQ(diagnosed({"noise\n[rank1]: Traceback (most recent call last):\n[rank1]: KeyError\n"}).excerpt,
            "[rank1]: Traceback (most recent call last):\n[rank1]: KeyError");
}

}  // namespace
}  // namespace hpclaunch::control
