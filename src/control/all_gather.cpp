#include "hpclaunch/control/all_gather.hpp"

#include "hpclaunch/base/text.hpp"

namespace hpclaunch::control {

bool AllGather::add(AgentId agent, const protocol::Chunk& chunk) {
  size_ += chunk.data.size();
  if (size_ > max_gather_size) return false;
  parts_[agent] += chunk.data;
  if (chunk.last) ++finished_;
  return true;
}

// Each part is its length in decimal, a colon, and its bytes.
std::optional<std::string> AllGather::take_result(const Layout& layout) {
  if (finished_ < layout.assignments.size()) return std::nullopt;
  std::string result;
  for (const auto& assignment : layout.assignments) {
    const std::string& part = parts_[assignment.agent];
    result += std::to_string(part.size()) + ':';
    result += part;
  }
  *this = {};
  return result;
}

std::vector<protocol::Chunk> into_chunks(int attempt, std::string_view bytes) {
  std::vector<protocol::Chunk> chunks;
  while (chunks.empty() || !bytes.empty()) {
    const std::string_view piece = bytes.substr(0, protocol::max_chunk_size);
    bytes.remove_prefix(piece.size());
    chunks.push_back({attempt, std::string(piece), bytes.empty()});
  }
  return chunks;
}

std::vector<std::string> parts_of(std::string_view result) {
  std::vector<std::string> parts;
  for (auto colon = result.find(':'); colon != std::string_view::npos; colon = result.find(':')) {
    const std::size_t size = parse_number<std::size_t>(result.substr(0, colon)).value_or(0);
    parts.emplace_back(result.substr(colon + 1, size));
    result.remove_prefix(colon + 1 + parts.back().size());
  }
  return parts;
}

}  // namespace hpclaunch::control
