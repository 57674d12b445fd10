// Keyed BLAKE2b, from which every proof, key and frame tag is made.
#pragma once

#include <sodium.h>

#include <array>
#include <initializer_list>
#include <string_view>

#include "hpclaunch/base/error.hpp"
#include "hpclaunch/protocol/handshake.hpp"

namespace hpclaunch::protocol {

inline void require_sodium() {
  static const bool ready = sodium_init() >= 0;
  if (!ready) throw ClusterError("cannot start libsodium: this host gives no random numbers");
}

template <std::size_t Size>
std::string_view as_text(const std::array<unsigned char, Size>& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), Size};
}

template <std::size_t Size>
std::array<unsigned char, Size> keyed_hash(const Key& key, std::initializer_list<std::string_view> parts) {
  require_sodium();
  crypto_generichash_state state;
  crypto_generichash_init(&state, key.data(), key.size(), Size);
  for (const auto part : parts) {
    crypto_generichash_update(&state, reinterpret_cast<const unsigned char*>(part.data()), part.size());
  }
  std::array<unsigned char, Size> digest;
  crypto_generichash_final(&state, digest.data(), Size);
  return digest;
}

// In constant time.
inline bool same_bytes(std::string_view a, std::string_view b) {
  return a.size() == b.size() && sodium_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace hpclaunch::protocol
