// An all-gather of opaque bytes among the agents of an attempt, as MPI's fences need.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "hpclaunch/control/layout.hpp"

namespace hpclaunch::control {

inline constexpr std::size_t max_gather_size = std::size_t{256} << 20U;

// The coordinator's side of one round.
class AllGather {
 public:
  // False if the round has outgrown max_gather_size.
  bool add(AgentId agent, const protocol::Chunk& chunk);
  // Once all have sent their last chunk: the whole, for all of them. The next round then begins.
  std::optional<std::string> take_result(const Layout& layout);

 private:
  std::unordered_map<AgentId, std::string> parts_;
  std::size_t finished_ = 0;
  std::size_t size_ = 0;
};

std::vector<protocol::Chunk> into_chunks(int attempt, std::string_view bytes);

// A result, as each agent's part in rank order.
std::vector<std::string> parts_of(std::string_view result);

}  // namespace hpclaunch::control
